//! What is remembered of a key's recent trouble. Each record ends by its timer, or sooner if there are too many.

use super::lease::Grant;
use super::sparse::Blank;
use super::timetable::Timer;
use super::unfilled::Unfilled;
use super::{LoadState, Token};
use crate::local::Now;
use crate::locked_key::LockedKey;

/// How long a lapse or a failure is remembered after its end.
pub(super) const MEMORY_US: u64 = 60_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Record {
    /// A token that has outlasted its lease.
    LateToken(Token),
    Failure,
    Bypass,
    Unfilled,
}

impl Record {
    pub const SETBACKS: [Record; 3] = [Record::Failure, Record::Bypass, Record::Unfilled];
}

/// An origin that failed or hung. While this is kept, the `IFERROR` window is open.
pub(super) struct Failure {
    /// 0 if there were only lapses.
    count: u32,
    backoff_until_us: u64,
    timer: Timer,
}

/// The records of which a key has at most one.
#[derive(Default)]
pub(super) struct Setbacks {
    pub failure: Option<Failure>,
    pub bypass: Option<Timer>,
    pub unfilled: Option<Unfilled>,
}

impl Blank for Setbacks {
    const BLANK: &Setbacks = &Setbacks { failure: None, bypass: None, unfilled: None };

    fn is_blank(&self) -> bool {
        self.failure.is_none() && self.bypass.is_none() && self.unfilled.is_none()
    }
}

impl Setbacks {
    pub fn timer(&self, record: Record) -> Option<Timer> {
        match record {
            Record::LateToken(_) => None,
            Record::Failure => self.failure.as_ref().map(|failure| failure.timer),
            Record::Bypass => self.bypass,
            Record::Unfilled => self.unfilled.map(|unfilled| unfilled.timer),
        }
    }

    pub fn failures(&self) -> u32 {
        self.failure.as_ref().map_or(0, |failure| failure.count)
    }

    pub fn bypass_left_us(&self, now: Now) -> u64 {
        self.bypass.map_or(0, |timer| timer.deadline_us.saturating_sub(now.monotonic_us))
    }

    pub fn backoff_left_us(&self, now: Now) -> u64 {
        self.failure.as_ref().map_or(0, |failure| failure.backoff_until_us.saturating_sub(now.monotonic_us))
    }
}

impl LoadState {
    fn late_index(&self, token: Token) -> Option<usize> {
        self.late.binary_search_by_key(&token, |(grant, _)| grant.token).ok()
    }

    pub(super) fn late_grant(&self, token: Token) -> Option<Grant> {
        self.late_index(token).map(|index| self.late[index].0)
    }

    /// The record that `timer` ends, unless it has ended already.
    pub(super) fn record_of(&self, timer: Timer) -> Option<Record> {
        let late = self.late.binary_search_by_key(&timer.id, |(_, timer)| timer.id).ok();
        late.map(|index| Record::LateToken(self.late[index].0.token)).or_else(|| {
            Record::SETBACKS.into_iter().find(|record| self.setbacks.timer(*record) == Some(timer))
        })
    }

    fn take_record(&mut self, record: Record) -> Option<Timer> {
        let timer = self.setbacks.timer(record);
        match record {
            Record::LateToken(token) => {
                let (_, timer) = self.late.remove(self.late_index(token)?)?;
                if self.late.len() * 4 <= self.late.capacity() {
                    self.late.shrink_to_fit();
                }
                return Some(timer);
            }
            _ if timer.is_none() => {}
            Record::Failure => self.setbacks.failure = None,
            Record::Bypass => self.setbacks.bypass = None,
            Record::Unfilled => self.setbacks.unfilled = None,
        }
        timer
    }
}

impl LockedKey<'_> {
    /// Starts the timer of a record that ends `after_us` from now.
    pub(super) fn start_record(&mut self, load: &LoadState, after_us: u64) -> Timer {
        let (key, deadline_us) = (self.key_ref(load), self.local.now.monotonic_us + after_us);
        self.local.leases_changed = true;
        self.local.with_registry(|registry, _| registry.add_record(&key, deadline_us))
    }

    /// Ends a record, if the key has it.
    pub(super) fn forget(&mut self, load: &mut LoadState, record: Record) {
        if let Some(timer) = load.take_record(record) {
            self.local
                .with_registry(|registry, _| registry.remove_record(self.shard.id.db(), self.key, timer));
        }
    }

    /// Remembers the token of a lease that has ended, so that a slow load can still land.
    pub(super) fn remember_token(&mut self, load: &mut LoadState, grant: Grant) {
        let timer = self.start_record(load, MEMORY_US);
        load.late.reserve_exact(usize::from(load.late.is_empty()));
        load.late.push_back((grant, timer));
    }

    pub(super) fn record_failure(&mut self, load: &mut LoadState, count: u32, backoff_us: u64) {
        self.forget(load, Record::Failure);
        let timer = self.start_record(load, backoff_us + MEMORY_US);
        load.setbacks.failure =
            Some(Failure { count, backoff_until_us: self.local.now.monotonic_us + backoff_us, timer });
    }
}
