//! The herdless server. The binary is a thin shell around [`start`].
//!
//! A request goes socket -> `net` -> `batch` -> `dispatch` -> a handler in `commands` -> the store -> the reply
//! buffer -> socket. What it means for other connections goes through the `outbox`.

#[macro_use]
mod engine;
#[macro_use]
mod config;

mod clients;
mod cluster;
mod commands;
mod features;
mod net;
mod observe;
mod persistence;
mod platform;
mod scripting;
mod security;
mod wiring;

/// Settings, from flags or from the text of a file.
pub mod settings {
    pub use crate::config::{Bind, OutputLimits, Settings, from_flags, from_text, reference};
}

use std::io;

pub use engine::core::Server;
pub use engine::table::command_reference;
pub use net::start;
pub use platform::clock::Clock;
pub use platform::{allocator, logging};
#[doc(hidden)]
pub use wiring::offline;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// What clients are told, since they choose their features by it.
const REDIS_VERSION: &str = "7.4.0";
/// Scripts nest deeply before Lua stops them.
const STACK_BYTES: usize = 16 << 20;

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

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES).spawn(work).map(drop)
}

/// Starts a thread that gives way to the workers.
fn spawn_background(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    spawn(name, || {
        // Only Linux has a priority per thread. Should it be refused, the thread merely competes.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
        work();
    })
}
