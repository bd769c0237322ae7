//! One key's misses, and which of them each write answers.
//!
//! A connection is not a caller. A pool lends one connection to many callers, and may give a caller another
//! for its write; some callers read twice before they load, and some that miss wait for another's load. So
//! loads are counted by their writes, and connections only help to pick the likeliest miss for each.

use std::collections::VecDeque;

use crate::event::Moment;
use crate::evidence::{Evidence, Sign};
use crate::{LONGEST_LOAD_US, Read};

/// How many misses are looked through, at one end of a herd.
const SEARCHED: usize = 128;
/// A connection's miss after this long a pause probably belongs to another request than its last.
const PAUSE_US: u64 = 1_000_000;
const STRAGGLER_US: u64 = 100_000;
/// A delete this soon before its connection's write only clears the way for that.
const SAME_BATCH_US: u64 = 200;

struct Miss {
    at: Moment,
    client: u32,
    read: Read,
    /// Its connection has since written the key or started over, so no write may come for it.
    is_doubtful: bool,
    /// It came between a load's miss and its write, on that connection. Unless it gets a write of its own,
    /// the loader read twice.
    is_echo: bool,
}

#[derive(Default)]
pub struct Trail {
    /// Those that no write has answered, oldest first.
    misses: VecDeque<Miss>,
    /// The orders of the last of each.
    last_load: u64,
    last_delete: u64,
    last_load_us: u64,
    /// Who made the last delete, and when.
    deleter: (u32, u64),
    slowest_us: u64,
    /// The connection whose conditional write made the present value.
    adder: Option<u32>,
}

impl Trail {
    pub fn waiting(&self) -> usize {
        self.misses.len()
    }

    pub fn oldest_us(&self) -> Option<u64> {
        self.misses.front().map(|miss| miss.at.us)
    }

    pub fn capacity(&self) -> usize {
        self.misses.capacity()
    }

    /// The capacity at most doubles.
    pub fn miss(&mut self, client: u32, read: Read, now: Moment, evidence: &mut Evidence) {
        evidence.count(Sign::Miss);
        evidence.add_reader(client);
        for earlier in self.misses.iter_mut().rev().take(SEARCHED).filter(|earlier| earlier.client == client)
        {
            earlier.is_doubtful |= earlier.at.order < self.last_load || earlier.at.us + PAUSE_US < now.us;
        }
        if self.misses.len() == self.misses.capacity() {
            self.misses.reserve_exact(self.misses.len().max(1));
        }
        self.misses.push_back(Miss { at: now, client, read, is_doubtful: false, is_echo: false });
    }

    /// Says whether it ended a load. `added` is whether it was stored, if it was conditional.
    pub fn write(
        &mut self,
        client: u32,
        added: Option<bool>,
        now: Moment,
        sees_all: bool,
        evidence: &mut Evidence,
    ) -> bool {
        if added != Some(false) {
            self.adder = added.map(|_| client);
        }
        self.expire(now.us, evidence);
        let Some(miss) = self.likeliest(client, now.us).and_then(|index| self.misses.remove(index)) else {
            // The loads of misses that went unseen are over soon after those that were seen.
            let is_late = self.last_load != 0 && now.us > self.last_load_us + self.slowest_us + STRAGGLER_US;
            evidence.count(match added {
                _ if !sees_all && !is_late => Sign::PossibleUpdate,
                Some(_) => Sign::Claim,
                None => Sign::Update,
            });
            return false;
        };
        let mut has_echo = false;
        for other in self.misses.iter_mut().take(SEARCHED).filter(|other| other.client == miss.client) {
            if !has_echo && other.at.order > miss.at.order && other.read == Read::Get {
                evidence.count_if(Sign::Echo, !other.is_echo);
                (other.is_echo, has_echo) = (true, true);
            }
            other.is_doubtful = true;
        }
        let (is_duplicate, took_us) = (miss.at.order < self.last_load, now.us.saturating_sub(miss.at.us));
        let is_cleared = self.deleter.0 == client && now.us < self.deleter.1 + SAME_BATCH_US;
        let signs = [
            (Sign::Load, true),
            (Sign::MgetLoad, matches!(miss.read, Read::Mget | Read::PipelinedMget)),
            (Sign::ConditionalLoad, added.is_some()),
            (Sign::ReadersLoad, miss.client == client || evidence.has_reader(client)),
            (Sign::RacedDelete, miss.at.order < self.last_delete && !is_cleared),
            (Sign::Duplicate, is_duplicate),
            (Sign::GetDuplicate, is_duplicate && miss.read == Read::Get),
            (Sign::MgetDuplicate, is_duplicate && miss.read == Read::Mget),
            (
                Sign::PipelinedDuplicate,
                is_duplicate && matches!(miss.read, Read::Pipelined | Read::PipelinedMget),
            ),
            (Sign::FilledEcho, miss.is_echo),
        ];
        signs.into_iter().for_each(|(sign, holds)| evidence.count_if(sign, holds));
        if !is_duplicate
            && self
                .misses
                .iter()
                .rev()
                .nth(usize::from(has_echo))
                .is_none_or(|other| other.at.order < self.last_load)
        {
            evidence.lone_times.add(took_us);
        }
        evidence.times.add(took_us);
        evidence.peak.add(miss.at, now);
        (self.last_load, self.last_load_us) = (now.order, now.us);
        self.slowest_us = self.slowest_us.max(took_us);
        if self.misses.is_empty() {
            self.misses = VecDeque::new();
        }
        true
    }

    /// The oldest of the best candidates: the writer's own before a stranger's, and sure before doubtful.
    fn likeliest(&self, client: u32, now_us: u64) -> Option<usize> {
        let rank = |miss: &Miss| {
            let is_strangers = miss.client != client;
            let is_doubtful = miss.is_doubtful || (is_strangers && miss.at.order < self.last_load);
            (now_us <= miss.at.us + self.patience_us(miss, is_doubtful))
                .then_some((is_strangers, is_doubtful))
        };
        // Those that are left over from an earlier herd are at the front, and must not hide the present one.
        let count = self.misses.len();
        let fresh = self.misses.partition_point(|miss| miss.at.order < self.last_load).max(SEARCHED);
        let searched = (0..count.min(SEARCHED)).chain(fresh..count.min(fresh + SEARCHED));
        searched.filter_map(|index| Some((rank(&self.misses[index])?, index))).min().map(|(_, index)| index)
    }

    /// How long a miss's write may take. A duplicate takes about as long as the others, though a herd slows
    /// its origin down.
    fn patience_us(&self, miss: &Miss, is_doubtful: bool) -> u64 {
        LONGEST_LOAD_US.min(match (miss.at.order < self.last_load, is_doubtful) {
            (false, _) => LONGEST_LOAD_US,
            (true, false) => 20 * self.slowest_us + 5 * PAUSE_US,
            (true, true) => 4 * self.slowest_us + PAUSE_US,
        })
    }

    pub fn delete(&mut self, client: u32, is_guarded: bool, now: Moment, evidence: &mut Evidence) {
        (self.last_delete, self.deleter) = (now.order, (client, now.us));
        evidence.count_if(Sign::GuardedRelease, is_guarded && self.adder.is_some());
        evidence.count_if(Sign::Release, self.adder.take() == Some(client));
    }

    /// Gives up on the misses whose writes are overdue.
    pub fn expire(&mut self, now_us: u64, evidence: &mut Evidence) {
        while let Some(miss) =
            self.misses.front().filter(|miss| miss.at.us + self.patience_us(miss, false) < now_us)
        {
            self.count_unanswered(miss, evidence);
            self.misses.pop_front();
        }
    }

    /// Counts the waiting misses as if no more writes came.
    pub fn sum_up(&self, evidence: &mut Evidence) {
        self.misses.iter().for_each(|miss| self.count_unanswered(miss, evidence));
    }

    fn count_unanswered(&self, miss: &Miss, evidence: &mut Evidence) {
        evidence.count_if(Sign::Unfilled, miss.at.order > self.last_load);
    }
}
