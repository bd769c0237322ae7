//! What is remembered of a key's recent trouble. Each record ends by its timer, or sooner if there are too many.

use super::{Blank, Grant, LoadState, Timer, Token};
use crate::base::Now;
use crate::state::ClientId;

/// How long a lapse or a failure is remembered after its end.
pub(crate) const MEMORY_US: u64 = 60_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    /// A token that has outlasted its lease.
    LateToken(Token),
    Failure,
    Bypass,
    Unfilled,
    Stragglers,
}

impl Record {
    pub const SETBACKS: [Record; 4] = [Record::Failure, Record::Bypass, Record::Unfilled, Record::Stragglers];
}

/// An origin that failed or hung. While this is kept, the `IFERROR` window is open.
pub(crate) struct Failure {
    /// 0 if there were only lapses.
    pub count: u32,
    pub backoff_until_us: u64,
    pub timer: Timer,
}

/// The records of which a key has at most one.
#[derive(Default)]
pub(crate) struct Setbacks {
    pub failure: Option<Failure>,
    pub bypass: Option<Timer>,
    pub unfilled: Option<Unfilled>,
    pub stragglers: Option<Box<Stragglers>>,
}

impl Blank for Setbacks {
    const BLANK: &Setbacks = &Setbacks { failure: None, bypass: None, unfilled: None, stragglers: None };

    fn is_blank(&self) -> bool {
        self.failure.is_none()
            && self.bypass.is_none()
            && self.unfilled.is_none()
            && self.stragglers.is_none()
    }
}

impl Setbacks {
    pub fn timer(&self, record: Record) -> Option<Timer> {
        match record {
            Record::LateToken(_) => None,
            Record::Failure => self.failure.as_ref().map(|failure| failure.timer),
            Record::Bypass => self.bypass,
            Record::Unfilled => self.unfilled.map(|unfilled| unfilled.timer),
            Record::Stragglers => self.stragglers.as_ref().map(|stragglers| stragglers.timer),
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

    pub(crate) fn late_grant(&self, token: Token) -> Option<Grant> {
        self.late_index(token).map(|index| self.late[index].0)
    }

    /// The record that `timer` ends, unless it has ended already.
    pub(crate) fn record_of(&self, timer: Timer) -> Option<Record> {
        let late = self.late.binary_search_by_key(&timer.id, |(_, timer)| timer.id).ok();
        late.map(|index| Record::LateToken(self.late[index].0.token)).or_else(|| {
            Record::SETBACKS.into_iter().find(|record| self.setbacks.timer(*record) == Some(timer))
        })
    }

    pub(crate) fn take_record(&mut self, record: Record) -> Option<Timer> {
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
            Record::Stragglers => self.setbacks.stragglers = None,
        }
        timer
    }
}

/// A plain read that was told to load.
#[derive(Clone, Copy)]
pub(crate) struct Loader {
    pub client: ClientId,
    pub granted_us: u64,
}

/// The lapses since the key was last written.
#[derive(Clone, Copy)]
pub(crate) struct Unfilled {
    pub timer: Timer,
    pub lapses: u32,
    /// The nils given since `first` lapsed. They count as duplicate loads if a write shows that it was just slow.
    pub nils: u32,
    /// When the key will count as never filled, if it still has no value.
    pub give_up_us: u64,
    pub is_given_up: bool,
    /// The first and the latest holder whose write may still come.
    pub first: Loader,
    pub latest: Loader,
}

/// Under `FENCE`: the loads of plain readers that have no lease, and whose writes may still come.
pub(crate) struct Stragglers {
    /// When they are long overdue.
    pub timer: Timer,
    pub count: u32,
    /// The connection of the latest, unless it has since invalidated the key.
    pub loader: Option<ClientId>,
    /// Once they have been overtaken: the low bits of the connection that did it.
    pub deleter: Option<u32>,
}
