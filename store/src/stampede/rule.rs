//! Rules: protection for every key that matches a pattern.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Reader;
use crate::entry::Refresh;
use crate::glob::Glob;
use crate::locked_key::LockedKey;

/// What a rule does. Durations are in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RuleTerms {
    /// The grace of strings that are written with an expiry and none of their own.
    pub grace: Option<u64>,
    /// The most leases that may be open among the rule's keys.
    pub budget: Option<u64>,
    /// The length of the lease that a plain `GET` takes on a miss.
    pub protect: Option<u64>,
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
}

impl RuleCounts {
    /// Each count with its name in `XRULE LIST`.
    pub fn named(&self) -> [(&'static str, &AtomicU64); 6] {
        [
            ("graced", &self.graced),
            ("leases", &self.leases),
            ("over-budget", &self.over_budget),
            ("protected-loads", &self.protected_loads),
            ("protected-stale", &self.protected_stale),
            ("protected-waits", &self.protected_waits),
        ]
    }
}

#[derive(Debug)]
pub struct Rule {
    pub pattern: Glob,
    pub terms: RuleTerms,
    /// Shared with the rule that this one replaced.
    pub counts: Arc<RuleCounts>,
}

impl Rule {
    pub fn new(pattern: Glob, terms: RuleTerms) -> Rule {
        Rule { pattern, terms, counts: Arc::default() }
    }
}

impl LockedKey<'_> {
    /// The refresh data that a rule gives a string written with an expiry.
    #[inline]
    pub(crate) fn windows_by_rule(&self) -> Option<Refresh> {
        let rule = self.local.config.rule_for(self.key)?;
        let grace = rule.terms.grace.filter(|grace| *grace > 0)?;
        rule.counts.graced.fetch_add(1, Relaxed);
        Some(Refresh { grace: grace as i64, ..Refresh::default() })
    }

    /// How a `GET` that finds no fresh value is to read this key, if a rule protects it.
    #[inline]
    pub fn protection(&self) -> Option<Reader> {
        self.local.config.rule_for(self.key)?.terms.protect.map(|ms| Reader::Protected { ms })
    }
}
