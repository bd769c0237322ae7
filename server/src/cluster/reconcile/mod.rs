//! Keeping an elastic node's role, slots, keys and clients in step with the map, and the map in step with them.

pub mod adoption;
pub mod cleaning;
pub mod in_sync;
pub mod leaving;
pub mod monitor;
pub mod slot_state;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use herdless_cluster::{Host, Layout, Node, Profile, Report, RuleBook};

pub use self::slot_state::{Import, SlotState};
use super::member::Member;
use super::moves;
use crate::platform::threads::Threads;
use crate::shared::Shared;
use crate::shared::client::Mail;

/// This server as membership sees it.
pub struct Reconciler {
    member: Arc<Member>,
    profile: Profile,
}

impl Reconciler {
    pub fn start(
        member: &Arc<Member>,
        profile: Profile,
        threads: &mut Threads,
    ) -> std::io::Result<Reconciler> {
        let mut spawn = |name, work: fn(&Member)| {
            let member = member.clone();
            threads.spawn(name, move || work(&member))
        };
        spawn("slot-cleaner", cleaning::run)?;
        spawn("slot-sender", moves::run)?;
        spawn("slot-monitor", monitor::run)?;
        Ok(Reconciler { member: member.clone(), profile })
    }
}

impl Host for Reconciler {
    fn now_us(&self) -> u64 {
        self.member.shared.clock.monotonic_us()
    }

    fn serve_until(&self, deadline_us: u64) {
        self.member.ownership.serve_until(deadline_us);
    }

    fn profile(&self) -> Profile {
        Profile { leaving: self.member.is_leaving.load(Relaxed), ..self.profile.clone() }
    }

    fn adopt_layout(&self, layout: &Layout, myself: &Node) {
        adoption::adopt(&self.member, layout, myself);
    }

    fn ask_to_confirm(&self, version: u64, then: Box<dyn FnOnce() + Send>) {
        let Member { peers, ownership, .. } = &*self.member;
        let confirmed =
            peers.tell_all(&["CLUSTER", "CONFIRM", &version.to_string(), &ownership.view().myself.id], false);
        peers.control.0.spawn(async move { confirmed.await.map(|()| then()) });
    }

    fn report(&self) -> Report {
        let mut state = self.member.state.lock();
        let report = state.report(&self.member.ownership.view());
        state.in_sync.promise(&report.in_sync);
        state.is_reported |= report.handed_over || !report.sent.is_empty();
        report
    }

    fn adopt_rules(&self, rules: &RuleBook) {
        if let Some(permit) = self.member.shared.keyspace_lock.outwait_alone() {
            let (mut keyspace, _) = self.member.replication.keyspace(None);
            self.member.rules.adopt(&self.member.replication, &mut keyspace, &permit, rules.clone());
            keyspace.finish();
        }
    }
}

/// Empties client-side caches, and has each connection check what it waits for and listens to.
pub fn reroute_clients(shared: &Shared) {
    shared.trackers.invalidate_all(&shared.outbox());
    shared.post_to_all(|| Mail::Reroute);
}
