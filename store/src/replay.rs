//! Commands that a replica runs again, in place of the large values that they make.

use crate::{Authority, Keyspace, Mutation, Recipe};
/// Journals a command, if a journal is kept. Its `keys` must be held.
pub fn journal_recipe<'k>(
    keyspace: &mut Keyspace<'_>,
    name: &str,
    arguments: &[&[u8]],
    keys: impl Iterator<Item = &'k [u8]>,
) {
    keyspace.local.journalling.owes_recipe = false;
    if keyspace.local.keeps_journal() {
        let (db, extent, unix_ms) = (keyspace.db(), extent(keyspace, keys), keyspace.unix_ms());
        let is_foreign = keyspace.local.authority == Authority::ForeignStream;
        let recipe = Recipe { db, name: name.as_bytes(), arguments, unix_ms, is_foreign, extent };
        keyspace.local.journal(Mutation::Recipe(recipe));
    }
}

/// A digest of the lengths of the collections and untagged strings at `keys`.
pub fn extent<'k>(keyspace: &mut Keyspace<'_>, keys: impl Iterator<Item = &'k [u8]>) -> u64 {
    keys.fold(0, |digest: u64, key| {
        let locked = keyspace.key(key);
        let length = locked.get().filter(|entry| !entry.is_tagged()).map(|entry| match entry.collection() {
            Some(collection) => collection.len(),
            None => entry.string().map_or(0, |string| string.len()),
        });
        digest.wrapping_mul(31).wrapping_add(length.map_or(0, |length| length as u64 + 1))
    })
}
