//! The handlers, one file per family. Each file starts with its lines of the command table.

pub mod acl;
pub mod advice;
pub mod clients;
pub mod cluster;
mod collections;
mod config;
mod connection;
mod counters;
pub(crate) mod databases;
pub mod diagnostics;
mod expiry;
mod hyperloglog;
pub mod info;
mod introspection;
mod keys;
pub mod killing;
pub mod leases;
mod long_double;
pub(crate) mod objects;
pub mod pubsub;
pub mod replication;
pub mod restore;
pub mod rules;
pub mod saving;
pub mod scripting;
mod set_options;
mod strings;
mod subsequence;
mod substrings;
pub mod tables;
pub mod tags;
pub mod tracking;
pub mod transactions;

pub use self::collections::FAMILIES as COLLECTIONS;
use crate::exec::Family;

pub const KEYS: &[Family] = &[
    strings::FAMILY,
    substrings::FAMILY,
    counters::FAMILY,
    subsequence::FAMILY,
    hyperloglog::FAMILY,
    keys::FAMILY,
    expiry::FAMILY,
    databases::FAMILY,
    objects::FAMILY,
];
pub const SERVER: &[Family] = &[connection::FAMILY, clients::FAMILY, config::FAMILY, introspection::FAMILY];
