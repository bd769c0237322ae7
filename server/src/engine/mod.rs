//! Running commands: batches, dispatch, what a handler works with, and the types of the command table.

#[macro_use]
pub mod table;

pub mod args;
pub mod batch;
mod capability;
pub mod confirmation;
mod context;
mod core;
pub mod dispatch;
mod error;
pub mod keyspace_lock;
pub mod rates;
pub mod reply;
mod report;
pub mod routing;
pub mod standing;
pub mod stats;
pub mod suspension;
mod worker_state;

pub use self::core::{Core, Ending, Parts};
pub use capability::{Capability, Hooks};
pub use context::{Context, Origin};
pub use error::{Error, Outcome};
pub use report::Report;
pub use table::{Args, Category, Command, Family, Flags, KeyFlags, KeySpec, Span, Spec, Table};
pub use worker_state::WorkerState;

/// How often a worker starts a round of upkeep.
pub const TICKS_PER_SECOND: u64 = 10;
