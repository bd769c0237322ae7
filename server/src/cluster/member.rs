//! This server as a part of a cluster, and its answers to the engine's questions.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use herdless_cluster::{Layout, Membership, Node, Slot, key_slot};
use herdless_store::Mutation;
use parking_lot::Mutex;

use super::moves;
use super::moves::Tap;
use super::ownership::Ownership;
use super::peers::Peers;
use super::rules::Rules;
use super::steward::Holdings;
use crate::config::Settings;
use crate::exec::routing::{Request, Router, RuleChange, Spread};
use crate::exec::{Args, Error, Outcome};
use crate::platform::control_plane::ControlLink;

const CROSS_SLOT: Error = Error::new("CROSSSLOT Keys in request don't hash to the same slot");

pub struct Member {
    pub ownership: Ownership,
    pub peers: Arc<Peers>,
    pub rules: Arc<Rules>,
    /// The rest is used only with etcd. This is set once the node has joined.
    pub membership: OnceLock<Arc<Membership>>,
    pub holdings: Mutex<Holdings>,
    pub tap: Tap,
    pub moved: moves::Counts,
    pub is_leaving: AtomicBool,
    pub has_left: AtomicBool,
}

impl Member {
    pub fn new(settings: &Settings, layout: Layout, myself: Node, control: &ControlLink) -> Member {
        Member {
            ownership: Ownership::new(layout, myself),
            peers: Arc::new(Peers::new(control.clone(), settings)),
            rules: Arc::new(Rules::new(settings)),
            membership: OnceLock::new(),
            holdings: Mutex::default(),
            tap: Tap::default(),
            moved: moves::Counts::default(),
            is_leaving: false.into(),
            has_left: false.into(),
        }
    }

    /// Says that this node has something new for the map.
    pub fn nudge(&self) {
        self.membership.get().into_iter().for_each(|membership| membership.nudge());
    }
}

/// The one slot of all `keys`, if there are any.
#[inline]
fn common_slot<'k>(keys: impl Iterator<Item = &'k [u8]>) -> Outcome<Option<Slot>> {
    let mut slots = keys.map(key_slot);
    let first = slots.next();
    if slots.all(|slot| Some(slot) == first) { Ok(first) } else { Err(CROSS_SLOT) }
}

impl Router for Member {
    fn check(&self, keys: &mut dyn Iterator<Item = &[u8]>, request: &Request<'_>) -> Outcome {
        match common_slot(keys)? {
            Some(slot) => self.ownership.check(slot, request),
            None => self.ownership.check_keyless(request),
        }
    }

    fn relay(&self, channel: &[u8], message: &[u8]) {
        self.peers.publish(channel, message);
    }

    fn spread_invalidation(&self, words: Args<'_>, now_us: u64, then: Spread) {
        // After etcd has lost its data, others may still serve by a map that this node no longer has.
        let is_lost = self.ownership.is_fenced(now_us) || self.ownership.view().layout.shards.is_empty();
        let (forwarded, spread) = (self.tap.forwarded(), self.peers.invalidate(words));
        self.peers.control.0.spawn(async move {
            let outcome = spread.await.and(moves::await_forwarding(forwarded).await);
            then(if is_lost { Err("this node cannot tell who the others are".into()) } else { outcome })
        });
    }

    fn spread_rule(&self, change: RuleChange<'_>, then: Spread) {
        self.rules.spread(change, &self.peers, self.membership.get(), then);
    }

    fn note_change(&self, mutation: Mutation<'_>) {
        self.tap.note(mutation);
    }
}
