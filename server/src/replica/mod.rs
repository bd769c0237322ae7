//! Following a primary: its handshake, a dump, and then its journal or Redis's stream of commands.

pub mod applier;
pub mod dump;
pub mod follower;
pub mod foreign;
pub mod greeting;
pub mod records;
pub mod takeover;
