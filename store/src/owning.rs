//! A keyspace that borrows nothing, so that a thread can own it.

use std::rc::Rc;
use std::sync::Arc;

use crate::{Keyspace, Listener, Store};

impl Keyspace<'static> {
    /// Like [`Keyspace::new`], for a store that is kept alive instead of borrowed.
    pub fn owning(store: &Arc<Store>, listener: Rc<dyn Listener>, seed: u64) -> Keyspace<'static> {
        // SAFETY: the lifetime is that of references into the store's allocation. The keyspace's `local` keeps that
        // alive and is dropped after its shard guards, and no public method hands out a reference of that lifetime.
        unsafe {
            std::mem::transmute::<Keyspace<'_>, Keyspace<'static>>(Keyspace::new(store, listener, seed))
        }
    }
}
