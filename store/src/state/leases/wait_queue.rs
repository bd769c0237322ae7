//! A key's waiters, in the order they came.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Blank, Reader};
use crate::entry::TagNames;
use crate::state::ClientId;

/// A string, or `None` for a cached "not found".
pub(crate) type Written = Option<Arc<Vec<u8>>>;

pub(crate) struct Waiter {
    pub client: ClientId,
    pub reader: Reader,
    /// It reads several keys and takes their leases together, so it is never granted one in the queue.
    pub in_batch: bool,
    pub since_us: u64,
}

#[derive(Default)]
pub(crate) struct WaitQueue {
    /// By turn.
    pub waiters: BTreeMap<u64, Box<Waiter>>,
    /// The turn under which the key is in its budget's queue.
    pub queued: Option<u64>,
    /// The last value written by a command that has not finished yet.
    pub written: Option<(Written, TagNames)>,
    /// A delete ended the last lease, so its load overlaps that of the waiter who takes over.
    pub follows_a_running_load: bool,
}

impl Blank for WaitQueue {
    const BLANK: &WaitQueue =
        &WaitQueue { waiters: BTreeMap::new(), queued: None, written: None, follows_a_running_load: false };

    fn is_blank(&self) -> bool {
        self.waiters.is_empty()
    }
}

impl WaitQueue {
    pub fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// 0 if nobody waits.
    pub fn last_turn(&self) -> u64 {
        self.waiters.last_key_value().map_or(0, |(turn, _)| *turn)
    }

    /// The waiters who would take the lease.
    pub fn candidates(&self) -> impl Iterator<Item = (u64, &Waiter)> {
        self.waiters.iter().filter(|(_, waiter)| !waiter.in_batch).map(|(turn, waiter)| (*turn, &**waiter))
    }
}
