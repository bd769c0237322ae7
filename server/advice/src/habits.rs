//! Whether a shape's keys are cached values, and how their loaders go about it.

use herdless_store::key_shape::names::{self, Role};
use serde::{Deserialize, Serialize};

use crate::Obstacle;
use crate::evidence::{Evidence, Sign, Tally};
use crate::shape::Shape;

/// How many ordinary loads are enough. Those of a wide shape's siblings have gone before.
const ENOUGH_FILLS: u64 = 16;
const ENOUGH_WIDE_FILLS: u64 = 4;
/// How many duplicates make a herd, and how many outweigh a name such as `session`.
const HERD: u64 = 3;
const CLEAR_HERD: u64 = 8;
/// A shape that is protected is not given up for fewer signs than this.
const STRAY_SIGNS: u64 = 4;
const ENOUGH_TIMES: u64 = 8;
/// A lock is taken right after the look at it.
const INSTANT_MS: u64 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Habits {
    pub load_ms: u64,
    /// That time is of loads outside herds.
    pub is_timed_alone: bool,
    pub rechecks: bool,
    pub uses_mget: bool,
    /// Those who miss it also write it.
    pub is_written_by_readers: bool,
    /// Its readers delete a value that has expired, as Rails does.
    pub refuses_stale: bool,
}

impl Habits {
    /// These habits in the light of the evidence. Each gives way only to a clear change, so that rules seldom do.
    pub fn revised(self, evidence: &Evidence) -> Habits {
        let (recent, loads) = (&evidence.recent, evidence.recent[Sign::Load]);
        let is_timed_alone = evidence.lone_times.count() >= ENOUGH_TIMES;
        let load_ms = if is_timed_alone { &evidence.lone_times } else { &evidence.times }.median_ms();
        let is_retimed = match (self.is_timed_alone, is_timed_alone) {
            (false, true) => true,
            (true, false) => false,
            _ => load_ms.abs_diff(self.load_ms) > self.load_ms / 4 + INSTANT_MS || self.load_ms == 0,
        };
        Habits {
            load_ms: if is_retimed { load_ms } else { self.load_ms },
            is_timed_alone: self.is_timed_alone || is_timed_alone,
            rechecks: recent.rereads() * if self.rechecks { 4 } else { 2 } >= loads.max(1),
            refuses_stale: self.refuses_stale,
            uses_mget: self.uses_mget || recent[Sign::MgetLoad] > 0,
            // Waiters are not watched, so under protection a pool's writers can look like strangers.
            is_written_by_readers: self.is_written_by_readers || recent[Sign::ReadersLoad] * 8 > loads,
        }
    }
}

/// What the keys are by their behaviour, if not cached values. It takes more to say so of a shape that `is_protected`.
pub fn other_use(shape: &Shape, is_protected: bool) -> Option<Obstacle> {
    let (recent, is_along) = (&shape.evidence.recent, names::is_written_along(&shape.pattern));
    let uses = recent[Sign::Load] + recent[Sign::Served];
    let outweighs = |count: u64| if is_protected { count > uses.max(STRAY_SIGNS) } else { count * 4 > uses };
    let is_taken_and_released = recent[Sign::Release] * 2 > recent.fills().max(STRAY_SIGNS)
        && recent[Sign::ConditionalLoad] * 2 > recent[Sign::Load]
        && shape.evidence.times.median_ms() < INSTANT_MS;
    let is_lock = outweighs(recent[Sign::Claim])
        || is_taken_and_released
        || recent[Sign::GuardedRelease] * 3 > recent.fills();
    if outweighs(recent[Sign::Counter] * 2) {
        Some(Obstacle::Counter)
    } else if is_lock {
        // Sessions are made with `SET NX` too.
        Some(if names::named_role(&shape.pattern) == Some(Role::Session) {
            Obstacle::Session
        } else {
            Obstacle::Lock
        })
    } else {
        (outweighs(recent[Sign::Update]) && !is_along).then_some(Obstacle::Session)
    }
}

/// Whether a shape that is not protected has shown itself for a cache.
pub fn check_cache(shape: &Shape) -> Result<(), Obstacle> {
    other_use(shape, false).map_or(Ok(()), Err)?;
    let (recent, role) = (&shape.evidence.recent, names::named_role(&shape.pattern));
    let enough_fills = match shape.is_wide {
        _ if names::is_version(&shape.pattern) => 1,
        true => ENOUGH_WIDE_FILLS,
        false => ENOUGH_FILLS,
    };
    let has_filled = role.is_none() && recent.fills() >= enough_fills && is_filled(recent, 3, 4);
    let has_herd = recent[Sign::Duplicate] >= role.map_or(HERD, |_| CLEAR_HERD) && is_filled(recent, 2, 3);
    // Random traffic answers its misses too, sooner or later, but not without writes that answer none.
    let blind_writes = recent[Sign::Update] + recent[Sign::PossibleUpdate];
    let is_orderly = blind_writes * 4 <= recent[Sign::Load] || names::is_written_along(&shape.pattern);
    match role {
        _ if (has_filled || has_herd) && is_orderly => Ok(()),
        Some(Role::Session) => Err(Obstacle::Session),
        Some(Role::Lock) => Err(Obstacle::Lock),
        Some(Role::Counter) => Err(Obstacle::Counter),
        None => Err(Obstacle::FewLoads),
    }
}

/// Whether so many parts of the misses have been a load's.
fn is_filled(tally: &Tally, parts: u64, whole: u64) -> bool {
    (tally[Sign::Load] + tally.rereads()) * whole >= tally[Sign::Miss] * parts
}
