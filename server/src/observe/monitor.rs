//! The feed of `MONITOR`.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::RwLock;

use crate::clients::client::{Client, Mail};
use crate::clients::session::Session;
use crate::engine::{Args, Context, Flags, Origin, Spec};

#[derive(Default)]
pub struct Monitors {
    any: AtomicBool,
    clients: RwLock<Vec<Arc<Client>>>,
}

impl Monitors {
    #[inline]
    pub fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    /// Starts or stops a connection's feed.
    pub fn set(&self, session: &mut Session, on: bool) {
        if std::mem::replace(&mut session.monitor, on) != on {
            let mut clients = self.clients.write();
            clients.retain(|client| client.id != session.client.id);
            clients.extend(on.then(|| session.client.clone()));
            self.any.store(!clients.is_empty(), Relaxed);
        }
    }
}

/// `bytes` in double quotes, with the escapes that an inline request understands.
pub fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for byte in bytes {
        match byte {
            b'\'' => text.push('\''),
            7 => text.push_str("\\a"),
            8 => text.push_str("\\b"),
            _ => text.extend(byte.escape_ascii().map(char::from)),
        }
    }
    text + "\""
}

impl Context<'_> {
    /// Shows a command to every monitor.
    #[cold]
    pub fn feed_monitors(&self, spec: &Spec, args: Args<'_>) {
        if spec.flags.contains(Flags::ADMIN) {
            return;
        }
        let micros = self.server.clock.now().unix_us;
        let source = if self.origin == Origin::Script { "lua" } else { &self.session.client.endpoints.peer };
        let mut line =
            format!("{}.{:06} [{} {source}]", micros / 1_000_000, micros % 1_000_000, self.session.db);
        for arg in spec.redacted(args) {
            write!(line, " {}", quoted(arg)).expect("writing to a string");
        }
        let line: Arc<str> = line.into();
        for client in self.server.monitors.clients.read().iter() {
            self.worker.outbox.post(client, Mail::Monitor(line.clone()));
        }
    }
}
