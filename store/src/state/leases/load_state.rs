//! All that protection knows about a key apart from its entry.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::num::NonZeroU64;
use std::sync::Arc;

use super::{
    Blank, Budget, Grant, KeyRef, LazyBox, Lease, LeaseRegistry, Rule, Setbacks, Timer, Token, WaitQueue,
};
use crate::base::Now;
use crate::state::Overtaken;

/// One shard's load states.
#[derive(Default)]
pub(crate) struct LoadStates {
    pub by_key: BTreeMap<Arc<[u8]>, Box<LoadState>>,
    /// The keys with waiters, which are all that a flush has to visit.
    pub(crate) awaited: BTreeSet<Arc<[u8]>>,
}

/// What the ranking has not heard of yet.
#[derive(Clone, Copy, Default)]
pub(crate) struct PendingContention {
    pub leases: u32,
    pub contended: u32,
    pub saved: u32,
}

/// It is dropped when there is nothing to know. A hung origin leaves one for every key that is read, so it is small.
pub(crate) struct LoadState {
    pub(crate) key: Arc<[u8]>,
    pub(crate) rule: Option<Arc<Rule>>,
    pub(crate) lease: Option<Lease>,
    /// Tokens whose lease lapsed or was flushed, and that have not filled yet. The oldest is first.
    pub(crate) late: VecDeque<(Grant, Timer)>,
    pub(crate) setbacks: LazyBox<Setbacks>,
    pub(crate) queue: LazyBox<WaitQueue>,
    /// The last measured load time in milliseconds, or 0.
    pub(crate) delta: u32,
    pub(crate) pending_contention: PendingContention,
}

impl LoadState {
    pub(crate) fn is_idle(&self) -> bool {
        self.lease.is_none() && self.late.is_empty() && self.setbacks.is_blank() && self.queue.is_blank()
    }

    /// Whether `SCAN` lists the key even without an entry.
    pub fn is_listed(&self, now: Now) -> bool {
        let can_fill = self.late.back().is_some_and(|(grant, _)| !grant.is_void());
        // Under a learned rule, plain clients must see the keys that they would see in Redis.
        let is_learned = self.rule.as_ref().is_some_and(|rule| rule.options.is_learned);
        let is_loading = self.lease.as_ref().is_some_and(|lease| !(is_learned && lease.is_tokenless()));
        is_loading || can_fill || self.setbacks.bypass_left_us(now) > 0
    }

    pub(crate) fn budget(&self) -> Budget<'_> {
        self.rule.as_ref().filter(|rule| rule.terms.budget.is_some())
    }

    /// Voids all tokens.
    pub(crate) fn void(&mut self) {
        let next_turn = NonZeroU64::MIN.saturating_add(self.queue.last_turn());
        // Whatever voided a token voided all older ones.
        let late = self.late.iter_mut().rev().map(|(grant, _)| grant).take_while(|grant| !grant.is_void());
        for grant in self.lease.iter_mut().map(|lease| &mut lease.grant).chain(late) {
            grant.void_from.get_or_insert(next_turn);
        }
    }

    /// Keeps the key in its budget's queue exactly while it has no lease, and waiters who want one.
    pub(crate) fn requeue(&mut self, db: usize, registry: &mut LeaseRegistry) {
        self.dequeue(registry);
        if let Some(turn) = self.turn_to_queue() {
            self.queue.queued = Some(turn);
            registry.pools.enqueue(self.budget(), turn, KeyRef { db, key: self.key.clone() });
        }
    }

    pub(crate) fn dequeue(&mut self, registry: &mut LeaseRegistry) {
        if let Some(turn) = self.queue.queued {
            self.queue.queued = None;
            registry.pools.dequeue(self.budget(), turn);
        }
    }

    pub(crate) fn turn_to_queue(&self) -> Option<u64> {
        self.lease.is_none().then(|| self.queue.candidates().next().map(|(turn, _)| turn))?
    }

    pub(crate) fn has_fence(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule.options.fence)
    }

    /// The open lease, if it is a plain read's whose write is to be dropped.
    pub(crate) fn fenced_lease(&self) -> Option<&Lease> {
        self.lease.as_ref().filter(|lease| lease.is_tokenless() && lease.grant.is_void() && self.has_fence())
    }

    pub(crate) fn has_lease(&self) -> bool {
        self.lease.is_some()
    }

    /// The oldest token that could still come back with a fill.
    pub(crate) fn oldest_token(&self) -> Option<Token> {
        let grant =
            self.late.front().map(|(grant, _)| grant).or(self.lease.as_ref().map(|lease| &lease.grant));
        grant.map(|grant| grant.token)
    }

    /// The grant as it would be, had the invalidation voided it there and then.
    pub(crate) fn void_since(&self, grant: Grant, overtaken: Overtaken) -> Grant {
        // Whatever has been forgotten, those who waited before the load began are owed it.
        let after_earlier_waiters = || {
            let earlier =
                self.queue.waiters.iter().take_while(|(_, waiter)| waiter.since_us < grant.granted_us);
            NonZeroU64::MIN.saturating_add(earlier.last().map_or(0, |(turn, _)| *turn))
        };
        let next_turn = overtaken.next_turn.unwrap_or_else(after_earlier_waiters);
        Grant { void_from: Some(grant.void_from.map_or(next_turn, |turn| turn.min(next_turn))), ..grant }
    }
}
