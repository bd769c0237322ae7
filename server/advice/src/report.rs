//! The shapes, each with its figures and its verdict.

use std::cmp::Reverse;

use foldhash::HashMap;
use herdless_store::Glob;
use herdless_store::key_shape::names;

use crate::evidence::Sign;
use crate::habits::check_cache;
use crate::lessons::Lessons;
use crate::shape::{Ending, Shape};
use crate::verdict::{harm, judge};
use crate::{AutoProtect, Objection, Obstacle, Suggestion};

/// One shape of keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    pub pattern: String,
    /// One of its keys, or the start of a long one.
    pub example: Vec<u8>,
    pub misses: u64,
    pub loads: u64,
    pub unfilled: u64,
    pub duplicate_loads: u64,
    pub peak_loads: u64,
    /// The median, rounded up.
    pub load_ms: u64,
    pub raced_deletes: u64,
    pub loads_saved: u64,
    /// The most readers who needed a load at once, whether they made it or were saved it.
    pub peak_herd: u64,
    /// Its readers use `XGET` or `LEASE`, which need no rule.
    pub is_leased: bool,
    pub rule: Result<Suggestion, Objection>,
    /// Whether `auto-protect` ends its herds: all of them, or with an obstacle those at an expiry.
    pub is_protected: bool,
    pub obstacle: Option<Obstacle>,
    /// The value of `auto-protect` that gets round the obstacle.
    pub remedy: Option<AutoProtect>,
}

/// A copy of a watcher's evidence, which can be weighed without holding the watcher up.
pub struct Report {
    pub(crate) shapes: Vec<Shape>,
    pub(crate) lessons: Lessons,
}

impl Report {
    /// The `count` shapes with the most duplicate loads. No rule's time exceeds `longest_lease_ms`.
    pub fn advice(self, count: usize, longest_lease_ms: u64) -> Vec<Advice> {
        let (mut shapes, lessons) = (merge_siblings(self.shapes), self.lessons);
        let rank = |Shape { evidence, .. }: &Shape| {
            Reverse((evidence.total[Sign::Duplicate], evidence.total.all_misses()))
        };
        shapes.sort_by(|a, b| (rank(a), &a.pattern).cmp(&(rank(b), &b.pattern)));
        let spared: Vec<&[u8]> =
            shapes.iter().filter(|shape| harm(shape).is_some()).map(|shape| &*shape.example).collect();
        let advise = |shape: &Shape| {
            let (total, load_ms) = (&shape.evidence.total, shape.evidence.times.median_ms());
            let recent = &shape.evidence.recent;
            let is_leased = recent.leases() > recent[Sign::Miss] && recent[Sign::Duplicate] == 0;
            let (is_protected, obstacle) = if is_leased { (true, None) } else { standing(shape, &lessons) };
            let peak_loads = shape.evidence.peak.most.max(total[Sign::LeasedLoad].min(1));
            let rule = judge(shape, longest_lease_ms).and_then(|rule| match obstacle {
                Some(obstacle) if obstacle.rules_out_waiting() => Err(Objection::CannotWait),
                _ => steer_clear(rule, shape.ending, &spared),
            });
            let slow_ms = shape.evidence.times.percentile_us(90).div_ceil(1000);
            Advice {
                pattern: shape.pattern.to_string(),
                example: shape.example.to_vec(),
                misses: total.all_misses(),
                loads: total[Sign::Load] + total[Sign::LeasedLoad],
                unfilled: total[Sign::Unfilled] + total.leases() - total[Sign::LeasedLoad],
                duplicate_loads: total[Sign::Duplicate],
                peak_loads,
                loads_saved: shape.evidence.saved,
                peak_herd: peak_loads.max(shape.evidence.most_saved + peak_loads.min(1)),
                is_leased,
                load_ms,
                raced_deletes: total[Sign::RacedDelete],
                rule,
                is_protected,
                obstacle,
                remedy: obstacle.and_then(|obstacle| obstacle.remedy(lessons.setting, slow_ms)),
            }
        };
        let is_listed = |shape: &&Shape| {
            shape.evidence.total.all_misses() > 0 || lessons.covering(&shape.pattern).is_some()
        };
        shapes.iter().filter(is_listed).take(count).map(advise).collect()
    }
}

/// Whether a shape is protected, and what lets its herds through.
fn standing(shape: &Shape, lessons: &Lessons) -> (bool, Option<Obstacle>) {
    let (recent, lesson) = (&shape.evidence.recent, lessons.covering(&shape.pattern));
    let wait_ms = lessons.setting.unwrap_or_default().wait_ms;
    let could_wait = recent[Sign::GetDuplicate] + recent[Sign::MgetDuplicate] + recent[Sign::Served];
    let others = recent[Sign::Duplicate].saturating_sub(could_wait + recent[Sign::PipelinedDuplicate]);
    let is_untried = lesson.is_none_or(|lesson| !lesson.patience.has_served());
    let foreseen = match () {
        () if recent[Sign::PipelinedDuplicate] > could_wait => Some(Obstacle::SharedSocket),
        () if others > could_wait => Some(Obstacle::Unprotectable),
        () => (is_untried && shape.evidence.times.median_ms() > wait_ms).then_some(Obstacle::SlowLoads),
    };
    let (Some(setting), Some(lesson)) = (lessons.setting, lesson) else {
        let unlearned = if lessons.setting.is_some() { Obstacle::FewLoads } else { Obstacle::TurnedOff };
        let other_use = check_cache(shape).err().filter(|obstacle| *obstacle != Obstacle::FewLoads);
        return (false, other_use.or(foreseen).or(Some(unlearned)));
    };
    let obstacle = lesson.other_use.or(foreseen.filter(|foreseen| *foreseen != Obstacle::SlowLoads));
    let obstacle = obstacle.or(lesson.bar_to_waiting(wait_ms)).or(lesson.patience.obstacle).or(foreseen);
    let refreshes =
        setting.has_windows() && lesson.other_use.is_none() && obstacle != Some(Obstacle::Unprotectable);
    (obstacle.is_none() || refreshes, obstacle)
}

/// Adds each shape that was made before its siblings were known for such to the shape of them all.
fn merge_siblings(mut shapes: Vec<Shape>) -> Vec<Shape> {
    let indexes: HashMap<Box<str>, usize> =
        shapes.iter().map(|shape| shape.pattern.clone()).zip(0..).collect();
    let wider = |index: usize, shapes: &[Shape]| {
        names::wider(&shapes[index].pattern).find_map(|wider| indexes.get(&*wider).copied())
    };
    let mut merged = vec![false; shapes.len()];
    for (index, is_merged) in merged.iter_mut().enumerate() {
        let widest = std::iter::successors(Some(index), |index| wider(*index, &shapes)).last();
        if let Ok([shape, widest]) = shapes.get_disjoint_mut([index, widest.unwrap_or(index)]) {
            widest.evidence.absorb(&shape.evidence);
            widest.ending = widest.ending.max(shape.ending);
            *is_merged = true;
        }
    }
    let mut merged = merged.into_iter();
    shapes.retain(|_| merged.next() == Some(false));
    shapes
}

/// `page:*` also matches `page:1:lock`, which `page:*[0-9]` does not.
fn steer_clear(mut rule: Suggestion, ending: Ending, spared: &[&[u8]]) -> Result<Suggestion, Objection> {
    let is_clear = |pattern: &str| {
        Glob::new(pattern.as_bytes()).is_ok_and(|glob| !spared.iter().any(|key| glob.matches(key)))
    };
    if names::is_written_along(&rule.pattern) || is_clear(&rule.pattern) {
        return Ok(rule);
    }
    match ending {
        Ending::Digit if rule.pattern.ends_with('*') => rule.pattern.push_str("[0-9]"),
        Ending::HexDigit if rule.pattern.ends_with('*') => rule.pattern.push_str("[0-9a-f]"),
        _ => return Err(Objection::Overlaps),
    }
    if is_clear(&rule.pattern) { Ok(rule) } else { Err(Objection::Overlaps) }
}
