//! Starts herdless and its peers for tests, and talks to them over real sockets.
//!
//! Everything here panics on failure, since only tests use it.

mod cable;
mod client;
mod process;
mod replicas;
mod reply;

use std::time::{Duration, Instant};

pub use cable::Cable;
pub use client::{Client, encode};
pub use process::{Process, free_port, herdless_binary, peer};
pub use replicas::{await_field, await_replica, contents, contents_as_redis_replicates};
pub use reply::Reply;

/// How long a test waits for something that should happen at once. Generous, for loaded machines.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Polls until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_micros(20);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(2));
    }
}
