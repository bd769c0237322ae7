//! Whether a shape calls for a rule, and with which words.

use std::fmt;

use herdless_store::key_shape::names::{self, Role};

use crate::evidence::Sign::*;
use crate::shape::Shape;

/// A lease is this many times the slow loads, and no shorter than a second.
const LEASE_MARGIN: u64 = 3;
const SHORTEST_LEASE_MS: u64 = 1000;
/// Fewer duplicates than this, and than one load in a hundred, are not worth a rule.
const NOTABLE_DUPLICATES: u64 = 10;
/// A conditional write this soon after its miss has loaded nothing.
const INSTANT_US: u64 = 500;

/// Why a shape gets no rule.
#[derive(Clone, Debug, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Objection {
    #[error("no load was a duplicate")]
    NoDuplicates,
    #[error("too few loads were duplicates")]
    FewDuplicates,
    #[error("most misses are never filled, so readers would wait in vain")]
    MostlyUnfilled,
    #[error("named or rewritten like sessions")]
    Session,
    #[error("named or used like locks")]
    Lock,
    #[error("named or used like counters")]
    Counter,
    #[error("read by GETEX, a script or a transaction that does more, which no rule protects")]
    Unprotectable,
    #[error("its readers cannot wait for a load")]
    CannotWait,
    #[error("the pattern has no word, and would match other keys")]
    NoWord,
    #[error("the pattern also matches sessions, locks, counters or unfilled keys")]
    Overlaps,
    /// The server's to say: only it knows its rules.
    #[error("a rule covers it already")]
    HasRule,
}

/// A rule. It is displayed as the words for `XRULE SET`, none of which needs quotes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suggestion {
    pub pattern: String,
    pub protect_ms: u64,
    pub wait_ms: u64,
    pub fence: bool,
    pub recheck: bool,
    pub mget: bool,
    /// The server's to set, if the keys' rule has this word now.
    pub compress: bool,
    /// The server's to set, if an older rule would shadow this one.
    pub first: bool,
}

impl fmt::Display for Suggestion {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} PROTECT {} WAIT {}", self.pattern, self.protect_ms, self.wait_ms)?;
        let words = [
            (self.fence, "FENCE"),
            (self.recheck, "RECHECK"),
            (self.mget, "MGET"),
            (self.compress, "COMPRESS"),
            (self.first, "FIRST"),
        ];
        words.iter().filter(|(wanted, _)| *wanted).try_for_each(|(_, word)| write!(out, " {word}"))
    }
}

/// How a rule that matched these keys would harm them.
pub(crate) fn harm(shape: &Shape) -> Option<Objection> {
    let (total, loads, fills) =
        (&shape.evidence.total, shape.evidence.total[Load], shape.evidence.total.fills());
    let is_mostly_unfilled = (total[Unfilled] * 2 > total[Miss]).then_some(Objection::MostlyUnfilled);
    if names::is_written_along(&shape.pattern) {
        return is_mostly_unfilled;
    }
    let claims_at_once =
        total[ConditionalLoad] * 2 > loads && shape.evidence.times.percentile_us(50) < INSTANT_US;
    let named = names::named_role(&shape.pattern).map(|role| match role {
        Role::Session => Objection::Session,
        Role::Lock => Objection::Lock,
        Role::Counter => Objection::Counter,
    });
    named
        .or((total[Counter] * 4 > fills).then_some(Objection::Counter))
        .or((total[Claim] * 4 > loads
            || total[Release].max(total[GuardedRelease]) * 2 > fills
            || claims_at_once)
            .then_some(Objection::Lock))
        .or(is_mostly_unfilled)
        .or((total[Update] * 4 > loads + total[Served]).then_some(Objection::Session))
}

/// The rule for a shape, whatever other shapes its pattern may match.
pub(crate) fn judge(shape: &Shape, longest_lease_ms: u64) -> Result<Suggestion, Objection> {
    let total = &shape.evidence.total;
    let (loads, duplicates, savable) =
        (total[Load], total[Duplicate], total[GetDuplicate] + total[MgetDuplicate]);
    match harm(shape) {
        Some(objection) => return Err(objection),
        None if duplicates == 0 => return Err(Objection::NoDuplicates),
        None if total[PipelinedDuplicate] > savable => return Err(Objection::CannotWait),
        None if savable == 0 => return Err(Objection::Unprotectable),
        None if savable < NOTABLE_DUPLICATES && savable * 100 < loads => {
            return Err(Objection::FewDuplicates);
        }
        None if !names::has_a_word(&shape.pattern) => return Err(Objection::NoWord),
        None => {}
    }
    let slow_ms = shape.evidence.times.percentile_us(99).div_ceil(1000);
    let protect_ms = (LEASE_MARGIN * slow_ms).max(1).next_multiple_of(SHORTEST_LEASE_MS);
    Ok(Suggestion {
        pattern: shape.pattern.to_string(),
        protect_ms: protect_ms.min(longest_lease_ms),
        // Time for a holder that dies, and for the load after it.
        wait_ms: (2 * protect_ms).min(longest_lease_ms),
        // It could drop a value that is written through after its delete.
        fence: total[RacedDelete] > 2 * total[Update],
        recheck: total.rereads() * 2 >= loads,
        mget: total[MgetDuplicate] > 0,
        compress: false,
        first: false,
    })
}
