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

struct Case {
    name: String,
    label: String,
    data: Data,
    keys: u32,
    pipeline: usize,
    /// Requests for each of `--seconds`. A count, because memtier idles for a second after a timed run.
    requests: f64,
    flags: Vec<String>,
}

fn cases() -> Vec<Case> {
    let case = |name: &str, what: &str, size: usize, pipeline: usize, reads: usize| Case {
        name: format!("{name}/p{pipeline}/1:{reads}"),
        label: format!("{what}, 1:{reads}, pipeline {pipeline}"),
        data: Data::Strings(size),
        keys: Data::Strings(size).keys(),
        pipeline,
        requests: match (size, pipeline) {
            (10_000.., _) => 10e3,
            (_, 1) => 70e3,
            (1000.., _) => 250e3,
            _ => 400e3,
        },
        flags: vec![
            format!("--ratio=1:{reads}"),
            format!("--data-size={size}"),
            format!("--expiry-range={TTL}-{TTL}"),
        ],
    };
    let mut cases = Vec::new();
    for (name, what, size) in [("100kb", "100 KB", 102_400), ("1kb", "1 KB", 1024), ("32b", "32 B", 32)] {
        let shapes = [(1, 10), (1, 1), (16, 10), (16, 1)];
        cases.splice(..0, shapes.map(|(pipeline, reads)| case(name, what, size, pipeline, reads)));
    }
    cases.insert(4, Case { keys: 1, ..case("hot", "One hot key", 32, 16, 10) });
    cases.push(Case {
        name: "xget".into(),
        label: "XGET 32 B, pipeline 16".into(),
        data: Data::Refreshable,
        flags: vec!["--command=XGET __key__".into()],
        ..case("", "", 32, 16, 0)
    });
    cases
}

pub fn names() -> Vec<String> {
    cases().into_iter().map(|case| case.name).collect()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let rounds = lab.options.rounds_or(3);
    let mut per_cpu = Table::new("memtier: thousands of operations per server CPU-second").charted("memtier");
    let mut per_wall = Table::new("Thousands of operations per second");
    let mut latencies = ["p50", "p99", "p99.9"].map(|name| Table::new(format!("{name}, in milliseconds")));
    let picked: Vec<_> = cases().into_iter().filter(|case| lab.options.picks(&case.name)).collect();
    for group in picked.chunk_by(|one, next| one.data == next.data) {
        let is_xget = group[0].data == Data::Refreshable;
        let kinds = lab.among(if is_xget { &[Kind::Herdless] } else { Kind::ALL });
        let servers = kinds.iter().map(|&kind| group[0].data.serve(lab, kind)).collect::<Result<Vec<_>>>()?;
        for (case, (_, server)) in iproduct!(group, interleave(&servers, rounds)) {
            let measured = server.awake(|| {
                let measured = server.cost(|| memtier(lab, server, case))?;
                // memtier cannot tell an XGET's miss from its hit, so ask the server.
                if is_xget {
                    let info = server.connect().run("INFO stampede").text();
                    let misses: Vec<_> = info.lines().filter(|line| line.contains("misses:")).collect();
                    let none = !misses.is_empty() && misses.iter().all(|line| line.ends_with(":0"));
                    ensure!(none, "INFO stampede should count no misses, and has {misses:?}");
                }
                Ok(measured)
            });
            let (totals, cost) = measured.context(case.name.clone())?;
            let (contender, by_cpu) = (server.kind.name(), totals.operations / cost.cpu.as_secs_f64() / 1e3);
            let target = (!is_xget).then_some(Peers(AtLeast(1.0)));
            per_cpu.record(&case.label, target, contender, by_cpu);
            per_wall.record(&case.label, None, contender, totals.per_second / 1e3);
            for (table, latency) in latencies.iter_mut().zip(totals.latencies) {
                table.record(&case.label, None, contender, latency);
            }
        }
    }
    let method = format!(
        "The server has one core and memtier_benchmark another, which it often fills before the server does. \
         {CONNECTIONS} connections, a fixed number of requests, and uniform draws from 1M keys of 16 bytes \
         (5,000 for 100 KB values), each with a TTL. 1:10 is one write to ten reads. A ratio is to the best \
         of Redis, Valkey and Pogocache in the same round."
    );
    Ok(Report::new(rounds, method, [per_cpu, per_wall].into_iter().chain(latencies).collect::<Vec<_>>()))
}

struct Totals {
    operations: f64,
    per_second: f64,
    latencies: [f64; 3],
}

fn memtier(lab: &Lab, server: &Server, case: &Case) -> Result<Totals> {
    let (first, last) = (key(0), key(case.keys - 1));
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
        .args(&case.flags)
        .arg("--json-out-file")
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
