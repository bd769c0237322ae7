//! A thread that frees large things, away from the workers.

use std::any::Any;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use super::threads::Threads;

pub struct Janitor {
    /// Each piece of garbage travels with a clone of `tags`, whose count is thus the backlog.
    queue: mpsc::Sender<(Box<dyn Any + Send>, Arc<()>)>,
    tags: Arc<()>,
    discarded: AtomicUsize,
    /// Joined once `queue` has been dropped.
    _thread: Threads,
}

impl Janitor {
    pub fn start() -> io::Result<Janitor> {
        let ((queue, garbage), mut thread) = (mpsc::channel(), Threads::default());
        thread.spawn("janitor", move || {
            // Only Linux has a priority per thread. Should it be refused, the thread merely competes.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
            garbage.into_iter().for_each(drop);
        })?;
        Ok(Janitor { queue, tags: Arc::default(), discarded: 0.into(), _thread: thread })
    }

    pub fn discard(&self, garbage: Box<dyn Any + Send>) {
        self.discarded.fetch_add(1, Relaxed);
        self.queue.send((garbage, self.tags.clone())).expect("the janitor outlives its queue");
    }

    pub fn freed(&self) -> usize {
        self.discarded.load(Relaxed).saturating_sub(self.backlog())
    }

    pub fn backlog(&self) -> usize {
        Arc::strong_count(&self.tags) - 1
    }
}
