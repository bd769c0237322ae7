//! This crate's tests, as one program.

mod bookkeeping;
mod compaction;
mod compression;
mod early_refresh;
mod eviction;
mod journal;
mod layout;
mod model;
mod never_filled;
mod overdue;
mod snapshot;
mod tags;
