//! All runs at a glance: a row for each contender and a column for each scenario.

use super::Run;
use super::app::Tally;

use super::recipes::Contender;
use crate::report::stats::figure;
use crate::report::{distinct, grid};

pub fn table(runs: &[&Run]) -> String {
    let columns = distinct(runs.iter().map(|run| run.scenario.heading));
    let row = |contender| {
        let run =
            |heading| runs.iter().find(|run| run.contender == contender && run.scenario.heading == heading);
        let cells =
            columns.iter().map(|&heading| run(heading).map(|run| cell(&run.tally)).unwrap_or_default());
        [Contender::label(contender)].into_iter().chain(cells).collect()
    };
    let contenders = distinct(runs.iter().map(|run| run.contender));
    grid(&[&[""], &columns[..]].concat(), contenders.into_iter().map(row))
}

/// Origin calls, loads at once and delayed reads, and then the harm that readers came to.
fn cell(tally: &Tally) -> String {
    let counts = [tally.origin.calls, tally.origin.peak(), tally.delayed].map(|count| figure(count as f64));
    let harms = [(tally.starved, "starved"), (tally.failed, "failed"), (tally.outdated, "outdated")];
    let harms = harms.into_iter().filter(|&(count, _)| count > 0);
    let harms: String = harms.map(|(count, harm)| format!(", **{} {harm}**", figure(count as f64))).collect();
    counts.join(" / ") + &harms
}
