//! When a replica gives up its connection to a primary, and why.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Replication;
use super::journal::Malformed;
use crate::platform::peer_connection::Check;

/// Counts what comes. It fails once the link of `generation` is cancelled, or nothing has come for `repl-timeout`.
pub fn check(replication: &Arc<Replication>, generation: u64) -> Check {
    let (replication, mut heard_us) = (replication.clone(), replication.shared.clock.monotonic_us());
    Box::new(move |received| {
        let Replication { shared, role, .. } = &*replication;
        let now_us = shared.clock.monotonic_us();
        if received > 0 {
            heard_us = now_us;
            role.heard_us.store(now_us, Relaxed);
            role.bytes_received.fetch_add(received as u64, Relaxed);
        }
        // A link can begin after a stopping server has cancelled the last one.
        if role.generation() != generation || shared.keyspace_lock.is_closed() {
            Err(io::Error::other(Fault::Cancelled))
        } else if (now_us - heard_us) / 1_000_000 > shared.settings().replication.timeout_seconds {
            Err(io::Error::other("the primary has been silent for repl-timeout"))
        } else {
            Ok(())
        }
    })
}

/// Why a link ends.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// By `REPLICAOF`, or because the server stops.
    #[error("the link was cancelled")]
    Cancelled,
    /// It may work the next time.
    #[error("{0}")]
    Broken(String),
    /// The keys here may differ from the primary's, so the next sync is a full one.
    #[error("{0}")]
    Astray(String),
    /// Trying again would fail again.
    #[error(
        "the primary has what herdless cannot hold: {0}. With skip-unloadable-keys yes, the link goes on without it"
    )]
    Unholdable(String),
    #[error("herdless cannot read the primary's dump: {0}")]
    Unreadable(String),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Fault {
        error.downcast().unwrap_or_else(|error| Fault::Broken(error.to_string()))
    }
}

impl From<Malformed> for Fault {
    fn from(error: Malformed) -> Fault {
        Fault::Astray(error.to_string())
    }
}
