//! GET and SET beside another build of herdless, to show whether a change has cost speed.

use anyhow::{Context, Result};

use super::throughput::{CONNECTIONS, Data, Fleet, measure};
use super::{interleave, progress};
use crate::load::Request;
use crate::report::stats::figure;
use crate::report::{Bound, Report, Table, Target};
use crate::servers::{Kind, Lab};

const VALUE_BYTES: usize = 32;
const TARGET: Target = Target::Against(Kind::Baseline.name(), Bound::AtLeast(0.97));

fn cases() -> [(&'static str, Request, usize); 5] {
    let [get, set] = [Request::get, Request::set].map(|request| request(Kind::Herdless, VALUE_BYTES));
    [
        ("get/p1", get.clone(), 1),
        ("get/p16", get.clone(), 16),
        ("get/p64", get, 64),
        ("set/p1", set.clone(), 1),
        ("set/p16", set, 16),
    ]
}

pub fn names() -> Vec<String> {
    cases().map(|(name, ..)| name.into()).into()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let (rounds, data) = (lab.options.rounds_or(7), Data::Strings(VALUE_BYTES));
    let (mut table, mut fleet) =
        (Table::new("Thousands of operations per server CPU-second"), Fleet::default());
    let servers = fleet.provide(lab, &[(Kind::Herdless, data), (Kind::Baseline, data)])?;
    for (case, request, pipeline) in cases().into_iter().filter(|(name, ..)| lab.options.picks(name)) {
        for (round, server) in interleave(&servers, rounds) {
            let [by_cpu, _] = measure(lab, server, &request, pipeline, data.keys(), round).context(case)?;
            table.row(case, Some(TARGET)).record(server.kind.name(), by_cpu);
            progress(case, round, server.kind.name(), format_args!("{}k per CPU-second", figure(by_cpu)));
        }
    }
    let method = format!(
        "As in `throughput`: {CONNECTIONS} connections, {:?} a measurement, 1M keys with {VALUE_BYTES}-byte values. \
         A ratio is to the baseline in the same round.",
        lab.options.seconds
    );
    Ok(Report::new(rounds, method, [table]))
}
