//! The feed of `MONITOR`.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::exec::session::Session;
use crate::exec::{Args, Capability, Context, Flags, Origin, Server, Spec};
use crate::platform::text::quoted;
use crate::shared::client::{Client, Mail};

/// The lock is held while a line is posted, so that all monitors see one order.
#[derive(Default)]
pub struct Monitors(Mutex<Vec<Arc<Client>>>);

impl Monitors {
    /// Starts or stops a connection's feed.
    pub fn set(&self, server: &Server, session: &mut Session, on: bool) {
        if std::mem::replace(&mut session.monitor, on) != on {
            let mut clients = self.0.lock();
            clients.retain(|client| client.id != session.client.id);
            clients.extend(on.then(|| session.client.clone()));
            server.is_monitored.store(!clients.is_empty(), Relaxed);
        }
    }
}

impl Capability for Monitors {
    fn clear_session(&self, server: &Server, session: &mut Session) {
        self.set(server, session, false);
    }
}

/// Shows a command to every monitor.
#[cold]
pub fn feed_monitors(cx: &Context<'_>, spec: &Spec, args: Args<'_>) {
    if spec.flags.contains(Flags::ADMIN) {
        return;
    }
    let micros = cx.server.clock.now().unix_us;
    let source = if cx.origin == Origin::Script { "lua" } else { &cx.session.client.endpoints.peer };
    let mut line = format!("{}.{:06} [{} {source}]", micros / 1_000_000, micros % 1_000_000, cx.session.db);
    for arg in spec.redacted(args) {
        write!(line, " {}", quoted(arg)).expect("writing to a string");
    }
    let line = Bytes::from(line);
    for client in cx.server.part::<Monitors>().0.lock().iter() {
        cx.worker.outbox.post(client, Mail::Monitor(line.clone()));
    }
}
