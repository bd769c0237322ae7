//! Emptying a database, in a time that does not grow with its keys, leases or tracked keys; and exchanging two.
//! In an exchange the entries move, while leases, watchers and blocked clients stay with their numbers.

use super::Keyspace;
use crate::base::{SHARDS, ShardId};
use crate::shard::{Shard, ThreadState};
use crate::state::Mutation;

impl Keyspace<'_> {
    /// Empties a database. The host must keep all other threads out, and tell all trackers.
    pub fn flush(&mut self, db: usize) {
        let (timetable, mut entries, mut garbage) = (self.local.forget_leases_of(db), 0, Vec::new());
        for index in self.store.database(db).occupied.round(0) {
            let id = ShardId::new(db, index);
            let (shard, local) = self.shard(id);
            shard.trip_watchers_of_its_keys(local);
            let table = shard.clear(local);
            entries += table.len();
            garbage.push((shard.retire_table(table), self.tell_of_new_entries(id)));
            self.unlock();
        }
        self.store.database(db).tags.clear();
        self.local.forget_evictions_if_over();
        self.local.commit(Mutation::Flush { db, entries });
        self.local.listener.discard(Box::new((garbage, timetable)));
    }

    /// For a shard whose entries have all been replaced. Returns what is to be freed.
    pub(crate) fn tell_of_new_entries(&mut self, id: ShardId) -> impl Send + use<> {
        let (shard, local) = self.shard(id);
        let tracked = shard.metadata.as_mut().map(|metadata| {
            metadata.observers.wake_all(id.db(), &*local.listener);
            metadata.tracked.take_all(local)
        });
        (tracked, self.flush_load_states(id))
    }

    /// To a lease, this is a flush. The host must keep all other threads out, and tell all trackers.
    pub fn swap(&mut self, databases: [usize; 2]) {
        if databases[0] == databases[1] {
            return;
        }
        let timetables = databases.map(|db| self.local.forget_leases_of(db));

        let mut garbage = Vec::new();
        for index in 0..SHARDS {
            let ids = databases.map(|db| ShardId::new(db, index));
            // The first shard's entries go round through a spare one. Both locks are held until all is done.
            let mut spare = Shard::new(ids[0]);
            for id in [ids[0], ids[1], ids[0]] {
                let (shard, local) = self.shard(id);
                shard.settle_all(local);
                shard.trip_watchers_of_its_keys(local);
                shard.exchange_entries(&mut spare, local);
                shard.trip_watchers_of_its_keys(local);
            }
            garbage.push(ids.map(|id| self.tell_of_new_entries(id)));
            self.unlock();
        }
        let [first, second] = databases.map(|db| &self.store.database(db).tags);
        first.exchange(second);
        self.local.commit(Mutation::Swap(databases));
        self.local.listener.discard(Box::new((garbage, timetables)));
    }
}

impl Shard {
    pub(crate) fn trip_watchers_of_its_keys(&mut self, local: &ThreadState) {
        let Shard { table, metadata: Some(metadata), .. } = self else { return };
        metadata.observers.trip_all(|key| {
            let place = table.find(local.store.hasher.hash(key), key);
            place.is_some_and(|place| table.get(place).is_live(local.unix_ms, || true))
        });
    }
}
