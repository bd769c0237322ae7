//! Stampede protection: who loads a key, who waits, and what they are told.
//!
//! A key with a lease, waiters or recent trouble has a [`LoadState`] in its shard, so one lock makes a read and
//! its grant atomic. What spans shards (tokens, caps, budgets, timers) is in the [`SharedRegistry`].

mod budgets;
mod contention;
mod departures;
mod issuer;
mod lanes;
mod lazy_box;
mod learned;
mod lease;
mod load_state;
mod records;
mod registry;
mod rule;
mod rules;
mod timers;
mod wait_queue;

pub(crate) use budgets::*;
pub use contention::*;
pub(crate) use departures::Departures;
pub(crate) use issuer::TokenIssuer;
pub(crate) use lanes::*;
pub(crate) use lazy_box::*;
pub use learned::LearnedRules;
pub(crate) use lease::*;
pub(crate) use load_state::*;
pub(crate) use records::*;
pub(crate) use registry::*;
pub use rule::*;
pub use rules::Rules;
pub(crate) use timers::*;
pub(crate) use wait_queue::*;

use std::sync::Arc;

use crate::entry::WrongType;
use crate::state::ClientId;

/// Names a lease. It is larger than every earlier one.
pub type Token = u64;

/// A key in any database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyRef {
    pub db: usize,
    pub key: Arc<[u8]>,
}

/// What the caller is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    Use,
    Refresh(Token),
    Wait,
    Failed,
    Bypass,
}

/// What the caller gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Fresh,
    Stale,
    Miss,
}

/// The reply to a read, but for the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub hint: Hint,
    pub state: State,
    pub ms: i64,
}

/// The reply to a waiter, with the value unless that is nil.
pub type Answer = Result<(Verdict, Option<Arc<Vec<u8>>>), WrongType>;

/// The lease that a reader asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseTerms {
    pub length_ms: u64,
    /// The client with whose connection the lease lapses.
    pub bound_to: Option<ClientId>,
}

/// The ways to read a key under protection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reader {
    /// `XGET`: takes stale values, and may refresh early.
    Eager(LeaseTerms, EarlyRefresh),
    /// `LEASE`: takes stale values only if it says so.
    Strict { terms: LeaseTerms, stale: bool },
    /// A plain read under a `PROTECT` rule: its lease has no token.
    Protected,
}

impl Reader {
    pub(crate) fn takes_stale(self, rule: Option<&Rule>) -> bool {
        match self {
            Reader::Eager(..) => true,
            Reader::Strict { stale, .. } => stale,
            // A value may have a grace of its own, which nobody has asked for on behalf of plain clients.
            Reader::Protected => {
                rule.is_none_or(|rule| !rule.options.is_learned || rule.terms.grace > Some(0))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Likelier as the expiry comes within a few load times.
    XFetch,
    /// Likelier with age.
    Linear,
    /// Likelier with the number of reads.
    Rate,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EarlyRefresh {
    pub policy: Policy,
    /// Scales the load time under [`Policy::XFetch`].
    pub beta: f64,
    /// The share of the lifetime before which nobody is picked.
    pub after: f64,
}

impl EarlyRefresh {
    /// A rule's `EARLY`. Some plain readers can neither wait nor use a stale value, so the draw allows for an
    /// origin that has become ten times as slow.
    pub(crate) const PLAIN: EarlyRefresh = EarlyRefresh { policy: Policy::XFetch, beta: 10.0, after: 0.9 };
}

impl Default for EarlyRefresh {
    fn default() -> EarlyRefresh {
        EarlyRefresh { policy: Policy::XFetch, beta: 1.0, after: 0.5 }
    }
}
