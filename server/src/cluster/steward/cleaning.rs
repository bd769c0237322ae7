//! The thread that drops the keys and leases of slots that have gone, or whose move here has failed.

use std::sync::Arc;
use std::time::Instant;

use herdless_cluster::{SlotSet, key_slot};
use herdless_store::Keyspace;

use super::patrol::ROUND;
use crate::cluster::member::Member;
use crate::cluster::moves::rest_after;
use crate::exec::Server;

pub fn run(server: &Arc<Server>, member: &Member) {
    let (mut keyspace, outbox) = server.keyspace(None);
    while !server.stopped.wait_for(ROUND) {
        let holdings = member.holdings.lock();
        let (term, unclean) = (holdings.term, holdings.unclean.clone());
        drop(holdings);
        if unclean.is_empty() {
            continue;
        }
        drop_slots(server, &mut keyspace, &unclean, || {
            outbox.flush();
            let holdings = member.holdings.lock();
            // While clients wait for one of the slots, there is no rest.
            (holdings.term == term).then(|| (holdings.due.clone() & &holdings.unclean).is_empty())
        });
        outbox.flush();
        let mut holdings = member.holdings.lock();
        if holdings.term == term {
            holdings.unclean = holdings.unclean.clone() - &unclean;
            holdings.publish(&member.ownership, server.clock.monotonic_us());
        }
    }
}

/// Drops slots that are not served, in small steps. `may_rest` is asked under each step's permit, and ends the work
/// with `None`.
pub fn drop_slots(
    server: &Server,
    keyspace: &mut Keyspace<'_>,
    slots: &SlotSet,
    may_rest: impl Fn() -> Option<bool>,
) {
    let mut cursor = 0;
    while let Some(permit) = server.keyspace_lock.outwait(|lock| lock.enter(server.spare_share())) {
        let (Some(rests), started) = (may_rest(), Instant::now()) else { break };
        keyspace.set_time(server.clock.now());
        let Some(next) = keyspace.disown_step(cursor, |key| slots.contains(key_slot(key))) else { break };
        cursor = next;
        drop(permit);
        if rests { rest_after(server, started) } else { std::thread::yield_now() }
    }
}
