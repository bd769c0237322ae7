//! Work that no command asks for, done in small steps between commands.

mod compaction;
mod compressor;
mod eviction;
mod expiry;
mod survey;
mod tags;

pub use compaction::*;
pub use compressor::*;
pub use eviction::*;
pub use expiry::*;
pub use survey::*;
pub(crate) use tags::free_invalidated;
