//! Losing and gaining slots.
//!
//! ```text
//! served -> lost: refused, its clients sent away -> being emptied -> empty -> served, once the map says so
//! ```

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use herdless_cluster::{Host, Node, SlotMap, SlotSet, key_slot};
use herdless_store::Keyspace;
use parking_lot::{Mutex, MutexGuard};

use super::routing::Member;
use crate::clients::client::Mail;
use crate::clients::outbox::Outbox;
use crate::engine::Core;
use crate::engine::keyspace_lock::KeyspaceLock;
use crate::features::tracking::Trackers;
use crate::platform::threads::Threads;

/// Well within the part of an etcd lease that follows the fencing deadline.
const PATROL: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Holdings {
    /// What the map lets this node serve.
    allowed: SlotSet,
    served: SlotSet,
    /// Lost slots that may still have keys or leases here.
    unclean: SlotSet,
}

/// Keeps an elastic node's ownership, keys and clients in step with the map.
pub struct Steward {
    server: Arc<Core>,
    pub member: Arc<Member>,
    holdings: Mutex<Holdings>,
    retired: AtomicBool,
}

impl Steward {
    pub fn start(
        server: &Arc<Core>,
        member: &Arc<Member>,
        threads: &mut Threads,
    ) -> std::io::Result<Arc<Steward>> {
        let (server, member) = (server.clone(), member.clone());
        let steward = Arc::new(Steward { server, member, holdings: Mutex::default(), retired: false.into() });
        let (cleaner, sentry) = (steward.clone(), steward.clone());
        threads.spawn("slot-cleaner", move || cleaner.clean())?;
        threads.spawn("slot-sentry", move || sentry.guard_deadline())?;
        Ok(steward)
    }

    /// Leaves the clients to a node that is leaving, which will know where to send them.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    fn serve_what_is_ready(&self, mut holdings: MutexGuard<'_, Holdings>) {
        holdings.served = holdings.allowed.clone() - &holdings.unclean;
        self.member.ownership.set_served(&holdings.served, true);
    }

    fn adopt(&self, map: &SlotMap, myself: &Node) {
        self.member.ownership.set_view(map.clone(), myself.clone());
        self.member.peers.follow(map, myself);
        let (allowed, mut holdings) = (map.servable_by(myself), self.holdings.lock());
        let (lost, gained) = (holdings.served.clone() - &allowed, allowed.clone() - &holdings.allowed);
        if !lost.is_empty() {
            // Once the server has stopped, nothing is served anyway.
            let Some(_permit) = self.server.keyspace_lock.outwait(KeyspaceLock::enter_alone) else { return };
            self.member.ownership.set_served(&lost, false);
            let (mut keyspace, _) = self.server.keyspace(None);
            keyspace.disown_observers(|key| lost.contains(key_slot(key)));
            reroute_clients(&self.server);
            holdings.unclean = lost.clone() | &holdings.unclean;
        }
        if !lost.is_empty() || !gained.is_empty() {
            let (lost, gained, slots) = (lost.len(), gained.len(), allowed.len());
            tracing::info!(version = map.version, lost, gained, slots, "this node's slots have changed");
        } else if map.member(myself).is_none()
            && map.members.iter().any(|other| other.node.address == myself.address)
        {
            tracing::info!(address = %myself.address, "waiting until the earlier node at this address has left the map");
        }
        holdings.allowed = allowed;
        self.serve_what_is_ready(holdings);
    }

    fn clean(&self) {
        while !self.server.stopped.wait_for(PATROL) {
            let unclean = self.holdings.lock().unclean.clone();
            if !unclean.is_empty() {
                drop_slots(&self.server, &mut self.server.keyspace(None).0, &unclean);
                let mut holdings = self.holdings.lock();
                holdings.unclean = holdings.unclean.clone() - &unclean;
                self.serve_what_is_ready(holdings);
            }
        }
    }

    /// Commands notice the fencing deadline by themselves. Clients that wait, listen or cache must be told.
    /// The keys stay: if the lease can be renewed after all, nobody else has had them.
    fn guard_deadline(&self) {
        let mut was_fenced = None;
        while !self.server.stopped.wait_for(PATROL) {
            let fenced = self.member.ownership.is_fenced(self.server.clock.monotonic_us());
            match (was_fenced, fenced) {
                _ if self.retired.load(Relaxed) => return,
                (None, true) => continue,
                (Some(false), true) => {
                    tracing::warn!("not serving: the etcd lease was not renewed in time");
                    let _permit = self.server.keyspace_lock.outwait(KeyspaceLock::enter_alone);
                    reroute_clients(&self.server);
                }
                (Some(true), false) => tracing::info!("serving again"),
                _ => {}
            }
            was_fenced = Some(fenced);
        }
    }
}

/// The [`Steward`] as membership sees it.
pub struct AsHost(pub Arc<Steward>);

impl Host for AsHost {
    fn now_us(&self) -> u64 {
        self.0.server.clock.monotonic_us()
    }

    fn serve_until(&self, deadline_us: u64) {
        self.0.member.ownership.serve_until(deadline_us);
    }

    fn adopt(&self, map: &SlotMap, myself: &Node) {
        self.0.adopt(map, myself);
    }
}

/// Empties client-side caches, and has each connection check what it waits for and listens to.
pub fn reroute_clients(server: &Core) {
    let outbox = Outbox::new(server.inboxes.clone(), None);
    server.part::<Trackers>().invalidate_all(&outbox);
    server.clients.all().iter().for_each(|client| outbox.post(client, Mail::Reroute));
}

/// Drops the keys and leases of slots that are not served. Each step borrows another worker's permit.
pub fn drop_slots(server: &Core, keyspace: &mut Keyspace<'_>, slots: &SlotSet) {
    let mut cursor = 0;
    for worker in (0..server.inboxes.len()).cycle() {
        let Some(permit) = server.keyspace_lock.outwait(|lock| lock.enter(worker)) else { break };
        keyspace.set_time(server.clock.now());
        let Some(next) = keyspace.disown_step(cursor, |key| slots.contains(key_slot(key))) else { break };
        cursor = next;
        drop(permit);
        std::thread::yield_now();
    }
}
