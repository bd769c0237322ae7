//! Latency of reads at a fixed rate.

use anyhow::{Context, Result};

use super::interleave;
use crate::load::open::probe;
use crate::load::{MILLION, Request, uniform};
use crate::report::stats::{Sorted, figure};
use crate::report::{AtMost, Peers, Report, Table};
use crate::servers::{Kind, Lab};

const READS_PER_SECOND: f64 = 20_000.0;

pub fn names() -> Vec<String> {
    vec!["steady".into()]
}

pub fn run(lab: &Lab) -> Result<Report> {
    let (rounds, mut table) = (lab.options.rounds_or(3), Table::new("GET at a fixed rate, in microseconds"));
    for (_, &kind) in interleave(&lab.among(Kind::RESP), rounds) {
        let (server, get) =
            (lab.filled(kind, &[], &Request::set(kind, 32), MILLION)?, Request::get(kind, 32));
        let latencies =
            probe(server.port, &get, &mut uniform(MILLION, 1), READS_PER_SECOND, lab.options.seconds);
        let latencies = Sorted::new(latencies.context(kind.name())?);
        for percent in [50.0, 99.0, 99.9, 100.0] {
            let target = (percent == 99.9).then_some(Peers(AtMost(1.0)));
            table.record(&format!("p{percent}"), target, kind.name(), latencies.percentile(percent));
        }
    }
    let method = format!(
        "The server has one core and the load another. {} GETs a second leave on schedule over 50 connections, \
         and each is timed from when it was due. 1M keys have values of 32 bytes. A ratio is to the better of \
         Redis and Valkey in the same round.",
        figure(READS_PER_SECOND)
    );
    Ok(Report::new(rounds, method, [table]))
}
