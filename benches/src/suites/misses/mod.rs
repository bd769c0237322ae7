//! Miss ratios of eviction policies that are given the same measured memory.

mod origin;
mod rare;
mod recorded;
mod trace;

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use herdless_testkit::{Reply, encode};

use super::interleave;
use crate::load::closed::for_each_key;
use crate::load::{MILLION, Request, TTL, key, value};
use crate::report::{AtMost, Peers, Report, SUBJECT, Table};
use crate::servers::{Kind, Lab, Server};
use crate::system::{MB, status_bytes};
use trace::Shape;

/// Name, label, shape and the bound on the ratio to the peers.
const CASES: [(&str, &str, Shape, f64); 3] = [
    ("zipf", "Zipf", Shape::Plain, 0.93),
    ("scans", "Zipf with scans", Shape::Scans, 0.99),
    ("moving", "Zipf with a hot set that moves", Shape::Moving, 1.0),
];
const CONTENDERS: [Contender; 5] = [
    Contender { name: SUBJECT, kind: Kind::Herdless, policy: None },
    Contender { name: "Redis lfu", kind: Kind::Redis, policy: Some("allkeys-lfu") },
    Contender { name: "Redis lru", kind: Kind::Redis, policy: Some("allkeys-lru") },
    Contender { name: "Valkey lfu", kind: Kind::Valkey, policy: Some("allkeys-lfu") },
    Contender { name: "Valkey lru", kind: Kind::Valkey, policy: Some("allkeys-lru") },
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
    CASES.iter().map(|case| case.0).chain(["recorded", "origin", "rare"]).map(String::from).collect()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let rounds = lab.options.rounds_or(1);
    let mut misses = Table::new("Misses at equal RSS, in percent of reads").charted("misses");
    let mut memory = Table::new("The maxmemory that gave that RSS, in MB");
    let contenders: Vec<_> =
        CONTENDERS.iter().filter(|contender| lab.options.servers.contains(&contender.kind)).collect();
    let mut limits = HashMap::new();
    for (name, label, shape, bound) in CASES.into_iter().filter(|case| lab.options.picks(case.0)) {
        let traces: Vec<_> =
            (0..rounds).map(|round| trace::generate(shape, MILLION, READS, round as u64)).collect();
        for (round, cache) in interleave(&contenders, rounds) {
            let contender = cache.name;
            let limit = limits.entry(contender).or_insert(BUDGET);
            if *limit == BUDGET {
                cache.calibrate(lab, limit, overfill).context(contender)?;
            }
            let replayed =
                cache.calibrate(lab, limit, |server| replay(server, &traces[round], VALUE_SIZE, WARM_UP));
            misses.record(label, Peers(AtMost(bound)), contender, replayed.context(contender).context(name)?);
            memory.record(label, None, contender, *limit / MB);
        }
    }
    let method = format!(
        "2M reads of 1M keys with Zipf exponent {}, the first quarter not counted. Each miss writes a \
         {VALUE_SIZE}-byte value with a TTL. Each contender's maxmemory is adjusted until it ends within {}% of \
         {} MB of anonymous RSS, which leaves out the program's code. herdless runs its default policy, and a ratio is \
         to the best policy of Redis and Valkey. {} {}",
        trace::EXPONENT,
        TOLERANCE * 100.0,
        BUDGET / MB,
        recorded::METHOD,
        origin::METHOD
    );
    let mut tables = vec![misses, memory];
    if lab.options.picks("recorded") {
        ensure!(lab.options.only.is_empty() || !lab.options.trace.is_empty(), "recorded needs --trace");
        tables.push(recorded::run(lab, &contenders, rounds)?);
    }
    if lab.options.picks("origin") {
        tables.push(origin::run(lab, &contenders, rounds)?);
    }
    if lab.options.picks("rare") && lab.options.servers.contains(&Kind::Herdless) {
        tables.push(rare::run(lab, rounds)?);
    }
    Ok(Report::new(rounds, method, tables))
}

struct Contender {
    name: &'static str,
    kind: Kind,
    /// `None` for the default.
    policy: Option<&'static str>,
}

impl Contender {
    fn start(&self, lab: &Lab, limit: f64) -> Result<Server> {
        let limit = format!("{limit:.0}");
        let policy = self.policy.into_iter().flat_map(|policy| ["--maxmemory-policy", policy]);
        lab.start(self.kind, &["--maxmemory", &limit].into_iter().chain(policy).collect::<Vec<_>>())
    }

    /// Repeats `work` on new servers, adjusting `limit`, until one ends with the budgeted memory.
    fn calibrate<T>(&self, lab: &Lab, limit: &mut f64, work: impl Fn(&Server) -> Result<T>) -> Result<T> {
        let mut tried = Vec::new();
        for _ in 0..ATTEMPTS {
            let server = self.start(lab, *limit)?;
            let (outcome, resident) = (work(&server)?, status_bytes(server.id(), "RssAnon")?);
            if (resident / BUDGET - 1.0).abs() <= TOLERANCE {
                return Ok(outcome);
            }
            tried.push(format!("{:.1} MB gave {:.1}", *limit / MB, resident / MB));
            *limit *= BUDGET / resident;
        }
        bail!("no maxmemory gave {} MB of anonymous RSS: {}", BUDGET / MB, tried.join(", "))
    }
}

/// A quick stand-in for a trace, for a first estimate of the limit.
fn overfill(server: &Server) -> Result<()> {
    let keys = (1.5 * BUDGET) as u32 / VALUE_SIZE as u32;
    for_each_key(server.port, &Request::set(server.kind, VALUE_SIZE), 0..keys)
}

/// Reads the trace as a look-aside client does, and gives the percentage of misses after the first `warm_up` reads.
fn replay(server: &Server, trace: &[u32], size: usize, warm_up: usize) -> Result<f64> {
    let mut client = server.connect();
    let value = value(size);
    // A peer counts its buffers as used memory, so they are kept small.
    let batch_len = (BATCH * VALUE_SIZE / size).max(1);
    let mut requests = Vec::new();
    let (mut writes, mut counted) = (0, 0);
    for (number, batch) in trace.chunks(batch_len).enumerate() {
        let keys: Vec<String> = batch.iter().map(|&index| key(index)).collect();
        keys.iter().for_each(|key| requests.extend(encode(&["GET", key])));
        client.send_bytes(&requests);
        (0..writes).for_each(|_| client.expect("+OK"));
        let mut missed = Vec::new();
        for key in &keys {
            match client.read() {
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
        if number * batch_len >= warm_up {
            counted += writes;
        }
    }
    Ok(100.0 * counted as f64 / (trace.len() - warm_up) as f64)
}
