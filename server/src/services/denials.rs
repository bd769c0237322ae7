//! The record of what was denied, for `ACL LOG`.

use std::collections::VecDeque;

use parking_lot::Mutex;

/// A denial like one of the latest few, and soon after it, only adds to its count.
const GROUPED_ENTRIES: usize = 10;
const GROUPED_MS: i64 = 60_000;
/// How much is kept of a key, a channel or a user's name.
pub const NAME_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

/// Each reason's name in the log and in `INFO`.
pub const NAMES: [[&str; 2]; 4] = [["auth"; 2], ["command", "cmd"], ["key"; 2], ["channel"; 2]];

#[derive(PartialEq, Eq)]
pub struct Denied {
    pub reason: Reason,
    pub context: &'static str,
    pub object: Vec<u8>,
    pub user: Vec<u8>,
}

pub struct Entry {
    pub denied: Denied,
    pub id: i64,
    pub count: i64,
    pub first_ms: i64,
    pub last_ms: i64,
    pub client: String,
}

#[derive(Default)]
pub struct Records {
    /// Newest first.
    pub entries: VecDeque<Entry>,
    next_id: i64,
    /// By [`Reason`].
    pub totals: [u64; 4],
}

#[derive(Default)]
pub struct DenialLog(pub Mutex<Records>);

impl DenialLog {
    #[cold]
    pub fn record(&self, denied: Denied, client: String, now_ms: i64, most_kept: usize) {
        let Records { entries, next_id, totals } = &mut *self.0.lock();
        totals[denied.reason as usize] += 1;
        let is_alike = |entry: &Entry| entry.denied == denied && (now_ms - entry.last_ms).abs() <= GROUPED_MS;
        let earlier =
            entries.iter().take(GROUPED_ENTRIES).position(is_alike).and_then(|at| entries.remove(at));
        let (id, count, first_ms) = earlier
            .map_or((*next_id, 1, now_ms), |earlier| (earlier.id, earlier.count + 1, earlier.first_ms));
        *next_id = (*next_id).max(id + 1);
        entries.push_front(Entry { denied, id, count, first_ms, last_ms: now_ms, client });
        entries.truncate(most_kept);
    }
}
