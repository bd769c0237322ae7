//! Running commands: batches, dispatch, what a handler works with, and the types of the command table.

#[macro_use]
pub mod table;

pub mod access;
pub mod advice;
pub mod args;
pub mod batch;
mod capability;
mod context;
pub mod delivery;
pub mod dispatch;
mod error;
pub mod reply;
mod report;
pub mod routing;
pub mod server;
pub mod session;
pub mod stats;
pub mod wait;
mod worker_state;

pub use self::capability::{Capability, Hooks};
pub use self::context::{Context, Origin};
pub use self::error::{Error, Outcome};
pub use self::report::Report;
pub use self::server::{Ending, Parts, Server};
pub use self::table::{Args, Category, Command, Family, Flags, KeyFlags, KeySpec, Span, Spec, Table};
pub use self::worker_state::WorkerState;

/// How often a worker starts a round of upkeep.
pub const TICKS_PER_SECOND: u64 = 10;
