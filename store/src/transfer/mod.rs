//! The three ways in which keys leave for another server: a snapshot, the journal and a move of slots.

pub mod journal;
pub mod slots;
mod snapshot;

pub use snapshot::*;
