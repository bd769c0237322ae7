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

use super::ownership::Ownership;
use crate::Server;
use crate::clients::client::Mail;
use crate::clients::outbox::Outbox;
use crate::engine::keyspace_lock::Permit;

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

/// Keeps an elastic node's [`Ownership`], keys and clients in step with the map.
pub struct Steward {
    server: &'static Server,
    pub ownership: &'static Ownership,
    holdings: Mutex<Holdings>,
    retired: AtomicBool,
}

impl Steward {
    pub fn start(server: &'static Server, ownership: &'static Ownership) -> std::io::Result<Arc<Steward>> {
        let steward =
            Arc::new(Steward { server, ownership, holdings: Mutex::default(), retired: false.into() });
        let (cleaner, sentry) = (steward.clone(), steward.clone());
        crate::spawn("slot-cleaner", move || cleaner.clean())?;
        crate::spawn("slot-sentry", move || sentry.guard_deadline())?;
        Ok(steward)
    }

    /// Leaves the clients to a node that is leaving, which will know where to send them.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    fn serve_what_is_ready(&self, mut holdings: MutexGuard<'_, Holdings>) {
        holdings.served = holdings.allowed.clone() - &holdings.unclean;
        self.ownership.set_served(&holdings.served, true);
    }

    fn adopt(&self, map: &SlotMap, myself: &Node) {
        self.ownership.set_view(map.clone(), myself.clone());
        self.server.cluster.peers.follow(self.server, map, myself);
        let (allowed, mut holdings) = (map.servable_by(myself), self.holdings.lock());
        let (lost, gained) = (holdings.served.clone() - &allowed, allowed.clone() - &holdings.allowed);
        if !lost.is_empty() {
            let _permit = wait_for(|| self.server.keyspace_lock.enter_alone());
            self.ownership.set_served(&lost, false);
            let (mut keyspace, outbox) = self.server.keyspace(None);
            keyspace.disown_observers(|key| lost.contains(key_slot(key)));
            self.server.reroute_clients(&outbox);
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
        loop {
            std::thread::sleep(PATROL);
            let unclean = self.holdings.lock().unclean.clone();
            if !unclean.is_empty() {
                self.server.drop_slots(&mut self.server.keyspace(None).0, &unclean);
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
        loop {
            std::thread::sleep(PATROL);
            let fenced = self.ownership.is_fenced(self.server.clock.monotonic_us());
            match (was_fenced, fenced) {
                _ if self.retired.load(Relaxed) => return,
                (None, true) => continue,
                (Some(false), true) => {
                    tracing::warn!("not serving: the etcd lease was not renewed in time");
                    let _permit = wait_for(|| self.server.keyspace_lock.enter_alone());
                    self.server.reroute_clients(&self.server.keyspace(None).1);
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
        self.0.ownership.serve_until(deadline_us);
    }

    fn adopt(&self, map: &SlotMap, myself: &Node) {
        self.0.adopt(map, myself);
    }
}

/// Outwaits a busy script.
fn wait_for<'g>(enter: impl Fn() -> Option<Permit<'g>>) -> Permit<'g> {
    loop {
        match enter() {
            Some(permit) => return permit,
            None => std::thread::sleep(PATROL),
        }
    }
}

impl Server {
    /// Empties client-side caches, and has each connection check what it waits for and listens to.
    pub(super) fn reroute_clients(&self, outbox: &Outbox) {
        outbox.invalidate_all();
        self.clients.all().iter().for_each(|client| outbox.post(client, Mail::Reroute));
        outbox.flush();
    }

    /// Drops the keys and leases of slots that are not served. Each step borrows another worker's seat.
    pub(super) fn drop_slots(&self, keyspace: &mut Keyspace<'_>, slots: &SlotSet) {
        let mut cursor = 0;
        for seat in (0..self.inboxes.len()).cycle() {
            let permit = wait_for(|| self.keyspace_lock.enter(seat));
            keyspace.set_time(self.clock.now());
            let Some(next) = keyspace.disown_step(cursor, |key| slots.contains(key_slot(key))) else { break };
            cursor = next;
            drop(permit);
            std::thread::yield_now();
        }
    }
}
