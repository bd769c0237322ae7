//! A node's answer to the engine's questions.

use herdless_cluster::{Slot, key_slot};

use super::ownership::Ownership;
use super::peers::Peers;
use crate::engine::routing::{Router, Spread};
use crate::engine::{Args, Error, Outcome};

/// This server as a part of a cluster.
pub struct Member {
    pub ownership: Ownership,
    pub peers: Peers,
}

const CROSS_SLOT: Error = Error::new("CROSSSLOT Keys in request don't hash to the same slot");

/// The one slot of all `keys`, if there are any.
#[inline]
fn common_slot<'k>(keys: impl Iterator<Item = &'k [u8]>) -> Outcome<Option<Slot>> {
    let mut slots = keys.map(key_slot);
    let first = slots.next();
    if slots.all(|slot| Some(slot) == first) { Ok(first) } else { Err(CROSS_SLOT) }
}

impl Router for Member {
    fn check(&self, keys: &mut dyn Iterator<Item = &[u8]>, now_us: u64) -> Outcome {
        common_slot(keys)?.map_or(Ok(()), |slot| self.ownership.check(slot, now_us))
    }

    fn relay(&self, channel: &[u8], message: &[u8]) {
        self.peers.publish(channel, message);
    }

    fn spread_invalidation(&self, words: Args<'_>, now_us: u64, then: Spread) {
        let is_fenced = self.ownership.is_fenced(now_us);
        self.peers.invalidate(words, move |outcome| {
            then(if is_fenced { Err("this node cannot tell who the others are".into()) } else { outcome })
        });
    }
}
