//! Emptying a database, in a time that does not grow with its keys, leases or tracked keys.

use crate::change::Mutation;
use crate::keyspace::Keyspace;
use crate::store::ShardId;

impl Keyspace<'_> {
    /// Empties a database. The host must keep all other threads out, and tell all trackers.
    pub fn flush(&mut self, db: usize) {
        let timetable = self.local.forget_leases_of(db);
        self.local.leases_changed = true;
        let (mut entries, mut garbage) = (0, Vec::new());
        for index in self.store.database(db).occupied.round(0) {
            let id = ShardId::new(db, index);
            let (shard, local) = self.shard(id);
            shard.trip_watchers_of_its_keys(local);
            let table = shard.clear(local);
            entries += table.len();
            let tracked = shard.side.as_mut().map(|side| {
                side.observers.wake_all(db, &*local.listener);
                side.tracked.take_all(local)
            });
            let table = shard.retire_table(table);
            garbage.push((table, tracked, self.flush_load_states(id)));
            let (shard, local) = self.shard(id);
            shard.tidy_side();
            shard.update_marks(local);
            self.unlock();
        }
        self.store.database(db).tags.clear();
        self.local.forget_evictions_if_over();
        self.local.commit(Mutation::Flush { db, entries });
        self.local.listener.discard(Box::new((garbage, timetable)));
    }
}
