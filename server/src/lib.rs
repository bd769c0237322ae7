//! The herdless server. The binary is a thin shell around [`run`]; to embed it, see [`Server`].
//!
//! A request goes socket -> `net` -> `engine` -> a handler -> the store -> the reply buffer -> socket.
//! `docs/internals/architecture.md` says which folder may import which.

#[macro_use]
mod config;
#[macro_use]
mod engine;

mod clients;
mod cluster;
mod commands;
mod features;
mod net;
mod observe;
mod persistence;
mod platform;
mod replication;
mod scripting;
mod security;
mod succession;
mod wiring;

pub use platform::clock::Clock;
pub use platform::{StartError, VERSION, allocator};
#[doc(hidden)]
pub use wiring::offline;
pub use wiring::server::{Server, run, start};
pub use wiring::tables::command_reference;
pub use wiring::{logging, settings};
