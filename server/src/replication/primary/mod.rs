//! Keeping a journal, and feeding replicas from it.

pub mod acks;
pub mod bequest;
pub mod feed;
pub(super) mod handshake;
pub mod history;
pub(super) mod recording;
pub mod roster;
pub(super) mod syncer;
pub(super) mod upkeep;
