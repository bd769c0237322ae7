//! Exchanging two databases. The entries move; leases, watchers and blocked clients stay with their numbers.

use crate::change::Mutation;
use crate::keyspace::Keyspace;
use crate::local::ThreadState;
use crate::shard::Shard;
use crate::store::{SHARDS, ShardId};

impl Keyspace<'_> {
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
