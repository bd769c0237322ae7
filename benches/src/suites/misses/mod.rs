//! Miss ratios of eviction policies that are given the same measured memory.

mod trace;

use std::collections::HashMap;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use herdless_testkit::{Client, Reply, encode};

use super::{interleave, progress};
use crate::load::closed::for_each_key;
use crate::load::{MILLION, Request, TTL, key, value};
use crate::report::{Bound, Report, SUBJECT, Table, Target};
use crate::servers::{Kind, Lab, Server};
use crate::system::{MB, Resident};
use trace::Shape;

const CASES: [(&str, &str, Shape); 3] = [
    ("zipf", "Zipf", Shape::Plain),
    ("scans", "Zipf with scans", Shape::Scans),
    ("moving", "Zipf with a hot set that moves", Shape::Moving),
];
const CONTENDERS: [(&str, Kind, &str); 5] = [
    (SUBJECT, Kind::Herdless, "allkeys-lfu"),
    ("Redis lfu", Kind::Redis, "allkeys-lfu"),
    ("Redis lru", Kind::Redis, "allkeys-lru"),
    ("Valkey lfu", Kind::Valkey, "allkeys-lfu"),
    ("Valkey lru", Kind::Valkey, "allkeys-lru"),
];
const READS: usize = 2_000_000;
/// Reads that fill the cache and are not counted.
const WARM_UP: usize = READS / 4;
const BATCH: usize = 100;
const VALUE_SIZE: usize = 273;
/// The anonymous RSS that every contender gets: room for about a tenth of the keys.
const BUDGET: f64 = 40.0 * MB;
const TOLERANCE: f64 = 0.02;
const ATTEMPTS: usize = 5;

pub fn names() -> Vec<String> {
    CASES.iter().map(|case| case.0.into()).collect()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let rounds = lab.options.rounds_or(1);
    let mut misses = Table::new("Misses at equal RSS, in percent of reads").charted("misses");
    let mut memory = Table::new("Memory at the end, in MB");
    let contenders: Vec<_> =
        CONTENDERS.iter().filter(|(_, kind, _)| lab.options.servers.contains(kind)).collect();
    let mut limits = HashMap::new();
    for (name, label, shape) in CASES.into_iter().filter(|case| lab.options.picks(case.0)) {
        let traces: Vec<_> =
            (0..rounds).map(|round| trace::generate(shape, MILLION, READS, round as u64)).collect();
        for (round, &&(contender, kind, policy)) in interleave(&contenders, rounds) {
            let cache = Cache { lab, kind, policy };
            let limit = limits.entry(contender).or_insert(BUDGET);
            if *limit == BUDGET {
                cache.calibrate(limit, overfill).context(contender)?;
            }
            let replayed = cache.calibrate(limit, |server| replay(server, &traces[round]));
            let (percent, resident) = replayed.context(contender).context(name)?;
            misses.row(label, Some(Target::Peers(Bound::AtMost(0.93)))).record(contender, percent);
            for (what, bytes) in
                [("RSS", resident.total), ("anonymous RSS", resident.anonymous), ("maxmemory", *limit)]
            {
                memory.row(&format!("{label}: {what}"), None).record(contender, bytes / MB);
            }
            progress(
                name,
                round,
                contender,
                format_args!("{percent:.2}% in {:.1} MB", resident.anonymous / MB),
            );
        }
    }
    let method = format!(
        "2M reads of 1M keys with Zipf exponent {}, the first quarter not counted. Each miss writes a \
         {VALUE_SIZE}-byte value with a TTL. Each contender's maxmemory is adjusted until it ends within {}% of \
         {} MB of anonymous RSS, which leaves out the program's code. herdless runs allkeys-lfu, and a ratio is \
         to the best policy of Redis and Valkey.",
        trace::EXPONENT,
        TOLERANCE * 100.0,
        BUDGET / MB
    );
    Ok(Report::new(rounds, method, [misses, memory]))
}

struct Cache<'a> {
    lab: &'a Lab,
    kind: Kind,
    policy: &'a str,
}

impl Cache<'_> {
    /// Repeats `work` on new servers, adjusting `limit`, until one ends with the budgeted memory.
    fn calibrate<T>(&self, limit: &mut f64, work: impl Fn(&Server) -> Result<T>) -> Result<(T, Resident)> {
        let mut tried = Vec::new();
        for _ in 0..ATTEMPTS {
            let flags = ["--maxmemory", &format!("{limit:.0}"), "--maxmemory-policy", self.policy];
            let server = self.lab.start(self.kind, &flags)?;
            let (outcome, resident) = (work(&server)?, server.resident()?);
            if (resident.anonymous / BUDGET - 1.0).abs() <= TOLERANCE {
                return Ok((outcome, resident));
            }
            tried.push(format!("{:.1} MB gave {:.1}", *limit / MB, resident.anonymous / MB));
            *limit *= BUDGET / resident.anonymous;
        }
        bail!("no maxmemory gave {} MB of anonymous RSS: {}", BUDGET / MB, tried.join(", "))
    }
}

/// A quick stand-in for a trace, for a first estimate of the limit.
fn overfill(server: &Server) -> Result<()> {
    for_each_key(
        server.port,
        &Request::set(server.kind, VALUE_SIZE),
        0..(1.5 * BUDGET) as u32 / VALUE_SIZE as u32,
    )
}

/// Reads the trace as a look-aside client does, and gives the percentage of misses.
fn replay(server: &Server, trace: &[u32]) -> Result<f64> {
    let mut client = Client::try_connect(server.port)?;
    let value = value(VALUE_SIZE);
    let mut requests = Vec::new();
    let (mut writes, mut counted) = (0, 0);
    for (number, batch) in trace.chunks(BATCH).enumerate() {
        let keys: Vec<String> = batch.iter().map(|&index| key(index)).collect();
        keys.iter().for_each(|key| requests.extend(encode(&["GET", key])));
        client.socket().write_all(&requests)?;
        for _ in 0..writes {
            let reply = client.try_read()?;
            ensure!(matches!(reply, Reply::Status(_)), "SET answered {reply}");
        }
        let mut missed = Vec::new();
        for key in &keys {
            match client.try_read()? {
                Reply::NilBulk if !missed.contains(&key) => missed.push(key),
                // Unbatched, the first miss would have stored the value by now.
                Reply::NilBulk => {}
                Reply::Bulk(bytes) if bytes == value.as_bytes() => {}
                other => bail!("GET answered {other}"),
            }
        }
        // The writes travel ahead of the next batch's reads.
        requests.clear();
        missed.iter().for_each(|key| requests.extend(encode(&["SET", key, &value, "EX", TTL])));
        writes = missed.len();
        if number * BATCH >= WARM_UP {
            counted += writes;
        }
    }
    Ok(100.0 * counted as f64 / (trace.len() - WARM_UP) as f64)
}
