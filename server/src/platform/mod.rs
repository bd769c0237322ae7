//! What the process gets from the machine: memory, clocks, threads and the log.

pub mod allocator;
pub mod clock;
pub mod control_plane;
pub mod host;
pub mod janitor;
pub mod latch;
pub mod logging;
pub mod panics;
pub mod peer_connection;
pub mod rates;
pub mod service;
pub mod text;
pub mod threads;

use std::io;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// What clients are told, since they choose their features by it.
pub const REDIS_VERSION: &str = "7.4.0";

/// Why the server cannot start, in one line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

impl From<String> for StartError {
    fn from(message: String) -> StartError {
        StartError(message)
    }
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> StartError {
        StartError(format!("cannot start: {error}"))
    }
}
