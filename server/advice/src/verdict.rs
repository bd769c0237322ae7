//! Whether a shape calls for a rule, and with which words.

use std::fmt;

use crate::evidence::Evidence;
use crate::shape::{Shape, names};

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
    #[error("read by GETEX, in a transaction or in a script, which no rule protects")]
    Unprotectable,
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
    let Evidence { misses, loads, unfilled, duplicates, conditional_loads, .. } = shape.evidence;
    let Evidence { updates, claims, releases, counters, ref times, .. } = shape.evidence;
    let fills = loads - duplicates;
    let is_mostly_unfilled = (unfilled * 2 > misses).then_some(Objection::MostlyUnfilled);
    if names::with_companions(&shape.pattern).is_some() {
        return is_mostly_unfilled;
    }
    let claims_at_once = conditional_loads * 2 > loads && times.percentile_us(50) < INSTANT_US;
    names::named_role(&shape.pattern)
        .or((counters * 4 > fills).then_some(Objection::Counter))
        .or((claims * 4 > loads || releases * 2 > fills || claims_at_once).then_some(Objection::Lock))
        .or(is_mostly_unfilled)
        .or((updates * 4 > loads).then_some(Objection::Session))
}

/// The rule for a shape, whatever other shapes its pattern may match.
pub(crate) fn judge(shape: &Shape, longest_lease_ms: u64) -> Result<Suggestion, Objection> {
    let Evidence { loads, duplicates, get_duplicates, mget_duplicates, rereads, .. } = shape.evidence;
    let savable = get_duplicates + mget_duplicates;
    match harm(shape) {
        Some(objection) => return Err(objection),
        None if duplicates == 0 => return Err(Objection::NoDuplicates),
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
        pattern: names::with_companions(&shape.pattern).unwrap_or_else(|| shape.pattern.to_string()),
        protect_ms: protect_ms.min(longest_lease_ms),
        // Time for a holder that dies, and for the load after it.
        wait_ms: (2 * protect_ms).min(longest_lease_ms),
        // It could drop a value that is written through after its delete.
        fence: shape.evidence.raced_deletes > 2 * shape.evidence.updates,
        recheck: rereads * 2 >= loads,
        mget: mget_duplicates > 0,
        compress: false,
        first: false,
    })
}
