//! The herdless server. The binary is a thin shell around [`run`]; to embed it, see [`Server`].
//!
//! A request goes socket -> `net` -> `exec` -> a handler -> the store -> the reply buffer -> socket.
//! `docs/internals/architecture.md` says which folder may import which.

#[macro_use]
mod config;
#[macro_use]
mod exec;

mod app;
mod cluster;
mod commands;
mod net;
mod persistence;
mod platform;
mod replica;
mod replication;
mod services;
mod shared;

pub use app::running::{RunningServer as Server, run};
#[doc(hidden)]
pub use app::{generate, health, offline, program};
pub use app::{logging, settings};
pub use commands::tables::command_reference;
pub use platform::clock::Clock;
pub use platform::{StartError, VERSION, allocator};
