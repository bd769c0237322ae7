//! The handlers, one file per family. Each file starts with its lines of the command table.

pub mod clients;
mod collections;
mod config;
mod connection;
mod counters;
pub(crate) mod databases;
mod expiry;
mod hyperloglog;
mod introspection;
mod keys;
mod long_double;
pub(crate) mod objects;
mod set_options;
mod strings;
mod subsequence;
mod substrings;

use crate::engine::Family;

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
pub use collections::FAMILIES as COLLECTIONS;
pub const SERVER: &[Family] = &[connection::FAMILY, clients::FAMILY, config::FAMILY, introspection::FAMILY];
