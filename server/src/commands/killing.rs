//! Closing other connections.

use crate::exec::Context;
use crate::shared::client::{Client, Mail};

/// Closes the connections that are `wanted`, this one after its reply, and counts them.
pub fn kill_clients(cx: &mut Context<'_>, wanted: impl Fn(&Client) -> bool) -> usize {
    let victims: Vec<_> = cx.server.clients.all().into_iter().filter(|client| wanted(client)).collect();
    for client in &victims {
        if client.id == cx.session.client.id {
            cx.session.closing = true;
        } else {
            cx.worker.outbox.post(client, Mail::Kill);
            // It is gone from the lists at once, although its worker has yet to close it.
            client.killed.store(true, std::sync::atomic::Ordering::Relaxed);
        }
    }
    victims.len()
}
