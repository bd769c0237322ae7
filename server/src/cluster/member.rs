//! This server as a part of a cluster.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use herdless_cluster::{Layout, Membership, Node, SlotSet, Status};
use parking_lot::Mutex;

use super::fixed::Stamp;
use super::moves;
use super::ownership::Ownership;
use super::peers::Peers;
use super::reconcile::SlotState;
use super::rules::Rules;
use crate::platform::control_plane::ControlLink;
use crate::replication::Replication;
use crate::shared::Shared;
use crate::shared::keyspace_lock::Permit;

pub struct Member {
    pub shared: Arc<Shared>,
    pub replication: Arc<Replication>,
    pub ownership: Ownership,
    pub peers: Arc<Peers>,
    pub rules: Arc<Rules>,
    pub state: Mutex<SlotState>,
    /// Used only with a fixed list.
    pub stamp: Mutex<Stamp>,
    /// The rest is used only with etcd. This is set once the node has joined.
    pub membership: OnceLock<Arc<Membership>>,
    pub moved: moves::Counts,
    pub is_leaving: AtomicBool,
    pub has_left: AtomicBool,
    /// It leaves with the only copy of keys that the others were to take.
    pub abandons_keys: AtomicBool,
}

impl Member {
    pub fn new(
        replication: &Arc<Replication>,
        layout: Layout,
        myself: Node,
        control: &ControlLink,
    ) -> Member {
        let settings = &replication.shared.settings();
        Member {
            shared: replication.shared.clone(),
            replication: replication.clone(),
            ownership: Ownership::new(layout, myself),
            peers: Arc::new(Peers::new(control.clone(), replication.shared.clone())),
            rules: Arc::new(Rules::new(settings)),
            membership: OnceLock::new(),
            state: Mutex::default(),
            stamp: Mutex::default(),
            moved: moves::Counts::default(),
            is_leaving: false.into(),
            has_left: false.into(),
            abandons_keys: false.into(),
        }
    }

    /// Has the other nodes carry out the `XTAG` that goes on with `words`. The result says whether all have.
    pub fn spread_invalidation(
        &self,
        words: &[&[u8]],
        permit: &Permit,
    ) -> impl Future<Output = Result<(), String>> + use<> {
        // After etcd has lost its data, others may still serve by a map that this node no longer has.
        let is_lost = self.is_fenced() || self.ownership.view().layout.shards.is_empty();
        let (forwarded, spread) = (self.replication.changes.forwarded(permit), self.peers.invalidate(words));
        async move {
            let outcome = spread.await.and(moves::await_forwarding(forwarded).await);
            if is_lost { Err("this node cannot tell who the others are".into()) } else { outcome }
        }
    }

    /// `None` with a fixed list.
    pub fn etcd_status(&self) -> Option<Status> {
        self.membership.get().map(|membership| membership.status())
    }

    pub fn reaches_etcd(&self) -> bool {
        self.etcd_status().is_some_and(|status| status.reaches_etcd)
    }

    pub fn is_fenced(&self) -> bool {
        self.ownership.is_fenced(self.shared.clock.monotonic_us())
    }

    /// The slots that this node knows nobody to serve: its own while it is fenced, and those of a stuck failover.
    pub fn failed_slots(&self) -> usize {
        let own = self
            .ownership
            .view()
            .own_shard()
            .filter(|_| self.is_fenced())
            .map_or(0, |shard| shard.slots.len());
        own + self.etcd_status().map_or(0, |status| status.stuck_slots)
    }

    /// Why this node is not healthy, if it is not.
    pub fn trouble(&self) -> Option<String> {
        let refusal = self.etcd_status().and_then(|status| status.refusal);
        refusal.or_else(|| {
            self.is_fenced().then(|| "this node cannot be sure that its slots are its own".into())
        })
    }

    /// Keys that are not this node's own are no reason to refuse a write: if they do not fit, they are dropped.
    /// Until then memory may be an eighth over its limit.
    #[cold]
    pub fn may_overdraw(&self) -> bool {
        let state = self.state.lock();
        (!state.unclean.is_empty() || state.imports.iter().any(|import| import.received_bytes > 0))
            && self.shared.store.used_memory() / 9 * 8 <= self.shared.settings().store.max_memory
    }

    /// Has commands go by this state. If that serves less, the caller holds the whole keyspace.
    pub fn publish(&self, state: &mut SlotState) {
        state.publish(&self.ownership, self.shared.clock.monotonic_us());
    }

    /// Holds the commands of these slots. `None` once the server has stopped.
    pub fn pause(&self, slots: SlotSet) -> Option<()> {
        let (_permit, mut state) = (self.shared.keyspace_lock.outwait_alone()?, self.state.lock());
        state.pausing = slots;
        self.publish(&mut state);
        Some(())
    }

    /// Serves those slots again, but for what `report` has the map told of.
    pub fn end_pause(&self, report: impl FnOnce(&mut SlotState)) {
        let mut state = self.state.lock();
        report(&mut state);
        state.pausing = SlotSet::default();
        self.publish(&mut state);
        self.nudge();
    }

    /// Says that this node has something new for the map.
    pub fn nudge(&self) {
        self.membership.get().into_iter().for_each(|membership| membership.nudge());
    }
}
