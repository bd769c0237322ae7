//! Starting and ending the records of a key's trouble.

use crate::keyspace::LockedKey;
use crate::state::{Failure, Grant, LoadState, MEMORY_US, Record, Timer};

impl LockedKey<'_> {
    /// Starts the timer of a record that ends `after_us` from now.
    pub(crate) fn start_record(&mut self, load: &LoadState, after_us: u64) -> Timer {
        let (key, deadline_us) = (self.key_ref(load), self.local.now.monotonic_us + after_us);
        self.local.leases_changed = true;
        self.local.with_registry(|registry, _| registry.add_record(&key, deadline_us))
    }

    /// Ends a record, if the key has it.
    pub(crate) fn forget(&mut self, load: &mut LoadState, record: Record) {
        if let Some(timer) = load.take_record(record) {
            self.local
                .with_registry(|registry, _| registry.remove_record(self.shard.id.db(), self.key, timer));
        }
    }

    /// Remembers the token of a lease that has ended, so that a slow load can still land.
    pub(crate) fn remember_token(&mut self, load: &mut LoadState, grant: Grant) {
        let timer = self.start_record(load, MEMORY_US);
        load.late.reserve_exact(usize::from(load.late.is_empty()));
        load.late.push_back((grant, timer));
    }

    pub(crate) fn record_failure(&mut self, load: &mut LoadState, count: u32, backoff_us: u64) {
        self.forget(load, Record::Failure);
        let timer = self.start_record(load, backoff_us + MEMORY_US);
        load.setbacks.failure =
            Some(Failure { count, backoff_until_us: self.local.now.monotonic_us + backoff_us, timer });
    }
}
