//! Latency of reads at a fixed rate, in calm and while the server has heavy work of its own.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::interleave;
use crate::load::closed::for_each_key;
use crate::load::open::{Disturbance, probe};
use crate::load::{KEY, MILLION, Request, uniform, value};
use crate::report::stats::{Sorted, figure};
use crate::report::{AtMost, Peers, Report, Table};
use crate::servers::{Kind, Lab, Server};

const READS_PER_SECOND: f64 = 20_000.0;
const GROWTH_PER_SECOND: f64 = 400_000.0;
/// The keys that are read while others expire.
const SURVIVORS: u32 = 100_000;
/// The calm before an event.
const LEAD: Duration = Duration::from_millis(100);
const EXPIRY_WINDOW: Duration = Duration::from_secs(3);
const FLUSH_WINDOW: Duration = Duration::from_secs(1);

/// Fills an empty server, and gives the reads' latencies.
type Scenario = fn(&Lab, &Server) -> Result<Vec<f64>>;

const CASES: [(&str, &str, Scenario); 4] = [
    ("steady", "Steady", steady),
    ("growth", "Growing to 10M keys", growth),
    ("expiry", "1M keys expiring at once", expiry),
    ("flush", "FLUSHALL of 1M keys", flush),
];

pub fn names() -> Vec<String> {
    CASES.iter().map(|case| case.0.into()).collect()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let rounds = lab.options.rounds_or(3);
    let mut tails = Table::new("p99.9 of GET at a fixed rate, in microseconds").charted("latency");
    let mut others = Table::new("Other percentiles, in microseconds");
    let mut work = Table::new("The work done meanwhile");
    for (name, label, scenario) in CASES.into_iter().filter(|case| lab.options.picks(case.0)) {
        // One round of growth has as many reads as twenty of the others, and takes as long.
        let rounds = if name == "growth" { lab.options.rounds_or(1) } else { rounds };
        for (_, &kind) in interleave(&lab.among(Kind::RESP), rounds) {
            let (server, contender) = (lab.start(kind, &[])?, kind.name());
            let latencies = scenario(lab, &server).context(contender).context(name)?;
            // A server could look calm by putting its work off.
            let keys = server.connect().run("DBSIZE").int() as f64;
            work.record(&format!("{label}: thousands of keys at the end"), None, contender, keys / 1e3);
            let seconds = latencies.len() as f64 / READS_PER_SECOND;
            work.record(&format!("{label}: seconds"), None, contender, seconds);

            let latencies = Sorted::new(latencies);
            let tail = latencies.percentile(99.9);
            tails.record(label, Peers(AtMost(1.0)), contender, tail);
            for (measure, percent) in [("p50", 50.0), ("p99", 99.0), ("max", 100.0)] {
                others.record(&format!("{label}: {measure}"), None, contender, latencies.percentile(percent));
            }
        }
    }
    let method = format!(
        "The server has one core and the load another. {} GETs a second leave on schedule over 50 connections, \
         and each is timed from when it was due. Values have 32 bytes. Growth starts at 1M keys, with {} SETs \
         a second on another connection; it has one round unless `--rounds` is given. \
         A ratio is to the better of Redis and Valkey in the same round.",
        figure(READS_PER_SECOND),
        figure(GROWTH_PER_SECOND)
    );
    Ok(Report::new(rounds, method, [tails, others, work]))
}

fn fill(server: &Server, keys: u32) -> Result<()> {
    for_each_key(server.port, &Request::set(server.kind, 32), 0..keys)
}

fn read(server: &Server, keys: u32, length: Duration, disturbance: Option<&Disturbance>) -> Result<Vec<f64>> {
    let get = Request::get(server.kind, 32);
    probe(server.port, &get, &mut uniform(keys, 1), READS_PER_SECOND, length, disturbance)
}

fn steady(lab: &Lab, server: &Server) -> Result<Vec<f64>> {
    fill(server, MILLION)?;
    sleep(LEAD);
    read(server, MILLION, lab.options.seconds, None)
}

fn growth(_: &Lab, server: &Server) -> Result<Vec<f64>> {
    fill(server, MILLION)?;
    let writes = Disturbance {
        request: Request::set(server.kind, 32),
        first_key: MILLION,
        count: 9 * MILLION as usize,
        start: LEAD,
        per_second: GROWTH_PER_SECOND,
    };
    read(server, MILLION, Duration::ZERO, Some(&writes))
}

fn expiry(_: &Lab, server: &Server) -> Result<Vec<f64>> {
    let started = Instant::now();
    fill(server, SURVIVORS)?;
    // The moment must be named before the keys are written: guess how long that takes, and allow more if wrong.
    let mut allowance = started.elapsed() * (MILLION / SURVIVORS) * 3 / 2 + LEAD;
    loop {
        let moment = SystemTime::now() + allowance;
        let millis = moment.duration_since(UNIX_EPOCH)?.as_millis().to_string();
        let set = Request::one(&["SET", KEY, &value(32), "PXAT", &millis], "+OK\r\n");
        for_each_key(server.port, &set, SURVIVORS..SURVIVORS + MILLION)?;
        if let Ok(spare) = (moment - LEAD).duration_since(SystemTime::now()) {
            sleep(spare);
            return read(server, SURVIVORS, LEAD + EXPIRY_WINDOW, None);
        }
        allowance *= 2;
    }
}

fn flush(_: &Lab, server: &Server) -> Result<Vec<f64>> {
    fill(server, MILLION)?;
    let request = Request::one(&["FLUSHALL"], "+OK\r\n");
    let flush = Disturbance { request, first_key: 0, count: 1, start: LEAD, per_second: 1.0 };
    // Keys that were never there, so that one reply is right both before and after.
    let get = Request::one(&["GET", KEY], "$-1\r\n");
    let mut draw = uniform(MILLION, 1);
    probe(server.port, &get, &mut || MILLION + draw(), READS_PER_SECOND, LEAD + FLUSH_WINDOW, Some(&flush))
}
