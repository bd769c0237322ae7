//! The signals of a process that is nothing but a server.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::platform::control_plane::ControlLink;

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    /// From now on, none of the signals here ends the process by itself.
    pub fn catch(control: &ControlLink) -> io::Result<Signals> {
        let _runtime = control.0.enter();
        // As with Redis, a closed terminal or a log rotation does not end the server.
        drop(signal(SignalKind::hangup())?);
        // A file past `RLIMIT_FSIZE` is then only a write that fails.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        Ok(Signals {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    /// Calls `shut_down`, which may block, at each SIGTERM or SIGINT.
    pub async fn serve(mut self, shut_down: impl Fn() + Clone + Send + 'static) {
        loop {
            tokio::select! {
                _ = self.terminate.recv() => {}
                _ = self.interrupt.recv() => {}
            }
            // It fails only when the runtime ends.
            let _ = tokio::task::spawn_blocking(shut_down.clone()).await;
        }
    }
}
