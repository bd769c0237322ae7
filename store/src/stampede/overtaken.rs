//! A load that the invalidation of one of its tags has overtaken. That shows only when its fill brings them.

use std::num::NonZeroU64;

use super::lease::Grant;
use super::{LoadState, Token};
use crate::tags::Overtaken;

impl LoadState {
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
    pub(super) fn void_since(&self, grant: Grant, overtaken: Overtaken) -> Grant {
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
