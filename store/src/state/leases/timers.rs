//! One database's part of the registry: when each record ends, and its bound and budgeted leases.
//! A flush takes it away in one step.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Token;
use crate::state::ClientId;

/// Its key's load state knows what it ends. A lease's id is its token; a later record has a higher id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timer {
    pub deadline_us: u64,
    pub id: u64,
}

/// A number of records or waiters, and their memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub count: u64,
    pub bytes: u64,
}

impl Usage {
    pub fn add(&mut self, count: u64, bytes: u64) {
        *self = Usage { count: self.count + count, bytes: self.bytes + bytes };
    }

    pub fn remove(&mut self, count: u64, bytes: u64) {
        *self = Usage { count: self.count - count, bytes: self.bytes - bytes };
    }
}

#[derive(Default)]
pub(crate) struct DatabaseTimers {
    pub(crate) timers: BTreeMap<Timer, Arc<[u8]>>,
    /// The deadlines of the records' timers by their ids, so oldest first.
    pub(crate) record_deadlines: BTreeMap<u64, u64>,
    /// The leases that lapse with a connection.
    pub(crate) bound: BTreeMap<(ClientId, Token), Arc<[u8]>>,
    /// This database's part of the registry's totals, and of each pool's open leases.
    pub(crate) records: Usage,
    pub(crate) open_by_pool: BTreeMap<usize, u64>,
}

impl DatabaseTimers {
    pub(crate) fn is_empty(&self) -> bool {
        self.timers.is_empty() && self.bound.is_empty() && self.open_by_pool.is_empty()
    }

    pub(crate) fn first_due(&self) -> Option<Timer> {
        self.timers.first_key_value().map(|(timer, _)| *timer)
    }

    pub(crate) fn oldest_record(&self) -> Option<Timer> {
        self.record_deadlines.first_key_value().map(|(&id, &deadline_us)| Timer { deadline_us, id })
    }
}
