//! The handlers, one file per family. Each file starts with its lines of the command table.

mod clients;
mod collections;
mod config;
mod connection;
mod counters;
pub(crate) mod databases;
mod expiry;
mod introspection;
mod keys;
mod long_double;
pub(crate) mod objects;
mod set_options;
mod strings;
mod substrings;

use herdless_protocol::Output;
use herdless_store::Entry;

use crate::engine::Family;
use crate::features::{leases, pubsub, transactions};
use crate::observe::{diagnostics, info};

const FAMILIES: &[&[Family]] = &[
    &[leases::commands::FAMILY, leases::rules::FAMILY],
    &[strings::FAMILY, substrings::FAMILY, counters::FAMILY],
    &[keys::FAMILY, expiry::FAMILY, databases::FAMILY, objects::FAMILY],
    collections::FAMILIES,
    crate::scripting::FAMILIES,
    &[transactions::FAMILY, pubsub::commands::FAMILY, connection::FAMILY, clients::FAMILY],
    &[config::FAMILY, info::FAMILY, introspection::FAMILY, diagnostics::FAMILY],
    &[crate::security::FAMILY],
    crate::persistence::FAMILIES,
    crate::cluster::FAMILIES,
];

pub fn families() -> impl Iterator<Item = &'static Family> {
    FAMILIES.iter().copied().flatten()
}

/// Replies with an entry's string, or with nil if there is none.
#[inline(always)]
pub fn write_string(out: &mut Output, entry: Option<&Entry>) {
    match entry.and_then(Entry::shared) {
        Some(shared) => out.bulk_shared(shared),
        None => out.bulk_or_nil(entry.and_then(Entry::string)),
    }
}
