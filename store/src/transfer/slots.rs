//! Passing keys on to another server, and giving them up. This concerns database 0, the only one of a cluster.

use crate::base::{POSITIONS, SHARDS, ShardId};
use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::state::Change;

/// About how many entries one step looks at.
const STEP_ENTRIES: usize = 48;

/// One small step of a walk that starts at cursor 0, over the keys of all entries, hidden ones too. Returns the
/// next cursor, unless the walk is over.
pub fn list_step(keyspace: &mut Keyspace<'_>, cursor: u64, mut visit: impl FnMut(&[u8])) -> Option<u64> {
    let store = keyspace.store;
    let index = store.database(0).occupied.next((cursor / POSITIONS) as usize)?;
    let (start, table) = (index as u64 * POSITIONS, &keyspace.shard(ShardId::new(0, index)).0.table);
    let range =
        table.scan(cursor.saturating_sub(start), STEP_ENTRIES, &store.hasher, |entry| visit(entry.key()));
    keyspace.unlock();
    Some(start + range.end)
}

/// Shows what a key holds, hidden or not, once its expiry and its tags have had their say. It counts as no use.
pub fn export(keyspace: &mut Keyspace<'_>, key: &[u8], visit: impl FnOnce(Option<&Entry>)) {
    visit(keyspace.key_in(0, key).stored());
    keyspace.finish();
}

/// Trips the watchers of the keys that are `lost`, present or not, and forgets all trackers.
/// The host must keep all other threads out, and tell all trackers.
pub fn disown_observers(keyspace: &mut Keyspace<'_>, lost: impl Fn(&[u8]) -> bool) {
    // A shard whose keys are only watched has no mark.
    let mut garbage = Vec::new();
    for index in 0..SHARDS {
        let (shard, local) = keyspace.shard(ShardId::new(0, index));
        if let Some(metadata) = &mut shard.metadata {
            metadata.observers.trip_all(&lost);
            garbage.push(metadata.tracked.take_all(local));
        }
        shard.tidy_metadata();
        keyspace.unlock();
    }
    keyspace.local.listener.discard(Box::new(garbage));
}

/// One small step of a walk that starts at cursor 0. Returns the next cursor, unless the walk is over.
///
/// The walk removes the entries of the keys that are `lost`, stale ones too, ends their leases and voids their
/// tokens. It sends no event, since nobody deleted them. The host must have stopped all commands on them.
pub fn disown_step(keyspace: &mut Keyspace<'_>, cursor: u64, lost: impl Fn(&[u8]) -> bool) -> Option<u64> {
    let mut keys = Vec::new();
    let next = list_step(keyspace, cursor, |key| keys.extend(lost(key).then(|| key.to_vec())))?;
    let index = (next - 1) / POSITIONS;
    let id = ShardId::new(0, index as usize);
    if cursor <= index * POSITIONS {
        keyspace.disown_load_states(id, &lost);
    }
    for key in &keys {
        let mut locked = keyspace.key_unchecked(0, key);
        locked.erase();
        locked.changed(Change::Disowned);
    }
    let (shard, local) = keyspace.shard(id);
    shard.update_marks(local);
    keyspace.finish();
    keyspace.report_memory();
    Some(next)
}
