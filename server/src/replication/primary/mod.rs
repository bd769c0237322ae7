//! Keeping a journal, and feeding replicas from it.

pub mod acks;
pub mod feed;
pub mod history;
pub mod roster;
pub mod syncer;
pub mod upkeep;
