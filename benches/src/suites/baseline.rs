//! GET and SET beside another build of herdless, to show whether a change has cost speed.

use anyhow::{Context, Result};

use super::interleave;
use super::throughput::{self, CONNECTIONS, Data, measure};
use crate::report::{Against, AtLeast, Report, Table, Target};
use crate::servers::{Kind, Lab};

const TARGET: Target = Against(Kind::Baseline.name(), AtLeast(0.98));
/// These are cases of `throughput`.
const CASES: [&str; 6] = ["get/p1", "get/p16", "get/p64", "set/p1", "set/p16", "set/p64"];

pub fn names() -> Vec<String> {
    CASES.map(String::from).into()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let (rounds, data) = (lab.options.rounds_or(7), Data::Strings(32));
    let mut table = Table::new("Thousands of operations per server CPU-second");
    let servers = [data.serve(lab, Kind::Herdless)?, data.serve(lab, Kind::Baseline)?];
    for case in
        throughput::cases().iter().filter(|case| CASES.contains(&case.name) && lab.options.picks(case.name))
    {
        for (round, server) in interleave(&servers, rounds) {
            let measured = measure(lab, server, &case.request, case.pipeline, data.keys(), round);
            table.record(case.name, TARGET, server.kind.name(), measured.context(case.name)?[0]);
        }
    }
    let method = format!(
        "As in `throughput`: {CONNECTIONS} connections, {:?} a measurement, 1M keys with 32-byte values. \
         A ratio is to the baseline in the same round.",
        lab.options.seconds
    );
    Ok(Report::new(rounds, method, [table]))
}
