//! The part of etcd's v3 API that membership needs, over gRPC.

mod access;
mod channel;
mod client;
mod endpoints;
mod messages;

pub use access::{Access, parse_endpoint};
pub use client::Client;
pub use messages::KeyValue;

/// Counts the changes to all of etcd's keys.
pub type Revision = i64;
pub type LeaseId = i64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another endpoint, or another try, may do better.
    #[error("etcd at {endpoint} is unavailable: {cause}")]
    Unavailable { endpoint: String, cause: String },
    #[error("etcd refuses: {message}")]
    Refused { code: tonic::Code, message: String },
    #[error(
        "no node of the map is registered, but they may be serving on. If they are gone, delete {0}/map in etcd"
    )]
    Abandoned(String),
    /// Settings that cannot work, or data that cannot be read.
    #[error("{0}")]
    Invalid(String),
}
