//! Running commands: the [`Server`], the one path that each command takes, and what a connection can wait for.
//!
//! ```text
//! batch -> dispatch -> admission: may it run now? -> its handler, with a Context -> the reply, or a wait
//! ```

#[macro_use]
pub mod table;

pub mod access;
pub mod admission;
pub mod advice;
pub mod args;
pub mod batch;
mod context;
pub mod delivery;
pub mod dispatch;
mod error;
mod floats;
pub mod group;
pub mod latencies;
pub mod reply;
pub mod routing;
mod server;
pub mod session;
pub mod stats;
pub mod stop;
pub mod wait;
mod worker_state;

pub use context::{Context, Origin};
pub use error::{Error, Outcome};
pub use floats::Floats;
pub use server::{Ending, Server};
pub use table::{Args, Category, Command, Effect, Family, Flags, KeyFlags, KeySpec, Span, Spec, Table};
pub use worker_state::WorkerState;

/// How often a worker starts a round of upkeep.
pub const TICKS_PER_SECOND: u64 = 10;
