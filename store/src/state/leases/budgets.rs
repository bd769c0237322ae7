//! The places of each budget, and the keys that queue for one.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{KeyRef, Rule};

/// A rule with a budget, or `None` for all other leases.
pub(crate) type Budget<'a> = Option<&'a Arc<Rule>>;

/// The address of the rule, which every load state in the pool keeps alive.
pub(crate) fn pool_id(budget: Budget<'_>) -> usize {
    budget.map_or(0, |rule| Arc::as_ptr(rule).addr())
}

/// The leases of one budget.
#[derive(Default)]
struct Pool {
    limit: u64,
    open: u64,
    /// Keys with waiters and no open lease, by their first waiter's turn.
    queue: BTreeMap<u64, KeyRef>,
}

/// By [`pool_id`].
#[derive(Default)]
pub(crate) struct Pools(BTreeMap<usize, Pool>);

impl Pools {
    fn pool(&mut self, budget: Budget<'_>) -> &mut Pool {
        let limit = budget.and_then(|rule| rule.terms.budget).unwrap_or(u64::MAX);
        self.0.entry(pool_id(budget)).or_insert_with(|| Pool { limit, ..Pool::default() })
    }

    fn shrink(&mut self, id: usize, change: impl FnOnce(&mut Pool)) {
        let pool = self.0.get_mut(&id).expect("a pool lasts while it has leases or a queue");
        change(pool);
        if pool.open == 0 && pool.queue.is_empty() {
            self.0.remove(&id);
        }
    }

    /// Whether a caller with this turn may take a place, leaving room for all who have waited longer.
    pub fn has_room(&self, budget: Budget<'_>, turn: u64) -> bool {
        let within = |pool: &Pool| {
            let room = pool.limit.saturating_sub(pool.open) as usize;
            pool.queue.range(..turn).take(room).count() < room
        };
        budget.is_none() || self.0.get(&pool_id(budget)).is_none_or(within)
    }

    pub fn has_queue(&self) -> bool {
        self.0.values().any(|pool| !pool.queue.is_empty())
    }

    /// The key whose first waiter is next to get a free place.
    pub fn next_in_line(&self) -> Option<KeyRef> {
        let firsts = self
            .0
            .values()
            .filter(|pool| pool.open < pool.limit)
            .filter_map(|pool| pool.queue.first_key_value());
        firsts.min_by_key(|(turn, _)| **turn).map(|(_, key)| key.clone())
    }

    pub fn enqueue(&mut self, budget: Budget<'_>, turn: u64, key: KeyRef) {
        self.pool(budget).queue.insert(turn, key);
    }

    pub fn dequeue(&mut self, budget: Budget<'_>, turn: u64) {
        self.shrink(pool_id(budget), |pool| drop(pool.queue.remove(&turn)));
    }

    pub fn take_place(&mut self, budget: Budget<'_>) {
        self.pool(budget).open += 1;
    }

    pub fn free_places(&mut self, id: usize, places: u64) {
        self.shrink(id, |pool| pool.open -= places);
    }

    /// The places that are taken, and the keys that wait for one.
    pub fn usage(&self, rule: &Arc<Rule>) -> (u64, u64) {
        self.0.get(&pool_id(Some(rule))).map_or((0, 0), |pool| (pool.open, pool.queue.len() as u64))
    }
}
