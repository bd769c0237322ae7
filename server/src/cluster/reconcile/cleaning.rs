//! The thread that drops the keys and leases of slots that have gone, or whose move here has failed.

use std::time::Instant;

use herdless_cluster::{SlotSet, key_slot};
use herdless_store::Keyspace;

use super::monitor::ROUND;
use crate::cluster::member::Member;
use crate::cluster::moves::rest_after;
use crate::shared::Shared;

pub fn run(member: &Member) {
    let (mut keyspace, outbox) = member.replication.keyspace(None);
    while !member.shared.stopped.wait_for(ROUND) {
        let state = member.state.lock();
        let (term, unclean) = (state.term, state.unclean.clone());
        drop(state);
        if unclean.is_empty() {
            continue;
        }
        drop_slots(&member.shared, &mut keyspace, &unclean, || {
            outbox.flush();
            let state = member.state.lock();
            // While clients or a move wait for one of the slots, there is no rest.
            let awaited =
                state.imports.iter().fold(state.due.clone(), |all, import| all | &import.planned.slots);
            (state.term == term).then(|| (awaited & &state.unclean).is_empty())
        });
        outbox.flush();
        let mut state = member.state.lock();
        if state.term == term {
            state.unclean = state.unclean.clone() - &unclean;
            member.publish(&mut state);
        }
    }
}

/// Drops slots that are not served, in small steps. `may_rest` is asked under each step's permit, and ends the work
/// with `None`.
pub fn drop_slots(
    shared: &Shared,
    keyspace: &mut Keyspace<'_>,
    slots: &SlotSet,
    may_rest: impl Fn() -> Option<bool>,
) {
    let mut cursor = 0;
    while let Some(share) = shared.keyspace_lock.outwait_shared() {
        let (Some(rests), started) = (may_rest(), Instant::now()) else { break };
        keyspace.set_time(shared.clock.now());
        let Some(next) =
            herdless_store::slots::disown_step(keyspace, cursor, |key| slots.contains(key_slot(key)))
        else {
            break;
        };
        cursor = next;
        drop(share);
        if rests && !keyspace.is_full() {
            rest_after(shared, started)
        }
    }
}
