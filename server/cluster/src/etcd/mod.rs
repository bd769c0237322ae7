//! The part of etcd's v3 API that membership needs, over gRPC.

mod access;
mod channel;
mod client;
mod endpoints;
mod messages;

use std::time::Duration;

use crate::blocking;
pub use access::{Access, parse_endpoint};
pub(crate) use client::Client;

/// Counts the changes to all of etcd's keys.
pub type Revision = i64;
pub type LeaseId = i64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another endpoint, or another try, may do better.
    #[error("etcd at {endpoint} is unavailable: {cause}")]
    Unavailable { endpoint: String, cause: String },
    #[error("etcd refuses: {message}")]
    Refused { code: i64, message: String },
    /// Settings that cannot work, or data that cannot be read.
    #[error("{0}")]
    Invalid(String),
}

/// A key with its value.
pub struct Pair {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub modified: Revision,
}

/// Why a watch is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watched {
    Changed,
    /// etcd no longer knows what has happened since the revision.
    Compacted,
    Quiet,
}

/// A blocking client, which all threads may share.
pub struct Etcd(Client);

impl Etcd {
    /// Reads the files of `access`, and connects to nothing yet. A call gives each endpoint `timeout`.
    pub fn new(access: Access, timeout: Duration) -> Result<Etcd, Error> {
        Client::new(access, timeout).map(Etcd)
    }

    /// A new lease and its length, which etcd may have raised to its minimum.
    pub fn grant(&self, length: Duration) -> Result<(LeaseId, Duration), Error> {
        blocking::wait(self.0.grant(length))
    }

    /// Restarts a lease and gives its length, unless it has ended.
    pub fn keep_alive(&self, lease: LeaseId, timeout: Duration) -> Result<Option<Duration>, Error> {
        blocking::wait(self.0.keep_alive(lease, timeout))
    }

    /// Ends a lease, if it has not ended, and so deletes its keys.
    pub fn revoke(&self, lease: LeaseId) -> Result<(), Error> {
        blocking::wait(self.0.revoke(lease))
    }

    /// Writes a key that ends with `lease`.
    pub fn put(&self, key: &str, value: &str, lease: LeaseId) -> Result<(), Error> {
        blocking::wait(self.0.put(key, value, lease))
    }

    /// Writes a key if it was last `modified` at that revision, or is absent if that is 0. Says whether it did.
    pub fn put_if_unchanged(&self, key: &str, value: &str, modified: Revision) -> Result<bool, Error> {
        blocking::wait(self.0.put_if_unchanged(key, value, modified))
    }

    /// All keys under `directory/` at one instant, no earlier than the call.
    pub fn list(&self, directory: &str) -> Result<Vec<Pair>, Error> {
        blocking::wait(self.0.list(directory))
    }

    /// The current revision, for a user who may read `directory`.
    pub fn revision(&self, directory: &str) -> Result<Revision, Error> {
        blocking::wait(self.0.revision(directory))
    }

    /// Waits, for at most `patience`, until a key under `directory/` has changed since revision `seen`.
    pub fn watch(&self, directory: &str, seen: Revision, patience: Duration) -> Result<Watched, Error> {
        blocking::wait(self.0.watch(directory, seen, patience))
    }
}
