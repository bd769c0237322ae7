//! All runs at a glance: a row for each contender and a column for each scenario.

use itertools::Itertools;

use super::Run;
use super::app::Tally;
use super::recipes::Contender;
use crate::report::grid;
use crate::report::stats::figure;

pub fn table(runs: &[&Run]) -> String {
    let columns = runs.iter().map(|run| run.scenario.heading).unique().collect_vec();
    let row = |contender| {
        let run =
            |heading| runs.iter().find(|run| run.contender == contender && run.scenario.heading == heading);
        let cells =
            columns.iter().map(|&heading| run(heading).map(|run| cell(&run.tally)).unwrap_or_default());
        [Contender::label(contender)].into_iter().chain(cells).collect()
    };
    grid(&[&[""], &columns[..]].concat(), runs.iter().map(|run| run.contender).unique().map(row))
}

/// Origin calls, loads at once and delayed reads, and then the harm that readers came to.
fn cell(tally: &Tally) -> String {
    let counts = [tally.origin.calls, tally.origin.peak(), tally.delayed].map(|count| figure(count as f64));
    let harms = tally.harms().map(|(count, harm)| format!(", **{} {harm}**", figure(count as f64)));
    counts.join(" / ") + &harms.collect::<String>()
}
