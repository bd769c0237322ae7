//! A flag that is set once, and wakes those who wait for it.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

type Callback = Box<dyn FnOnce() + Send>;

pub struct Latch {
    /// `None` once it is set.
    callbacks: Mutex<Option<Vec<Callback>>>,
    changed: Condvar,
}

impl Default for Latch {
    fn default() -> Latch {
        Latch { callbacks: Mutex::new(Some(Vec::new())), changed: Condvar::new() }
    }
}

impl Latch {
    pub fn set(&self) {
        let callbacks = self.callbacks.lock().take();
        self.changed.notify_all();
        callbacks.into_iter().flatten().for_each(|callback| callback());
    }

    pub fn is_set(&self) -> bool {
        self.callbacks.lock().is_none()
    }

    /// For what sleeps elsewhere than in [`Latch::wait_for`].
    pub fn when_set(&self, callback: impl FnOnce() + Send + 'static) {
        match &mut *self.callbacks.lock() {
            Some(callbacks) => callbacks.push(Box::new(callback)),
            None => callback(),
        }
    }

    /// Sleeps for at most `patience`, and says whether the latch is set.
    pub fn wait_for(&self, patience: Duration) -> bool {
        let mut callbacks = self.callbacks.lock();
        self.changed.wait_while_for(&mut callbacks, |callbacks| callbacks.is_some(), patience);
        callbacks.is_none()
    }
}
