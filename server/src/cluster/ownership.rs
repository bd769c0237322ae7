//! What this node serves right now.

use std::sync::Arc;
use std::sync::atomic::Ordering::*;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use arc_swap::ArcSwap;
use herdless_cluster::{Layout, Node, SLOTS, Seat, Shard, Slot, SlotSet, key_slot};

/// How long commands wait for a slot that is changing hands. Clients commonly give up after 5 seconds.
const LONGEST_HOLD_US: u64 = 3_000_000;

const SERVED: u8 = 1;
const READABLE: u8 = 1 << 1;
const PAUSED: u8 = 1 << 2;
const EXPECTED: u8 = 1 << 3;

/// What a command wants of its keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// What only a slot's primary serves, though it is no write that replicas must confirm.
    Primary,
    Write,
    /// What a replica in sync serves too.
    Replica,
    /// A reply or a message that comes later than its command, which saw the keys as they were before any pause.
    Resumed,
}

/// Why a command is not served here.
pub enum Redirect {
    CrossSlot,
    Moved(Slot, Box<Seat>),
    /// Its slot is about to be served again, here or elsewhere, and the command is to wait for that.
    Held,
    InTransit,
    NotServed,
    Down,
}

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
    view: ArcSwap<View>,
}

impl Ownership {
    /// It starts fenced, with no slot served.
    pub fn new(layout: Layout, myself: Node) -> Ownership {
        Ownership {
            states: (0..SLOTS).map(|_| AtomicU8::new(0)).collect(),
            is_any_paused: false.into(),
            held_until_us: AtomicU64::new(0),
            serve_until_us: AtomicU64::new(0),
            view: ArcSwap::from_pointee(View { layout, myself }),
        }
    }

    pub(super) fn set_service(&self, service: &Service) {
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
        self.view.store(view.clone());
        view
    }

    pub fn view(&self) -> Arc<View> {
        self.view.load_full()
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

    /// The usual case of [`Ownership::check`].
    #[inline]
    pub fn serves(&self, key: &[u8], now_us: u64) -> bool {
        self.states[usize::from(key_slot(key))].load(Acquire) & SERVED != 0 && !self.is_fenced(now_us)
    }

    /// Checks that all these keys share a slot that is served here. `access` is asked only if that is in doubt.
    #[inline]
    pub fn check<'k>(
        &self,
        keys: impl Iterator<Item = &'k [u8]>,
        access: impl FnOnce() -> Access,
        now_us: u64,
    ) -> Result<(), Redirect> {
        let mut slots = keys.map(key_slot);
        let Some(slot) = slots.next() else {
            // A write that names no key, such as a flush, would miss the copies of paused slots.
            if !self.is_any_paused.load(Acquire) || access() != Access::Write {
                return Ok(());
            }
            return Err(if self.holds(now_us) { Redirect::Held } else { Redirect::InTransit });
        };
        if !slots.all(|other| other == slot) {
            return Err(Redirect::CrossSlot);
        }
        let state = self.states[usize::from(slot)].load(Acquire);
        if state & SERVED != 0 && !self.is_fenced(now_us) {
            return Ok(());
        }
        self.check_unserved(slot, state, access(), now_us)
    }

    #[inline(never)]
    fn check_unserved(&self, slot: Slot, state: u8, access: Access, now_us: u64) -> Result<(), Redirect> {
        let sufficient = match access {
            Access::Resumed => READABLE | PAUSED,
            Access::Replica => READABLE,
            Access::Primary | Access::Write => 0,
        };
        if state & sufficient != 0 && !self.is_fenced(now_us) {
            return Ok(());
        }
        if state & (PAUSED | EXPECTED) != 0 && access != Access::Resumed && self.holds(now_us) {
            return Err(Redirect::Held);
        }
        let view = self.view();
        Err(match view.layout.owner(slot) {
            Some(owner) if owner.node.address != view.myself.address => {
                Redirect::Moved(slot, Box::new(owner.clone()))
            }
            _ if self.is_fenced(now_us) => Redirect::Down,
            Some(owner) if owner.node == view.myself => Redirect::InTransit,
            _ => Redirect::NotServed,
        })
    }
}
