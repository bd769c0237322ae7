//! Origin load over time: a row for each contender and a column for each scenario.

use itertools::Itertools;

use super::Run;
use super::origin::History;
use crate::report::stats::figure;
use crate::report::svg::{INK, Svg, colour};

const LEFT: f64 = 160.0;
const TOP: f64 = 70.0;
const PANEL_WIDTH: usize = 126;
const PANEL_HEIGHT: f64 = 34.0;
const COLUMN: f64 = 140.0;
const ROW: f64 = 62.0;

pub fn draw(runs: &[&Run]) -> Svg {
    let columns = runs.iter().map(|run| run.scenario.heading).unique().collect_vec();
    let rows = runs.iter().map(|run| run.contender).unique().collect_vec();
    let width = (LEFT + COLUMN * columns.len() as f64).max(640.0);
    let bottom = TOP + ROW * rows.len() as f64;
    let mut svg = Svg::new("Loads in progress at the origin, over time", width, bottom + 16.0);
    svg.text(10.0, 40.0, "", "Lower is better. All panels share one logarithmic scale.");
    let height_of = |level: usize| (1.0 + level as f64).ln();
    let tallest = height_of(runs.iter().map(|run| run.tally.origin.peak()).max().unwrap_or(0).max(1));

    for (row, contender) in rows.iter().enumerate() {
        let label = contender.label();
        let style = format!("text-anchor=\"end\" fill=\"{}\"", colour(&label));
        svg.text(LEFT - 10.0, TOP + ROW * row as f64 + PANEL_HEIGHT, &style, &label);
    }
    for (column, heading) in columns.iter().enumerate() {
        let x = LEFT + COLUMN * column as f64;
        let in_column = runs.iter().filter(|run| run.scenario.heading == *heading);
        let end = |run: &&Run| {
            run.tally.origin.levels.last().map_or(0.0, |&(at, _)| at).max(run.scenario.length.as_secs_f64())
        };
        let seconds = in_column.clone().map(end).fold(0.0, f64::max);
        svg.text(x, TOP - 8.0, r#"font-weight="bold""#, heading);
        svg.text(x, bottom + 6.0, r#"font-size="10""#, "0");
        let right = x + PANEL_WIDTH as f64;
        svg.text(right, bottom + 6.0, r#"font-size="10" text-anchor="end""#, &format!("{seconds:.1} s"));
        for run in in_column {
            let row = rows.iter().take_while(|contender| **contender != run.contender).count();
            let (floor, origin) = (TOP + ROW * row as f64 + PANEL_HEIGHT, &run.tally.origin);
            let mut outline = format!("M{x} {floor}");
            for pixels in peaks(origin, seconds, PANEL_WIDTH).chunk_by(|a, b| a == b) {
                let top = floor - height_of(pixels[0]) / tallest * PANEL_HEIGHT;
                outline += &format!("V{top:.1}h{}", pixels.len());
            }
            svg.path(&format!("{outline}V{floor}z"), &format!("fill=\"{}\"", colour(&run.contender.label())));
            svg.path(&format!("M{x} {floor}H{right}"), &format!("stroke=\"{INK}\" stroke-width=\"0.5\""));
            let [calls, peak] = [origin.calls, origin.peak()].map(|count| figure(count as f64));
            svg.text(x, floor + 12.0, r#"font-size="10""#, &format!("{calls} in all, {peak} at once"));
            // A quiet origin is no success if the readers paid for it.
            if let Some((count, harm)) = run.tally.harms().max() {
                let text =
                    format!("{} read{} {harm}", figure(count as f64), if count == 1 { "" } else { "s" });
                svg.text(x, floor + 23.0, r#"font-size="10" font-weight="bold""#, &text);
            }
        }
    }
    svg
}

/// The most loads at once within each of `steps` equal parts of the run, so that no spike falls between pixels.
fn peaks(history: &History, seconds: f64, steps: usize) -> Vec<usize> {
    let (mut changes, mut level) = (history.levels.iter().peekable(), 0);
    let peak_until = |step: usize| {
        let mut peak = level;
        while let Some(&(_, next)) = changes.next_if(|(at, _)| *at < seconds * step as f64 / steps as f64) {
            (level, peak) = (next, peak.max(next));
        }
        peak
    };
    (1..=steps).map(peak_until).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spike_shorter_than_a_pixel_still_shows() {
        let history = History::new([(1.1, 1), (1.2, 1), (1.3, -1), (3.5, -1)]);
        assert_eq!(peaks(&history, 5.0, 5), [0, 2, 1, 1, 0]);
    }
}
