//! Latency of reads on a cluster's node while it gives half its keys to another.

use std::time::{Duration, Instant};

use anyhow::Result;
use herdless_cluster::{SLOTS, key_slot};

use crate::cluster::Cluster;
use crate::load::closed::for_each_key;
use crate::load::open::probe;
use crate::load::{MILLION, Request, key_bytes, uniform};
use crate::report::stats::{Sorted, figure};
use crate::report::{Against, AtMost, Report, SUBJECT, Table};
use crate::servers::{Kind, Lab};
use crate::system;

const READS_PER_SECOND: f64 = 20_000.0;
/// A percentile is the median of those of such stretches, so that one stall of the machine does not decide it.
const STRETCH: Duration = Duration::from_millis(500);
const CALM_STRETCHES: usize = 7;
const CALM: &str = "before the move";

pub fn names() -> Vec<String> {
    vec!["join".into()]
}

pub fn run(lab: &Lab) -> Result<Report> {
    let (rounds, keys) = (lab.options.rounds_or(3), lab.options.keys.unwrap_or(MILLION));
    let (mut tails, mut work) = (Table::new("GET at a fixed rate, in microseconds"), Table::new("The move"));
    let staying: Vec<u32> =
        (0..keys).filter(|index| usize::from(key_slot(&key_bytes(*index))) < SLOTS / 2).collect();
    let (get, mut pick) = (Request::get(Kind::Herdless, 32), uniform(staying.len() as u32, 1));
    for _ in 0..rounds {
        let mut cluster = Cluster::start(lab, 1, &[])?;
        let port = cluster.nodes[0].port;
        for_each_key(port, &Request::set(Kind::Herdless, 32), 0..keys)?;
        cluster.nodes[0].settle()?;
        let mut read = || {
            probe(port, &get, &mut || staying[pick() as usize], READS_PER_SECOND, STRETCH, None)
                .map(Sorted::new)
        };
        let (calm, started) =
            ((0..CALM_STRETCHES).map(|_| read()).collect::<Result<Vec<_>>>()?, Instant::now());
        cluster.add_node(lab)?;
        system::demote(cluster.nodes[1].id())?;
        let mut moving = vec![read()?];
        while !cluster.is_at_rest() {
            moving.push(read()?);
        }
        work.record("seconds", None, SUBJECT, started.elapsed().as_secs_f64());
        work.record("keys moved", None, SUBJECT, cluster.nodes[1].connect().run("DBSIZE").int() as f64);
        for (when, stretches) in [(SUBJECT, moving), (CALM, calm)] {
            let typical =
                |percent| Sorted::new(stretches.iter().map(|stretch| stretch.percentile(percent))).median();
            for percent in [50.0, 99.0, 99.9] {
                let target = (percent == 99.0).then_some(Against(CALM, AtMost(2.0)));
                tails.record(&format!("p{percent}"), target, when, typical(percent));
            }
        }
    }
    let method = format!(
        "A second node joins one that has {} keys of 32 bytes. {} GETs a second, of the keys that stay, leave on \
         schedule. The receiver stands for another machine: it runs only when the giver leaves their core idle. \
         A figure is the median over stretches of {STRETCH:?}.",
        figure(keys.into()),
        figure(READS_PER_SECOND)
    );
    Ok(Report::new(rounds, method, [tails, work]))
}
