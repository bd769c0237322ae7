//! A call's options, and the commands that they spell.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use redis::{Cmd, cmd};

use crate::lease::{Data, NOT_FOUND};
use crate::{BoxError, Error};

/// Who refreshes a value before its expiry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    /// One caller, about a load's time before the expiry. The default, with a `beta` of 1.
    XFetch {
        /// Above 1, it refreshes earlier.
        beta: f64,
    },
    /// The older the value, the likelier a read refreshes it.
    Linear,
    /// The more often the value was read, the likelier a read refreshes it.
    Rate,
    /// Nobody.
    None,
}

/// How one call caches and waits.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Options {
    ttl: Duration,
    not_found_ttl: Duration,
    grace: Option<Duration>,
    if_error: Option<Duration>,
    jitter: Option<f64>,
    lease: Option<Duration>,
    policy: Option<Policy>,
    after: Option<f64>,
    answers: fn(&BoxError) -> bool,
    pub(crate) timeout: Duration,
    pub(crate) renew_for: Duration,
    pub(crate) strict: bool,
}

impl Options {
    /// Values are fresh for `ttl`.
    pub const fn ttl(ttl: Duration) -> Self {
        Options {
            ttl,
            not_found_ttl: ttl,
            grace: None,
            if_error: None,
            jitter: None,
            lease: None,
            policy: None,
            after: None,
            answers: |_| false,
            timeout: Duration::from_secs(30),
            renew_for: Duration::from_secs(300),
            strict: false,
        }
    }

    /// How long past its expiry a value is served while it reloads. Default: its rule's, or 0.
    pub const fn grace(self, grace: Duration) -> Self {
        Options { grace: Some(grace), ..self }
    }

    /// How long past its expiry a value is served while loads fail. Default 0.
    pub const fn if_error(self, window: Duration) -> Self {
        Options { if_error: Some(window), ..self }
    }

    /// How long a loader's `None` is cached. Default: the TTL.
    pub const fn not_found_ttl(self, not_found_ttl: Duration) -> Self {
        Options { not_found_ttl, ..self }
    }

    /// Shortens each lifetime by a random fraction up to this. Default 0.
    pub const fn jitter(self, fraction: f64) -> Self {
        Options { jitter: Some(fraction), ..self }
    }

    /// The longest wait for other callers' loads. Default 30 s.
    pub const fn timeout(self, timeout: Duration) -> Self {
        Options { timeout, ..self }
    }

    /// How soon a dead loader is replaced. Default: the server's `lease-time`.
    pub const fn lease(self, length: Duration) -> Self {
        Options { lease: Some(length), ..self }
    }

    /// How long a running load keeps its lease, so that a hung one is replaced. Default 300 s.
    pub const fn renew_for(self, renew_for: Duration) -> Self {
        Options { renew_for, ..self }
    }

    /// Who refreshes before the expiry.
    pub const fn policy(self, policy: Policy) -> Self {
        Options { policy: Some(policy), ..self }
    }

    /// The fraction of the lifetime before which nobody refreshes. Default 0.5.
    pub const fn after(self, fraction: f64) -> Self {
        Options { after: Some(fraction), ..self }
    }

    /// Picks out the loader's errors that are answers: each caller gets its own, and nothing backs off.
    ///
    /// For example, `|error| error.is::<Forbidden>()`.
    pub const fn answers(self, answers: fn(&BoxError) -> bool) -> Self {
        Options { answers, ..self }
    }

    pub(crate) fn is_answer(&self, error: &Error) -> bool {
        matches!(error, Error::Loader(error) if (self.answers)(error))
    }

    /// Checked before anything is sent, so that no load is wasted on a fill that the server would refuse.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let stores = [Some(self.ttl), Some(self.not_found_ttl), self.grace, self.if_error];
        let serves_stale =
            self.grace.or(self.if_error).is_some() || self.policy.is_some() || self.after.is_some();
        let bad_beta =
            matches!(self.policy, Some(Policy::XFetch { beta }) if !beta.is_finite() || beta <= 0.0);
        let faults = [
            (self.ttl.is_zero(), "ttl must be above 0"),
            (self.not_found_ttl.is_zero(), "not_found_ttl must be above 0"),
            (self.lease.is_some_and(|length| length.is_zero()), "lease must be above 0"),
            (
                stores.iter().flatten().any(|span| span.as_secs() >= 1_000_000_000_000),
                "ttl, not_found_ttl, grace and if_error must be below 10^12 s",
            ),
            (self.jitter.is_some_and(|n| !(0.0..1.0).contains(&n)), "jitter must be at least 0 and below 1"),
            (self.after.is_some_and(|n| !(0.0..=1.0).contains(&n)), "after must be from 0 to 1"),
            (bad_beta, "beta must be finite and above 0"),
            (self.strict && serves_stale, "grace, if_error, policy and after do not apply to a strict read"),
        ];
        faults.iter().find(|(found, _)| *found).map_or(Ok(()), |(_, fault)| Err(Error::InvalidOption(fault)))
    }

    pub(crate) fn read_command(&self, key: &str) -> Cmd {
        if self.strict {
            return self.lease_command(key);
        }
        let mut command = keyed("XGET", key);
        match self.policy {
            Some(Policy::XFetch { beta }) => command.arg(("POLICY", "xfetch", "BETA", beta)),
            Some(Policy::Linear) => command.arg(("POLICY", "linear")),
            Some(Policy::Rate) => command.arg(("POLICY", "rate")),
            Some(Policy::None) => command.arg(("POLICY", "none")),
            None => &mut command,
        };
        command.arg(self.after.map(|fraction| ("AFTER", fraction))).arg(span("FOR", self.lease));
        command
    }

    /// A read that never refreshes early, and to which `WAIT` may be added.
    pub(crate) fn lease_command(&self, key: &str) -> Cmd {
        let mut command = keyed("LEASE", key);
        command.arg((!self.strict).then_some("STALE")).arg(span("FOR", self.lease));
        command
    }

    pub(crate) fn fill_command(&self, key: &str, token: &str, data: &Data) -> Cmd {
        let mut command = keyed(if data.bytes.is_some() { "XSET" } else { "XSETNIL" }, key);
        command.arg(data.bytes.as_deref()).arg(("TOKEN", token)).arg(span("PX", Some(self.lifetime(data))));
        command.arg(span("GRACE", self.grace)).arg(span("IFERROR", self.if_error));
        command.arg(self.jitter.map(|fraction| ("JITTER", fraction)));
        if !data.tags.is_empty() {
            command.arg(("TAGS", data.tags.len())).arg(&data.tags);
        }
        command
    }

    pub(crate) fn plain_fill_command(&self, key: &str, data: &Data) -> Cmd {
        let random = RandomState::new().hash_one(key) as f64 / u64::MAX as f64;
        let ttl = self.lifetime(data).mul_f64(1.0 - self.jitter.unwrap_or(0.0) * random);
        let mut command = keyed("SET", key);
        command.arg(data.bytes.as_deref().unwrap_or(NOT_FOUND)).arg(span("PX", Some(ttl)));
        command
    }

    fn lifetime(&self, data: &Data) -> Duration {
        if data.bytes.is_some() { self.ttl } else { self.not_found_ttl }
    }
}

pub(crate) fn keyed(name: &str, key: &str) -> Cmd {
    let mut command = cmd(name);
    command.arg(key);
    command
}

/// An option and its milliseconds, rounded up.
pub(crate) fn span(word: &'static str, length: Option<Duration>) -> Option<(&'static str, u64)> {
    length.map(|length| (word, length.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)))
}
