//! The servers under memtier_benchmark, the load that users know.

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use itertools::iproduct;
use serde_json::Value;

use super::interleave;
use super::throughput::Data;
use crate::load::{TTL, key};
use crate::report::{AtLeast, Peers, Report, Table};
use crate::servers::{Kind, Lab, Server};
use crate::system::confine;

const CONNECTIONS: usize = 50;
const VALUE_BYTES: usize = 32;
const DATA: Data = Data::Strings(VALUE_BYTES);

struct Case {
    name: &'static str,
    pipeline: usize,
    /// For each write.
    reads: usize,
    /// Requests for each of `--seconds`. A count, because memtier idles for a second after a timed run.
    requests: f64,
}

const CASES: [Case; 4] = [
    Case { name: "p1/1:10", pipeline: 1, reads: 10, requests: 70e3 },
    Case { name: "p1/1:1", pipeline: 1, reads: 1, requests: 70e3 },
    Case { name: "p16/1:10", pipeline: 16, reads: 10, requests: 400e3 },
    Case { name: "p16/1:1", pipeline: 16, reads: 1, requests: 400e3 },
];

pub fn names() -> Vec<String> {
    CASES.map(|case| case.name.into()).into()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let rounds = lab.options.rounds_or(3);
    let mut per_cpu = Table::new("memtier: thousands of operations per server CPU-second");
    let mut per_wall = Table::new("Thousands of operations per second");
    let mut latencies = ["p50", "p99", "p99.9"].map(|name| Table::new(format!("{name}, in milliseconds")));
    let servers =
        lab.among(Kind::ALL).iter().map(|&kind| DATA.serve(lab, kind)).collect::<Result<Vec<_>>>()?;
    let picked = CASES.iter().filter(|case| lab.options.picks(case.name));
    for (case, (_, server)) in iproduct!(picked, interleave(&servers, rounds)) {
        let (totals, cost) =
            server.awake(|| server.cost(|| memtier(lab, server, case))).context(case.name)?;
        let (label, contender) =
            (format!("1:{}, pipeline {}", case.reads, case.pipeline), server.kind.name());
        per_cpu.record(
            &label,
            Peers(AtLeast(1.0)),
            contender,
            totals.operations / cost.cpu.as_secs_f64() / 1e3,
        );
        per_wall.record(&label, None, contender, totals.per_second / 1e3);
        for (table, latency) in latencies.iter_mut().zip(totals.latencies) {
            table.record(&label, None, contender, latency);
        }
    }
    let method = format!(
        "The server has one core and memtier_benchmark another, which it often fills before the server does. \
         {CONNECTIONS} connections, a fixed number of requests, and uniform draws from 1M keys of 16 bytes, each \
         with {VALUE_BYTES} bytes and a TTL. 1:10 is one write to ten reads. A ratio is to the best of Redis, \
         Valkey and Pogocache in the same round."
    );
    Ok(Report::new(rounds, method, [per_cpu, per_wall].into_iter().chain(latencies).collect::<Vec<_>>()))
}

struct Totals {
    operations: f64,
    per_second: f64,
    latencies: [f64; 3],
}

fn memtier(lab: &Lab, server: &Server, case: &Case) -> Result<Totals> {
    let (first, last) = (key(0), key(DATA.keys() - 1));
    let (prefix, minimum) = first.split_at(8);
    let each = (case.requests * lab.options.seconds.as_secs_f64() / CONNECTIONS as f64).ceil();
    // memcached answers pipelines several times faster in its binary protocol than in its text one.
    let protocol = if server.kind == Kind::Memcached { "memcache_binary" } else { "redis" };
    let json = tempfile::NamedTempFile::new()?;
    let mut command = Command::new(&lab.memtier.as_ref().context("memtier_benchmark is missing")?.path);
    command
        .args(["--server=127.0.0.1", &format!("--port={}", server.port), "--protocol", protocol])
        .args(["--threads=1", &format!("--clients={CONNECTIONS}"), &format!("--requests={each}")])
        .args(["--key-prefix", prefix, "--key-minimum", minimum, "--key-maximum", &last[prefix.len()..]])
        .args(["--distinct-client-seed", "--randomize", &format!("--pipeline={}", case.pipeline)])
        .args([format!("--ratio=1:{}", case.reads), format!("--data-size={VALUE_BYTES}")])
        .args([&format!("--expiry-range={TTL}-{TTL}"), "--json-out-file"])
        .arg(json.path());
    let output = confine(&mut command, lab.cores.load).output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "memtier_benchmark failed: {log}");
    read_totals(&log, &std::fs::read(json.path())?, each * CONNECTIONS as f64)
}

/// Reads memtier's results, unless it met an error or a miss or stopped short: it exits with 0 all the same.
fn read_totals(log: &str, json: &[u8], requests: f64) -> Result<Totals> {
    if let Some(line) = log.lines().find(|line| line.to_lowercase().contains("error")) {
        bail!("memtier_benchmark: {line}");
    }
    let results: Value = serde_json::from_slice(json).context("reading memtier_benchmark's results")?;
    let number = |path: &str| {
        let found = results.pointer(&format!("/ALL STATS/Totals/{path}")).and_then(Value::as_f64);
        found.with_context(|| format!("memtier_benchmark did not report {path}"))
    };
    ensure!(number("Misses~1sec")? == 0.0, "a read missed");
    let operations = number("Count")?;
    ensure!(operations == requests, "only {operations} of {requests} requests were answered");
    let latency = |name| number(&format!("Percentile Latencies/{name}"));
    let latencies = [latency("p50.00")?, latency("p99.00")?, latency("p99.90")?];
    Ok(Totals { operations, per_second: number("Ops~1sec")?, latencies })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn results(misses: f64) -> Vec<u8> {
        let latencies = serde_json::json!({"p50.00": 1.0, "p99.00": 2.0, "p99.90": 3.0});
        let totals = serde_json::json!({
            "Count": 100, "Ops/sec": 50.0, "Misses/sec": misses, "Percentile Latencies": latencies
        });
        serde_json::json!({"ALL STATS": {"Totals": totals}}).to_string().into_bytes()
    }

    #[test]
    fn only_a_clean_and_complete_run_counts() {
        let totals = read_totals("[RUN #1] Launching threads now...", &results(0.0), 100.0).unwrap();
        assert_eq!((totals.operations, totals.per_second, totals.latencies), (100.0, 50.0, [1.0, 2.0, 3.0]));
        assert!(read_totals("", &results(0.5), 100.0).is_err());
        assert!(read_totals("", &results(0.0), 101.0).is_err());
        assert!(read_totals("server handle error response: -ERR", &results(0.0), 100.0).is_err());
    }
}
