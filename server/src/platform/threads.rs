//! Threads that their owner outlives.

use std::io;
use std::thread::{Builder, JoinHandle};

use super::panics;

/// Scripts nest deeply before Lua stops them.
const STACK_BYTES: usize = 16 << 20;

/// Dropping this joins its threads, so tell them to end first.
#[derive(Default)]
pub struct Threads(Vec<JoinHandle<()>>);

impl Threads {
    /// Starts a thread whose panic aborts the process.
    pub fn spawn(&mut self, name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let thread = Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(|| {
            panics::make_fatal();
            work();
        })?;
        self.0.push(thread);
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        for thread in self.0.drain(..) {
            // Only a panic hook that an embedder set later lets a thread end so.
            if thread.join().is_err() {
                std::process::abort();
            }
        }
    }
}
