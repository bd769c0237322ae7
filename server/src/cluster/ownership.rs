//! What this node serves right now.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::*};

use herdless_cluster::{Layout, Node, SLOTS, Shard, Slot, SlotSet};
use parking_lot::RwLock;

use crate::exec::routing::{HELD, Request};
use crate::exec::{Error, Flags, Outcome};
use crate::shared::gate as suspension;

pub const DOWN: Error = Error::new("CLUSTERDOWN The cluster is down");
const NOT_SERVED: Error = Error::new("CLUSTERDOWN Hash slot not served");
const IN_TRANSIT: Error = Error::new("TRYAGAIN The hash slot is being handed over");

/// How long commands wait for a slot that is changing hands. Clients commonly give up after 5 seconds.
const LONGEST_HOLD_US: u64 = 3_000_000;

const SERVED: u8 = 1;
const READABLE: u8 = 1 << 1;
const PAUSED: u8 = 1 << 2;
const EXPECTED: u8 = 1 << 3;

/// The cluster as this node last saw it.
pub struct View {
    pub layout: Layout,
    pub myself: Node,
}

impl View {
    /// The shard whose primary this node is.
    pub fn own_shard(&self) -> Option<&Shard> {
        self.layout.led_by(&self.myself)
    }
}

/// What commands get, by their slot.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Service {
    pub served: SlotSet,
    /// A replica's, for connections that have sent `READONLY`.
    pub readable: SlotSet,
    /// About to be another node's. Their commands wait.
    pub paused: SlotSet,
    /// About to be served here. Their commands wait too, since others may send clients here before this node knows.
    pub expected: SlotSet,
}

pub struct Ownership {
    /// By slot. A slot stops being served only while all workers are kept out.
    states: Box<[AtomicU8]>,
    is_any_paused: AtomicBool,
    /// On the monotonic clock, like the next.
    held_until_us: AtomicU64,
    /// The fencing deadline. From then on the slots may be someone else's.
    serve_until_us: AtomicU64,
    view: RwLock<Arc<View>>,
}

impl Ownership {
    /// It starts fenced, with no slot served.
    pub fn new(layout: Layout, myself: Node) -> Ownership {
        Ownership {
            states: (0..SLOTS).map(|_| AtomicU8::new(0)).collect(),
            is_any_paused: false.into(),
            held_until_us: AtomicU64::new(0),
            serve_until_us: AtomicU64::new(0),
            view: RwLock::new(Arc::new(View { layout, myself })),
        }
    }

    pub fn set_service(&self, service: &Service) {
        let Service { served, readable, paused, expected } = service;
        let mut states = [0; SLOTS];
        for (slots, state) in [(served, SERVED), (readable, READABLE), (paused, PAUSED), (expected, EXPECTED)]
        {
            slots.iter().for_each(|slot| states[usize::from(slot)] |= state);
        }
        self.states.iter().zip(states).for_each(|(shared, state)| shared.store(state, Release));
        self.is_any_paused.store(!paused.is_empty(), Release);
    }

    /// Lets commands wait for paused and expected slots, for a while from now.
    pub fn begin_hold(&self, now_us: u64) {
        self.held_until_us.store(now_us + LONGEST_HOLD_US, Release);
    }

    pub fn serve_until(&self, deadline_us: u64) {
        self.serve_until_us.store(deadline_us, Release);
    }

    pub fn set_view(&self, layout: Layout, myself: Node) -> Arc<View> {
        let view = Arc::new(View { layout, myself });
        *self.view.write() = view.clone();
        view
    }

    pub fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    pub fn served_count(&self) -> usize {
        self.states.iter().filter(|state| state.load(Relaxed) & SERVED != 0).count()
    }

    #[inline]
    pub fn is_fenced(&self, now_us: u64) -> bool {
        now_us >= self.serve_until_us.load(Acquire)
    }

    fn holds(&self, now_us: u64) -> bool {
        now_us < self.held_until_us.load(Acquire) && !self.is_fenced(now_us)
    }

    /// Refuses a slot that is not served here, with the error that tells a client what to do.
    #[inline]
    pub fn check(&self, slot: Slot, request: &Request<'_>) -> Outcome {
        let state = self.states[usize::from(slot)].load(Acquire);
        if state & SERVED != 0 && !self.is_fenced(request.now_us) {
            return Ok(());
        }
        self.check_unserved(slot, state, request)
    }

    /// A write that names no key, such as a flush, would miss the copies of paused slots.
    #[inline]
    pub fn check_keyless(&self, request: &Request<'_>) -> Outcome {
        let writes = request
            .spec
            .is_some_and(|spec| spec.flags & (Flags::WRITE | Flags::LEASE_TRAFFIC) == Flags::WRITE);
        if !writes || !self.is_any_paused.load(Acquire) {
            return Ok(());
        }
        Err(if self.holds(request.now_us) { HELD } else { IN_TRANSIT })
    }

    #[inline(never)]
    fn check_unserved(&self, slot: Slot, state: u8, request: &Request<'_>) -> Outcome {
        let Request { session, spec, now_us } = *request;
        let is_allowed = match spec {
            // Its command began before the pause, and saw the keys as they were then.
            None => state & (READABLE | PAUSED) != 0,
            Some(spec) if spec.name == "ssubscribe" => state & READABLE != 0,
            Some(spec) => state & READABLE != 0 && session.reads_replicas && !suspension::may_write(spec),
        };
        if is_allowed && !self.is_fenced(now_us) {
            return Ok(());
        }
        if state & (PAUSED | EXPECTED) != 0 && spec.is_some() && self.holds(now_us) {
            return Err(HELD);
        }
        let view = self.view();
        Err(match view.layout.owner(slot) {
            Some(owner) if owner.node.address != view.myself.address => {
                format!("MOVED {slot} {}", owner.address(session.client.endpoints.is_tls)).into()
            }
            _ if self.is_fenced(now_us) => DOWN,
            Some(owner) if owner.node == view.myself => IN_TRANSIT,
            _ => NOT_SERVED,
        })
    }
}
