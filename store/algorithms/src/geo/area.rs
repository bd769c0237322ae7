//! What a search covers, and the cells in which to look.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::grid::{Axis, Cell, FINEST, LATITUDE, LONGITUDE};
use super::{EARTH_RADIUS, Point};

/// In metres, on the map that the grid divides.
const HALF_EQUATOR: f64 = 20_037_726.37;
/// Steps east and north. This is the order of an unsorted reply in Redis.
const NEIGHBOURS: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// In metres.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Circle {
        radius: f64,
    },
    /// Its width is measured at the latitude of each point.
    Box {
        width: f64,
        height: f64,
    },
}

pub struct Area {
    centre: Point,
    /// Of the centre's latitude.
    cosine: f64,
    shape: Shape,
    /// In degrees. No point inside is farther east or west, which rules most out without trigonometry.
    reach: f64,
}

impl Area {
    pub fn new(centre: Point, shape: Shape) -> Area {
        let cosine = centre.latitude.to_radians().cos();
        // The longitude that an arc spans at most, at a latitude with this cosine.
        let spanned = |metres: f64, cosine: f64| {
            let sine = (metres / EARTH_RADIUS).min(FRAC_PI_2).sin();
            if sine < 0.99 * cosine { (sine / cosine).asin().to_degrees() + 1e-6 } else { 180.0 }
        };
        let reach = match shape {
            Shape::Circle { radius } => spanned(radius, cosine),
            Shape::Box { width, height } => {
                let nearest_to_pole = centre.latitude.abs().to_radians() + height / 2.0 / EARTH_RADIUS;
                2.0 * spanned(width / 4.0, nearest_to_pole.min(FRAC_PI_2).cos())
            }
        };
        Area { centre, cosine, shape, reach }
    }

    /// A point's distance from the centre, if it is inside.
    #[inline]
    pub fn distance_within(&self, point: Point) -> Option<f64> {
        let east_west = (point.longitude - self.centre.longitude).abs();
        if east_west.min(360.0 - east_west) > self.reach {
            return None;
        }
        let north_south = self.centre.distance_north_south(point);
        let distance = || self.centre.distance_with_cosine(self.cosine, point);
        match self.shape {
            // The margin leaves points at the very edge to the exact test.
            Shape::Circle { radius } if north_south > radius + 1.0 => None,
            Shape::Circle { radius } => Some(distance()).filter(|distance| *distance <= radius),
            Shape::Box { width, height } => {
                let east_west = || point.distance(Point { longitude: self.centre.longitude, ..point });
                (north_south <= height / 2.0 && east_west() <= width / 2.0).then(distance)
            }
        }
    }

    /// The ranges of scores that hold the area's points: the centre's cell, and the neighbours that the area reaches.
    pub fn scores(&self) -> impl Iterator<Item = Range<f64>> + use<> {
        let (longitudes, latitudes) = self.bounds();
        let mut home = Cell::of(self.centre, self.level());
        let is_too_fine =
            overhangs(&longitudes, LONGITUDE, [-1, 1].map(|by| home.neighbour(by, 0).column), home)
                || overhangs(&latitudes, LATITUDE, [-1, 1].map(|by| home.neighbour(0, by).row), home);
        if is_too_fine && home.level > 1 {
            home = Cell::of(self.centre, home.level - 1);
        }
        let reaches = |bounds: &Range<f64>, span: Range<f64>, step: i32| match step {
            -1 => home.level == 1 || span.start >= bounds.start,
            1 => home.level == 1 || span.end <= bounds.end,
            _ => true,
        };
        let mut cells = ArrayVec::<Cell, 9>::new();
        for (east, north) in NEIGHBOURS {
            if reaches(&longitudes, LONGITUDE.span(home.column, home.level), east)
                && reaches(&latitudes, LATITUDE.span(home.row, home.level), north)
                && !cells.contains(&home.neighbour(east, north))
            {
                cells.push(home.neighbour(east, north));
            }
        }
        cells.into_iter().map(Cell::scores)
    }

    /// The level whose cells are a few times as wide as the area's radius. They narrow towards the poles.
    fn level(&self) -> u32 {
        let radius = match self.shape {
            Shape::Circle { radius } => radius,
            Shape::Box { width, height } => width.hypot(height) / 2.0,
        };
        if radius == 0.0 {
            return FINEST;
        }
        let doublings = (0..30).take_while(|power| radius * f64::from(1 << power) < HALF_EQUATOR).count();
        let polar = [66.0, 80.0].iter().filter(|latitude| self.centre.latitude.abs() > **latitude).count();
        (doublings.saturating_sub(1 + polar) as u32).clamp(1, FINEST)
    }

    /// The longitudes and latitudes that the area lies within.
    fn bounds(&self) -> (Range<f64>, Range<f64>) {
        let (east, north) = match self.shape {
            Shape::Circle { radius } => (radius, radius),
            Shape::Box { width, height } => (width / 2.0, height / 2.0),
        };
        let Point { longitude, latitude } = self.centre;
        let north = (north / EARTH_RADIUS).to_degrees();
        let nearest_to_pole = (latitude.abs() + north).to_radians();
        let east = (east / EARTH_RADIUS / nearest_to_pole.cos()).to_degrees();
        (longitude - east..longitude + east, latitude - north..latitude + north)
    }
}

/// Whether `bounds` go past the columns or rows on the two sides of a cell.
fn overhangs(bounds: &Range<f64>, axis: Axis, [before, after]: [u32; 2], cell: Cell) -> bool {
    axis.span(before, cell.level).start > bounds.start || axis.span(after, cell.level).end < bounds.end
}
