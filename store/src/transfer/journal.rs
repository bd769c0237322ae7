//! Commands that a replica runs again, in place of the large values that they make.

use herdless_collections::Collection;

use crate::keyspace::Keyspace;
use crate::shard::Authority;
use crate::state::{Mutation, ReplayCommand};

/// Journals a command, if a journal is kept. Its `keys` must be held.
pub fn record_command<'k>(
    keyspace: &mut Keyspace<'_>,
    name: &str,
    arguments: &[&[u8]],
    keys: impl Iterator<Item = (usize, &'k [u8])>,
) {
    keyspace.local.journalling.owes_command = false;
    if keyspace.local.keeps_journal() {
        let keys = &keys.collect::<smallvec::SmallVec<[_; 4]>>();
        let (db, length_digest, unix_ms) =
            (keyspace.db(), length_digest(keyspace, keys.iter().copied()), keyspace.unix_ms());
        let is_foreign = keyspace.local.authority == Authority::ForeignStream;
        let command =
            ReplayCommand { db, name: name.as_bytes(), arguments, keys, unix_ms, is_foreign, length_digest };
        keyspace.local.journal(Mutation::ReplayCommand(command));
    }
}

/// A digest of the lengths of the values at `keys`, each of which names its database.
pub fn length_digest<'k>(keyspace: &mut Keyspace<'_>, keys: impl Iterator<Item = (usize, &'k [u8])>) -> u64 {
    keys.fold(0, |digest: u64, (db, key)| {
        let locked = keyspace.key_in(db, key);
        let length =
            locked.get().and_then(|entry| entry.string_len().or(entry.collection().map(Collection::len)));
        digest.wrapping_mul(31).wrapping_add(length.map_or(0, |length| length as u64 + 1))
    })
}
