//! Who is connected: clients, their sessions and their mail.

pub mod client;
pub mod confirmation;
pub mod feed;
pub mod gate;
pub mod inbox;
pub mod keyspace_lock;
pub mod outbox;
pub mod registry;
pub mod replication_flags;
pub mod request;
pub mod subscribers;
pub mod topics;
pub mod trackers;
pub mod tracking;
