//! What is known besides entries: settings, leases, tags and watchers. Nothing here knows a shard.

mod bookkeeping;
mod change;
mod config;
mod leases;
mod listener;
mod observers;
mod tag_log;
mod tags;
mod trainer;

pub use bookkeeping::*;
pub use change::*;
pub use config::*;
pub use leases::*;
pub use listener::*;
pub(crate) use observers::*;
pub(crate) use tag_log::*;
pub(crate) use tags::DatabaseTags;
pub(crate) use trainer::*;
