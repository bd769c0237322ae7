//! Cache stampedes: what reaches the origin, and what readers suffer, under each way of preventing them.

mod app;
mod chart;
mod checks;
mod origin;
mod recipes;
mod scenario;
mod stage;
mod summary;
mod wire;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::interleave;
use crate::cluster::LEASE_SECONDS;
use crate::replicas::DOWN_AFTER;
use crate::report::stats::{Sorted, figure};
use crate::report::{Report, Table};
use crate::servers::Lab;
use app::Tally;
use recipes::Contender;
use scenario::{BUDGET, GRACE, LEASE, LOAD, SCENARIOS, Scenario};

/// One contender's turn at one scenario.
struct Run {
    scenario: &'static Scenario,
    contender: Contender,
    round: usize,
    tally: Tally,
}

fn case(scenario: &Scenario, contender: Contender) -> String {
    format!("{}/{}", scenario.name, contender.name())
}

fn contenders(scenario: &Scenario) -> impl Iterator<Item = Contender> {
    Contender::ALL.into_iter().filter(|contender| contender.plays(scenario.event))
}

pub fn names() -> Vec<String> {
    let cases = |scenario| contenders(scenario).map(move |contender| case(scenario, contender));
    SCENARIOS.iter().flat_map(cases).collect()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let rounds = lab.options.rounds_or(1);
    let (mut runs, mut tables) = (Vec::new(), Vec::new());
    for scenario in &SCENARIOS {
        let mut contenders = contenders(scenario).collect::<Vec<_>>();
        contenders.retain(|&contender| {
            lab.options.servers.contains(&contender.kind()) && lab.options.picks(&case(scenario, contender))
        });
        let rate = figure(scenario.reads_per_second.into());
        let (heading, description, length) = (scenario.heading, scenario.description, scenario.length);
        let mut table = Table::new(format!("{heading}: {description} ({rate} reads/s for {length:?})"));
        for (round, &contender) in interleave(&contenders, rounds) {
            let tally = stage::run(lab, scenario, contender).context(case(scenario, contender))?;
            for (measure, figure) in measures(&tally) {
                table.record(&contender.label(), None, measure, figure);
            }

            runs.push(Run { scenario, contender, round, tally });
        }
        tables.push(table);
    }

    let method = format!(
        "Reads arrive on schedule whatever the replies do, each from an independent caller, and the origin takes \
         {LOAD:?}. Leases and locks last {LEASE:?}. The peers' recipes poll every {:?}; like XGET and PROTECT \
         they may serve a value for {GRACE:?} past its expiry, and LEASE may not. XGET and LEASE have a BUDGET \
         of {BUDGET}, as does the full rule, which adds WAIT, FENCE and MGET to PROTECT. \
         A read is delayed if it takes {:?}, starved if it gives up with nothing (after 2 s unless \
         said otherwise), and outdated if it begins after a delete and gets a value from before it. When a \
         server goes away, a command is sent once more on a new connection, and then its read has failed. Sentinel \
         replaces a primary that has been silent for {DOWN_AFTER:?}. An upgrade has {} other keys to carry over: \
         herdless by `--take-over`, and Redis by a restart from a dump. A cluster's etcd lease is \
         {LEASE_SECONDS} s. The chart shows the first round.",
        recipes::POLL,
        app::DELAYED,
        figure(stage::other_keys(lab).into())
    );
    let (replacements, stampedes): (Vec<_>, Vec<_>) =
        runs.iter().filter(|run| run.round == 0).partition(|run| run.scenario.event.replaces_server());
    let drawings = vec![("herd".to_owned(), chart::draw(&stampedes))];
    let parts = [stampedes, replacements].into_iter().filter(|runs| !runs.is_empty());
    let summary: String = parts.map(|runs| summary::table(&runs) + "\n").collect();
    let (checks, missed_checks) = judge(&runs);
    let closing = format!("## Origin calls / loads at once / delayed reads\n\n{summary}{checks}");
    Ok(Report { drawings, closing, missed_checks, ..Report::new(rounds, method, tables) })
}

fn measures(tally: &Tally) -> [(&'static str, f64); 10] {
    let latencies = Sorted::new(tally.latencies.iter().copied());
    [
        ("origin calls", tally.origin.calls as f64),
        ("loads at once", tally.origin.peak() as f64),
        ("delayed reads", tally.delayed as f64),
        ("starved", tally.starved as f64),
        ("failed", tally.failed as f64),
        ("outdated", tally.outdated as f64),
        ("requests per read", tally.requests as f64 / tally.latencies.len() as f64),
        ("p50 ms", latencies.percentile(50.0)),
        ("p99 ms", latencies.percentile(99.0)),
        ("worst ms", latencies.max()),
    ]
}

/// A line for each run that has checks, and the number of checks missed.
fn judge(runs: &[Run]) -> (String, usize) {
    let (mut lines, mut missed) = (String::new(), 0);
    for run in runs {
        let mut checks = checks::checks(run.scenario, run.contender, &run.tally);
        let is_on_redis = |other: &&Run| {
            (other.scenario.name, other.contender, other.round)
                == (run.scenario.name, Contender::Plain, run.round)
        };
        let on_redis = runs.iter().find(is_on_redis);
        checks
            .extend(on_redis.and_then(|redis| checks::savings(run.scenario.event, &run.tally, &redis.tally)));
        let describe = |check: &checks::Check| {
            let verdict = if check.held() { "held" } else { "**missed**" };
            let range = [check.least, check.most].iter().dedup().join(" to ");
            format!("{} {}, must be {range}: {verdict}", check.what, check.measured)
        };
        if !checks.is_empty() {
            let results = checks.iter().map(describe).join("; ");
            lines += &format!("- `{}`: {results}\n", case(run.scenario, run.contender));
        }
        missed += checks.iter().filter(|check| !check.held()).count();
    }
    if lines.is_empty() {
        lines = "None of the chosen cases has checks.\n".into();
    }
    (format!("## Checks of herdless\n\n{lines}"), missed)
}
