//! The shapes, each with its figures and its verdict.

use std::cmp::Reverse;

use foldhash::HashMap;
use herdless_store::Glob;

use crate::shape::{Ending, Shape, names};
use crate::verdict::{harm, judge};
use crate::{Objection, Suggestion};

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
    pub rule: Result<Suggestion, Objection>,
}

/// A copy of a watcher's evidence, which can be weighed without holding the watcher up.
pub struct Report(pub(crate) Vec<Shape>);

impl Report {
    /// The `count` shapes with the most duplicate loads. No rule's time exceeds `longest_lease_ms`.
    pub fn advice(self, count: usize, longest_lease_ms: u64) -> Vec<Advice> {
        let mut shapes = merge_siblings(self.0);
        let rank = |shape: &Shape| Reverse((shape.evidence.duplicates, shape.evidence.misses));
        shapes.sort_by(|a, b| (rank(a), &a.pattern).cmp(&(rank(b), &b.pattern)));
        let spared: Vec<&[u8]> =
            shapes.iter().filter(|shape| harm(shape).is_some()).map(|shape| &*shape.example).collect();
        let advise = |shape: &Shape| Advice {
            pattern: shape.pattern.to_string(),
            example: shape.example.to_vec(),
            misses: shape.evidence.misses,
            loads: shape.evidence.loads,
            unfilled: shape.evidence.unfilled,
            duplicate_loads: shape.evidence.duplicates,
            peak_loads: shape.evidence.peak.most,
            load_ms: shape.evidence.times.percentile_us(50).div_ceil(1000),
            raced_deletes: shape.evidence.raced_deletes,
            rule: judge(shape, longest_lease_ms).and_then(|rule| steer_clear(rule, shape.ending, &spared)),
        };
        shapes.iter().filter(|shape| shape.evidence.misses > 0).take(count).map(advise).collect()
    }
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
    shapes.into_iter().zip(merged).filter(|(_, is_merged)| !is_merged).map(|(shape, _)| shape).collect()
}

/// `page:*` also matches `page:1:lock`, which `page:*[0-9]` does not.
fn steer_clear(mut rule: Suggestion, ending: Ending, spared: &[&[u8]]) -> Result<Suggestion, Objection> {
    let is_clear = |pattern: &str| {
        Glob::new(pattern.as_bytes()).is_ok_and(|glob| !spared.iter().any(|key| glob.matches(key)))
    };
    if names::with_companions(&rule.pattern).is_some() || is_clear(&rule.pattern) {
        return Ok(rule);
    }
    match ending {
        Ending::Digit if rule.pattern.ends_with('*') => rule.pattern.push_str("[0-9]"),
        Ending::HexDigit if rule.pattern.ends_with('*') => rule.pattern.push_str("[0-9a-f]"),
        _ => return Err(Objection::Overlaps),
    }
    if is_clear(&rule.pattern) { Ok(rule) } else { Err(Objection::Overlaps) }
}
