//! The one tokio runtime, for all that is not a client's command: metrics, etcd, peers and signals.

use std::io;
use std::sync::mpsc;

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::panics;
use super::threads::Threads;

/// Dropping this cancels its tasks and joins its threads.
pub struct ControlPlane {
    link: ControlLink,
    /// Dropped first, which ends the thread.
    _alive: oneshot::Sender<()>,
    _thread: Threads,
}

/// A way for any thread to give the control plane work.
#[derive(Clone)]
pub struct ControlLink(pub Handle);

impl ControlPlane {
    /// The runtime lives on a thread of its own, so that an embedder may start and stop it from async code.
    pub fn start() -> io::Result<ControlPlane> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .thread_name("control-aside")
            .on_thread_start(panics::make_fatal)
            .build()?;
        let (link, (alive, dropped), mut thread) =
            (ControlLink(runtime.handle().clone()), oneshot::channel(), Threads::default());
        thread.spawn("control", move || drop(runtime.block_on(dropped)))?;
        Ok(ControlPlane { link, _alive: alive, _thread: thread })
    }

    pub fn link(&self) -> &ControlLink {
        &self.link
    }
}

impl ControlLink {
    /// Runs `work` there and blocks for its result, unless the control plane ends first.
    pub fn wait<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Option<T> {
        let (done, result) = mpsc::channel();
        self.0.spawn(async move { drop(done.send(work.await)) });
        result.recv().ok()
    }
}
