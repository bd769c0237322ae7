//! A table as groups of bars: the median as the bar, the minimum and maximum as a line across its end.

use super::Table;
use super::stats::{Sorted, figure};
use super::svg::{INK, Svg, colour};

const WIDTH: f64 = 880.0;
const TOP: f64 = 58.0;
const LEFT: f64 = 310.0;
const LONGEST: f64 = 420.0;
const BAR: f64 = 14.0;
const GAP: f64 = 12.0;

pub fn draw(table: &Table) -> Svg {
    let height: f64 = table.rows.iter().map(|row| row.series.len() as f64 * BAR + GAP).sum();
    let mut svg = Svg::new(&table.title, WIDTH, TOP + height);
    svg.text(10.0, 40.0, "", "Each group has its own scale, from zero.");
    let mut y = TOP;
    for row in &table.rows {
        let middle = y + row.series.len() as f64 * BAR / 2.0;
        svg.text(LEFT - 10.0, middle + 3.0, r#"text-anchor="end""#, &row.label);
        let largest =
            row.series.iter().flat_map(|(_, rounds)| rounds).fold(f64::MIN_POSITIVE, |a, &b| a.max(b));
        for (name, rounds) in &row.series {
            let rounds = Sorted::new(rounds.to_vec());
            let [min, median, max] = [rounds.min(), rounds.median(), rounds.max()]
                .map(|at| LEFT + at.max(0.0) / largest * LONGEST);
            let fill = format!("fill=\"{}\"", colour(name));
            svg.path(&format!("M{LEFT} {y}H{median:.1}v{}H{LEFT}z", BAR - 2.0), &fill);
            if min < max {
                let range = format!("M{min:.1} {}v6m0 -3H{max:.1}m0 -3v6", y + 3.0);
                svg.path(&range, &format!("stroke=\"{INK}\" stroke-width=\"1.5\" fill=\"none\""));
            }
            let label = format!("{} {name}", figure(rounds.median()));
            svg.text(max + 6.0, y + 10.0, &format!("font-size=\"11\" {fill}"), &label);
            y += BAR;
        }
        y += GAP;
    }
    svg
}
