//! Emptying a database, in a time that does not grow with its keys, leases or tracked keys.

use crate::change::Mutation;
use crate::keyspace::Keyspace;
use crate::store::ShardId;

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
}
