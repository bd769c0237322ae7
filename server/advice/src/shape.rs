//! The bounded table of shapes.

use std::hash::BuildHasher;

use foldhash::HashMap;
use herdless_store::key_shape::{MAX_KEY_BYTES, names, pattern_of};

use crate::evidence::{Evidence, Sign};

pub const MAX_SHAPES: usize = 512;
/// A new shape replaces the dullest of this many.
const CANDIDATES: usize = 8;
/// When this many shapes differ in one part, that part is a name or a slug, and they are one shape.
const SIBLINGS: u8 = 32;
const FAMILIES: usize = 2048;

/// Shapes are numbered as they are made.
#[derive(Clone, Copy)]
pub struct ShapeId {
    index: u16,
    serial: u32,
}

/// The narrowest class of a glob that all of a shape's keys end in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Digit,
    HexDigit,
    Any,
}

#[derive(Clone)]
pub struct Shape {
    serial: u32,
    pub pattern: Box<str>,
    /// One of its keys, or the start of one.
    pub example: Box<[u8]>,
    pub ending: Ending,
    /// It stands for many shapes that differ in one word.
    pub is_wide: bool,
    pub evidence: Evidence,
}

#[derive(Default)]
pub struct Shapes {
    shapes: Vec<Shape>,
    by_pattern: HashMap<Box<str>, u16>,
    /// The hashes of wider patterns, and how many shapes have been made under each.
    families: Vec<(u32, u8)>,
    made: u32,
}

impl Shapes {
    pub fn all(&self) -> &[Shape] {
        &self.shapes
    }

    /// `None` if the shape has been replaced.
    pub fn index_of(&self, id: ShapeId) -> Option<usize> {
        Some(id.index.into()).filter(|index: &usize| self.shapes[*index].serial == id.serial)
    }

    pub fn evidence(&mut self, id: ShapeId) -> Option<&mut Evidence> {
        self.index_of(id).map(|index| &mut self.shapes[index].evidence)
    }

    pub fn named(&mut self, pattern: &str) -> Option<&mut Shape> {
        self.by_pattern.get(pattern).map(|index| &mut self.shapes[usize::from(*index)])
    }

    /// Makes sure of a shape that was seen elsewhere.
    pub fn add(&mut self, pattern: &str, now_us: u64) {
        if !self.by_pattern.contains_key(pattern) {
            self.make(pattern.into(), pattern.as_bytes(), false, now_us);
        }
    }

    /// A key's shape, which is made if need be.
    pub fn of(&mut self, key: &[u8], now_us: u64) -> ShapeId {
        let pattern = pattern_of(key);
        let known = |pattern: &str| self.by_pattern.get(pattern).copied();
        let index = known(&pattern).or_else(|| names::wider(&pattern).find_map(|wider| known(&wider)));
        let index = index.unwrap_or_else(|| {
            let wider = names::wider(&pattern).find(|wider| self.count_sibling(wider) >= SIBLINGS);
            let is_wide = wider.is_some();
            self.make(wider.unwrap_or(pattern), key, is_wide, now_us)
        });
        let shape = &mut self.shapes[usize::from(index)];
        shape.ending = shape.ending.max(match key.last() {
            Some(b'0'..=b'9') => Ending::Digit,
            Some(b'a'..=b'f') => Ending::HexDigit,
            _ => Ending::Any,
        });
        ShapeId { index, serial: shape.serial }
    }

    fn count_sibling(&mut self, wider: &str) -> u8 {
        self.families.resize(FAMILIES, (0, 0));
        let hash = foldhash::quality::FixedState::default().hash_one(wider);
        let (family, check) = (&mut self.families[hash as usize % FAMILIES], (hash >> 32) as u32);
        *family = (check, if family.0 == check { family.1.saturating_add(1) } else { 1 });
        family.1
    }

    fn make(&mut self, pattern: String, key: &[u8], is_wide: bool, now_us: u64) -> u16 {
        self.made = self.made.wrapping_add(1);
        let shape = Shape {
            serial: self.made,
            pattern: pattern.into(),
            example: key[..key.len().min(MAX_KEY_BYTES)].into(),
            ending: Ending::Digit,
            is_wide,
            evidence: Evidence::new(now_us),
        };
        let index = if self.shapes.len() < MAX_SHAPES { self.shapes.len() } else { self.dullest() };
        self.by_pattern.insert(shape.pattern.clone(), index as u16);
        match self.shapes.get_mut(index) {
            Some(old) => drop(self.by_pattern.remove(&std::mem::replace(old, shape).pattern)),
            None => self.shapes.push(shape),
        }
        index as u16
    }

    fn dullest(&self) -> usize {
        let first = self.made as usize * CANDIDATES % MAX_SHAPES;
        let worth = |index: &usize| {
            let Shape { evidence: Evidence { total, .. }, serial, .. } = &self.shapes[*index];
            (total[Sign::Duplicate], total.all_misses() + total[Sign::Claim] + total[Sign::Counter], *serial)
        };
        (first..first + CANDIDATES).min_by_key(worth).expect("there are candidates")
    }
}
