//! The grids. That of level `n` has 2^n columns and as many rows.

use std::ops::Range;

use super::Point;

pub const FINEST: u32 = 26;
pub const LONGITUDE: Axis = Axis(180.0);
pub const LATITUDE: Axis = Axis(85.051_128_78);

/// The degrees from minus this number to plus it.
#[derive(Clone, Copy)]
pub struct Axis(pub f64);

impl Axis {
    /// The very end of the axis is one past the last index.
    #[inline]
    pub fn index(self, degrees: f64, level: u32) -> u32 {
        ((degrees + self.0) / (2.0 * self.0) * f64::from(1 << level)) as u32
    }

    /// The degrees that a column or row covers.
    #[inline]
    pub fn span(self, index: u32, level: u32) -> Range<f64> {
        let edge = |index: u32| f64::from(index) / f64::from(1 << level) * (2.0 * self.0) - self.0;
        edge(index)..edge(index.wrapping_add(1))
    }

    #[inline]
    pub fn middle(self, index: u32, level: u32) -> f64 {
        let span = self.span(index, level);
        ((span.start + span.end) / 2.0).clamp(-self.0, self.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    pub column: u32,
    pub row: u32,
    pub level: u32,
}

impl Cell {
    #[inline]
    pub fn of(point: Point, level: u32) -> Cell {
        Cell {
            column: LONGITUDE.index(point.longitude, level),
            row: LATITUDE.index(point.latitude, level),
            level,
        }
    }

    #[inline]
    pub fn finest(number: u64) -> Cell {
        Cell { column: even_bits(number >> 1), row: even_bits(number), level: FINEST }
    }

    #[inline]
    pub fn number(self) -> u64 {
        to_even_bits(self.column) << 1 | to_even_bits(self.row)
    }

    pub fn scores(self) -> Range<f64> {
        let score = |number: u64| (number << (2 * (FINEST - self.level))) as f64;
        score(self.number())..score(self.number() + 1)
    }

    /// Past an edge of the grid comes the opposite edge.
    pub fn neighbour(self, east: i32, north: i32) -> Cell {
        let step = |index: u32, by: i32| {
            if by == 0 { index } else { index.wrapping_add_signed(by) % (1 << self.level) }
        };
        Cell { column: step(self.column, east), row: step(self.row, north), ..self }
    }
}

/// Ones and zeros in turn, in runs of `width`.
const fn stripes(width: u32) -> u64 {
    u64::MAX / ((1 << width) + 1)
}

#[inline]
fn to_even_bits(number: u32) -> u64 {
    [16, 8, 4, 2, 1].into_iter().fold(number.into(), |bits: u64, by| (bits | bits << by) & stripes(by))
}

#[inline]
fn even_bits(number: u64) -> u32 {
    [1, 2, 4, 8, 16].into_iter().fold(number & stripes(1), |bits, by| (bits | bits >> by) & stripes(2 * by))
        as u32
}
