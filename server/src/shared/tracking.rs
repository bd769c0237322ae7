//! What a connection has asked for with `CLIENT TRACKING`.

use std::collections::BTreeSet;

use herdless_store::ClientId;

/// Which reads of a connection are tracked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TrackingMode {
    #[default]
    Off,
    All,
    /// Only after `CLIENT CACHING YES`.
    OptIn,
    /// Except after `CLIENT CACHING NO`.
    OptOut,
    /// None: every key under its prefixes is reported.
    Broadcast,
}

/// A connection's `CLIENT TRACKING` options.
#[derive(Clone, Debug)]
pub struct Tracking {
    pub mode: TrackingMode,
    pub redirect: Option<ClientId>,
    pub redirect_broken: bool,
    /// Leave out the client's own changes.
    pub no_loop: bool,
    pub prefixes: BTreeSet<Box<[u8]>>,
}

/// -1 with tracking off, and 0 without a redirection.
pub fn redirect_number(tracking: Option<&Tracking>) -> i64 {
    tracking.map_or(-1, |tracking| tracking.redirect.unwrap_or(0) as i64)
}
