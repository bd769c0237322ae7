//! The signals of a process that is nothing but a server.

use std::io;
use std::sync::Arc;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::exec::Server;
use crate::exec::stop::stop;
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

    /// Tries to stop the server at each SIGTERM or SIGINT.
    pub async fn serve(mut self, server: Arc<Server>) {
        loop {
            let plan = tokio::select! {
                _ = self.terminate.recv() => server.settings().process.on_terminate,
                _ = self.interrupt.recv() => server.settings().process.on_interrupt,
            };
            let server = server.clone();
            // A failed stop is in the log.
            let _ = tokio::task::spawn_blocking(move || stop(&server, plan, 0)).await;
        }
    }
}
