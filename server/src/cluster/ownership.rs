//! What this node serves right now.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use herdless_cluster::{Node, SLOTS, Slot, SlotMap, SlotSet};
use parking_lot::RwLock;

use crate::engine::{Error, Outcome};

pub const DOWN: Error = Error::new("CLUSTERDOWN The cluster is down");
const NOT_SERVED: Error = Error::new("CLUSTERDOWN Hash slot not served");
const IN_TRANSIT: Error = Error::new("TRYAGAIN The hash slot is being handed over");

/// The cluster as this node last saw it.
pub struct View {
    pub map: SlotMap,
    pub myself: Node,
}

pub struct Ownership {
    /// By slot. A slot stops being served only while all workers are kept out.
    served: Box<[AtomicBool]>,
    /// The fencing deadline, on the monotonic clock. From then on the slots may be someone else's.
    serve_until_us: AtomicU64,
    view: RwLock<Arc<View>>,
}

impl Ownership {
    /// It starts fenced, with no slot served.
    pub fn new(map: SlotMap, myself: Node) -> Ownership {
        Ownership {
            served: (0..SLOTS).map(|_| AtomicBool::new(false)).collect(),
            serve_until_us: AtomicU64::new(0),
            view: RwLock::new(Arc::new(View { map, myself })),
        }
    }

    pub fn set_served(&self, slots: &SlotSet, served: bool) {
        slots.iter().for_each(|slot| self.served[usize::from(slot)].store(served, Release));
    }

    pub fn serve_until(&self, deadline_us: u64) {
        self.serve_until_us.store(deadline_us, Release);
    }

    pub fn set_view(&self, map: SlotMap, myself: Node) {
        *self.view.write() = Arc::new(View { map, myself });
    }

    pub fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    pub fn served_count(&self) -> usize {
        self.served.iter().filter(|served| served.load(Relaxed)).count()
    }

    #[inline]
    pub fn is_fenced(&self, now_us: u64) -> bool {
        now_us >= self.serve_until_us.load(Acquire)
    }

    /// Refuses a slot that is not served here, with the error that tells a client what to do.
    #[inline]
    pub fn check(&self, slot: Slot, now_us: u64) -> Outcome {
        if !self.is_fenced(now_us) && self.served[usize::from(slot)].load(Acquire) {
            return Ok(());
        }
        Err(self.refusal(slot, now_us))
    }

    #[cold]
    fn refusal(&self, slot: Slot, now_us: u64) -> Error {
        let view = self.view();
        match view.map.owner(slot) {
            Some(owner) if owner.address != view.myself.address => {
                format!("MOVED {slot} {}", owner.address).into()
            }
            _ if self.is_fenced(now_us) => DOWN,
            Some(owner) if *owner == view.myself => IN_TRANSIT,
            _ => NOT_SERVED,
        }
    }
}
