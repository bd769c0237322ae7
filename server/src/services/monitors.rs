//! The feed of `MONITOR`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::platform::text::quoted;
use crate::shared::client::{Client, Mail};
use crate::shared::outbox::Outbox;

#[derive(Default)]
pub struct Monitors {
    /// Locked while a line is posted, so that all monitors see one order.
    clients: Mutex<Vec<Arc<Client>>>,
    are_listening: AtomicBool,
}

impl Monitors {
    /// Starts or stops a connection's feed.
    pub fn set(&self, monitor: &Arc<Client>, on: bool) {
        let mut clients = self.clients.lock();
        clients.retain(|client| client.id != monitor.id);
        clients.extend(on.then(|| monitor.clone()));
        self.are_listening.store(!clients.is_empty(), Relaxed);
    }

    #[inline]
    pub fn are_listening(&self) -> bool {
        self.are_listening.load(Relaxed)
    }

    pub fn show(&self, outbox: &Outbox, unix_us: i64, db: usize, source: &str, args: &[&[u8]]) {
        let words = args.iter().map(|arg| quoted(arg)).collect::<Vec<_>>().join(" ");
        let line = Bytes::from(format!(
            "{}.{:06} [{db} {source}] {words}",
            unix_us / 1_000_000,
            unix_us % 1_000_000
        ));
        self.clients.lock().iter().for_each(|client| outbox.post(client, Mail::Monitor(line.clone())));
    }
}
