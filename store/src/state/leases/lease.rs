//! A key's open lease.

use std::num::NonZeroU64;

use super::{Timer, Token};
use crate::state::ClientId;

/// The right to fill a key.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub token: Token,
    pub granted_us: u64,
    /// Once the token is void: the first turn that is too late to be given its value.
    pub void_from: Option<NonZeroU64>,
}

impl Grant {
    pub fn is_void(&self) -> bool {
        self.void_from.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    /// Whoever has the token.
    Token,
    /// The same, until this connection closes.
    Bound(ClientId),
    /// This connection's plain read got nil, and knows no token.
    Tokenless(ClientId),
}

pub(crate) struct Lease {
    pub grant: Grant,
    pub length_ms: u64,
    pub holder: Holder,
    pub timer: Timer,
    /// Where the timer is kept.
    pub lane: u8,
    pub written_since: bool,
    pub deleted_since: bool,
    /// The holder's connection has invalidated the key, so it may be in other hands by now.
    pub is_shared: bool,
    /// The key had a value when this was granted, or had lately had one.
    pub was_cached: bool,
    /// The low bits of the connection that last invalidated the key.
    pub deleter: u32,
    /// Readers who have got the old value meanwhile.
    pub spared: u32,
    /// Below 100 for an early refresh.
    pub percent_lived: u8,
}

impl Lease {
    pub fn is_tokenless(&self) -> bool {
        matches!(self.holder, Holder::Tokenless(_))
    }
}
