//! Tokens, and the caps on open leases: all that every grant shares. It is one cache line, and has no lock.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use super::Token;
use crate::state::{Bookkeeping, Config};

#[derive(Default)]
pub(crate) struct TokenIssuer {
    last_token: AtomicU64,
    ignores_clock: AtomicBool,
    open: AtomicU64,
    bytes: AtomicU64,
}

impl TokenIssuer {
    /// The lease that fills the share may overshoot it, so that no key is too long to be loaded.
    pub(crate) fn is_under_caps(&self, config: &Config) -> bool {
        self.open() < config.max_leases && self.bytes() < config.share_of(Bookkeeping::Leases)
    }

    /// Counts a lease of `bytes` if the caps allow, and gives its token.
    pub(crate) fn issue(&self, bytes: u64, config: &Config, unix_us: i64) -> Option<Token> {
        if self.bytes() >= config.share_of(Bookkeeping::Leases) {
            return None;
        }
        self.open.fetch_update(SeqCst, SeqCst, |open| (open < config.max_leases).then_some(open + 1)).ok()?;
        self.bytes.fetch_add(bytes, SeqCst);
        // Following the wall clock keeps tokens rising across restarts.
        let least = if self.ignores_clock.load(SeqCst) { 0 } else { unix_us.max(0) as u64 };
        let after = |last: Token| (last + 1).max(least);
        self.last_token.fetch_update(SeqCst, SeqCst, |last| Some(after(last))).ok().map(after)
    }

    pub(crate) fn release(&self, leases: u64, bytes: u64) {
        self.open.fetch_sub(leases, SeqCst);
        self.bytes.fetch_sub(bytes, SeqCst);
    }

    pub fn open(&self) -> u64 {
        self.open.load(SeqCst)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(SeqCst)
    }

    pub fn last_token(&self) -> Token {
        self.last_token.load(SeqCst)
    }

    pub fn count_tokens_from(&self, last: Token) {
        self.ignores_clock.store(true, SeqCst);
        self.skip_through(last);
    }

    pub fn skip_through(&self, last: Token) {
        self.last_token.fetch_max(last, SeqCst);
    }
}
