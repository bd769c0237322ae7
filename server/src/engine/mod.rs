//! Running commands: batches, dispatch, what a handler works with, and the types of the command table.

#[macro_use]
pub mod table;

pub mod args;
pub mod batch;
pub mod context;
pub mod core;
pub mod dispatch;
mod error;
pub mod keyspace_lock;
pub mod stats;

pub use context::{Context, Origin, WorkerState};
pub use error::{Error, Outcome};
pub use table::{Args, Category, Command, Family, Flags, KeyFlags, KeySpec, Span, Spec, TABLE};
