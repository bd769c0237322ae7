//! Rules: protection for every key that matches a pattern.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::base::Glob;
use crate::entry::{Refresh, Savings};
use crate::state::RuleCompression;

/// What a rule does. Durations are in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RuleTerms {
    /// The grace of strings that are written with an expiry and none of their own.
    pub grace: Option<u64>,
    /// The most leases that may be open among the rule's keys.
    pub budget: Option<u64>,
    /// The lease that a plain read takes on a miss.
    pub protect: Option<u64>,
}

/// How a rule does it. Those up to `early` refine [`RuleTerms::protect`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RuleOptions {
    /// How long plain reads queue in all, across lapses and for the budget. See [`Rule::wait_ms`].
    pub wait: Option<u64>,
    /// A load that a delete overtook is not stored.
    pub fence: bool,
    /// The holder of a lease gets nil again.
    pub recheck: bool,
    /// `MGET` is protected too.
    pub mget: bool,
    /// One plain read gets nil shortly before a hot key expires.
    pub early: bool,
    /// The rule was put ahead of the others.
    pub first: bool,
    /// Its strings are compressed while they are cold.
    pub compress: bool,
    /// No operator asked for it, so plain clients must lose nothing by it.
    pub is_learned: bool,
    /// Its values never go out of date, so `early` gives a hot one a new lifetime instead of a load.
    pub is_renewed: bool,
}

/// What a rule has done.
#[derive(Debug, Default)]
pub struct RuleCounts {
    /// Writes that got the rule's grace.
    pub graced: AtomicU64,
    /// Leases granted to `XGET` and `LEASE`.
    pub leases: AtomicU64,
    /// Reads that were refused a lease for lack of budget.
    pub over_budget: AtomicU64,
    /// `GET`s that were given nil and the lease.
    pub protected_loads: AtomicU64,
    /// `GET`s that were given a stale value.
    pub protected_stale: AtomicU64,
    /// `GET`s that waited.
    pub protected_waits: AtomicU64,
    /// Leases of any kind that lapsed.
    pub lapses: AtomicU64,
    /// Waits of any kind whose time ran out.
    pub wait_timeouts: AtomicU64,
    /// Plain reads that were given nil while an earlier load of their key was unanswered.
    pub duplicate_loads: AtomicU64,
    /// Writes that were dropped because a delete had overtaken their load.
    pub fenced_writes: AtomicU64,
    /// Loads that ended in a write, and the time that they took.
    pub fills: AtomicU64,
    pub load_micros: AtomicU64,
    pub(crate) compression: RuleCompression,
}

impl RuleCounts {
    /// Each count with its name in `XRULE LIST`.
    pub fn with_names(&self) -> [(&'static str, &AtomicU64); 11] {
        [
            ("graced", &self.graced),
            ("leases", &self.leases),
            ("over-budget", &self.over_budget),
            ("protected-loads", &self.protected_loads),
            ("protected-stale", &self.protected_stale),
            ("protected-waits", &self.protected_waits),
            ("lapses", &self.lapses),
            ("wait-timeouts", &self.wait_timeouts),
            ("duplicate-loads", &self.duplicate_loads),
            ("fenced-writes", &self.fenced_writes),
            ("fills", &self.fills),
        ]
    }

    /// The mean time from a grant to its write, or 0 before the first.
    pub fn mean_load_ms(&self) -> u64 {
        self.load_micros.load(Relaxed) / self.fills.load(Relaxed).max(1) / 1000
    }

    /// Starts the counts again.
    pub fn reset(&self) {
        self.with_names().iter().for_each(|(_, count)| count.store(0, Relaxed));
        self.load_micros.store(0, Relaxed);
    }

    pub fn note_fill(&self, load_us: u64) {
        self.fills.fetch_add(1, Relaxed);
        self.load_micros.fetch_add(load_us, Relaxed);
    }

    /// How many values are compressed now, and the bytes that this saves beyond what the dictionaries take.
    pub fn compressed(&self) -> (u64, u64) {
        let Savings { values, bytes } = &*self.compression.savings;
        (values.load(Relaxed).max(0) as u64, bytes.load(Relaxed).max(0) as u64)
    }
}

#[derive(Debug)]
pub struct Rule {
    pub pattern: Glob,
    pub terms: RuleTerms,
    pub options: RuleOptions,
    /// Shared with the rule that this one replaced.
    pub counts: Arc<RuleCounts>,
}

impl Rule {
    pub fn new(pattern: Glob, terms: RuleTerms) -> Rule {
        Rule { pattern, terms, options: RuleOptions::default(), counts: Arc::default() }
    }

    /// How long a plain read may wait, if the rule protects it. By default that outlasts one dead holder.
    #[inline]
    pub fn wait_ms(&self, max_lease_ms: u64) -> Option<u64> {
        self.terms.protect.map(|ms| self.options.wait.unwrap_or(ms.saturating_mul(2).min(max_lease_ms)))
    }

    /// The refresh data for a value that gets an expiry at `unix_ms`, and has no windows. It counts as graced.
    #[inline]
    pub fn windows(&self, unix_ms: i64) -> Option<Refresh> {
        let grace = self.terms.grace.unwrap_or(0) as i64;
        if grace > 0 {
            self.counts.graced.fetch_add(1, Relaxed);
        } else if !self.options.early {
            return None;
        }
        let written_at = if self.options.early { unix_ms } else { 0 };
        let load_ms = if self.options.is_renewed { u32::MAX } else { self.counts.mean_load_ms() as u32 };
        let delta = self.terms.protect.map_or(0, |_| load_ms);
        Some(Refresh { written_at, grace, delta, ..Refresh::default() })
    }
}
