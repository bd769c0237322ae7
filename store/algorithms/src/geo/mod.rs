//! Points on a spherical Earth, kept as the scores of a sorted set.
//!
//! A score is the number of a point's cell in a grid of 2^26 by 2^26, with the bits of its column and row
//! interleaved. The points in any coarser cell are thus one range of scores.

mod area;
mod grid;

pub use area::{Area, Shape};
use grid::{Axis, Cell, FINEST, LATITUDE, LONGITUDE};

/// In metres. The value is Redis's, so that distances are too.
const EARTH_RADIUS: f64 = 6_372_797.560856;

/// In degrees.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    /// `None` outside the grid, which leaves out the poles as web maps do.
    #[inline]
    pub fn new(longitude: f64, latitude: f64) -> Option<Point> {
        (longitude.abs() <= LONGITUDE.0 && latitude.abs() <= LATITUDE.0)
            .then_some(Point { longitude, latitude })
    }

    #[inline]
    pub fn score(self) -> f64 {
        Cell::of(self, FINEST).number() as f64
    }

    /// The middle of a score's cell. A score that `ZADD` gave may name none, and still gives some point.
    #[inline]
    pub fn from_score(score: f64) -> Point {
        let Cell { column, row, level } = Cell::finest(score as i128 as u64);
        Point { longitude: LONGITUDE.middle(column, level), latitude: LATITUDE.middle(row, level) }
    }

    /// The standard geohash, whose grid reaches the poles. Scores have too few bits for its last letter.
    pub fn geohash(self) -> [u8; 11] {
        let cell = Cell { row: Axis(90.0).index(self.latitude, FINEST), ..Cell::of(self, FINEST) };
        let bits = cell.number() >> 2 << 5;
        std::array::from_fn(|at| b"0123456789bcdefghjkmnpqrstuvwxyz"[(bits >> (50 - 5 * at)) as usize % 32])
    }

    /// In metres, along a great circle.
    #[inline]
    pub fn distance(self, other: Point) -> f64 {
        self.distance_with_cosine(self.latitude.to_radians().cos(), other)
    }

    /// The haversine formula, given the cosine of this point's latitude.
    #[inline]
    fn distance_with_cosine(self, cosine: f64, other: Point) -> f64 {
        let half_sine = |from: f64, to: f64| ((to.to_radians() - from.to_radians()) / 2.0).sin();
        let across = half_sine(self.longitude, other.longitude);
        if across == 0.0 {
            return self.distance_north_south(other);
        }
        let along = half_sine(self.latitude, other.latitude);
        let haversine = along * along + cosine * other.latitude.to_radians().cos() * across * across;
        2.0 * EARTH_RADIUS * haversine.sqrt().min(1.0).asin()
    }

    #[inline]
    fn distance_north_south(self, other: Point) -> f64 {
        EARTH_RADIUS * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }
}
