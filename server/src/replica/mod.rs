//! Following a primary: the link, its handshake, a dump, and then its journal or Redis's stream of commands.

pub mod applier;
pub mod dump;
pub mod follower;
pub mod foreign;
pub mod greeting;
pub mod records;
pub mod takeover;

use std::io;

pub use self::records::entry_of;
use crate::replication::journal::Malformed;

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
