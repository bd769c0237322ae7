//! Resident memory: per key, at the memory limit, and per idle connection.

mod compression;
mod limit;

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use herdless_testkit::Client;
use itertools::chain;

use super::interleave;
use crate::load::closed::for_each_key;
use crate::load::{MILLION, Request, key};
use crate::report::stats::figure;
use crate::report::{Absolute, AtMost, Bound, Peers, Report, Table, Under};
use crate::servers::{Kind, Lab, Server};
use crate::system::{MB, rss};

/// Name, keys, value size and the bound on the ratio to the peers.
const PER_KEY: [(&str, u32, usize, Bound); 9] = [
    ("value/32", MILLION, 32, AtMost(0.72)),
    ("value/100", MILLION, 100, AtMost(0.8)),
    ("value/273", MILLION, 273, AtMost(0.88)),
    ("value/1000", MILLION, 1000, AtMost(1.0)),
    ("keys/100k", 100_000, 32, Under(1.0)),
    ("keys/300k", 300_000, 32, Under(1.0)),
    ("keys/700k", 700_000, 32, Under(1.0)),
    ("keys/1500k", 1_500_000, 32, Under(1.0)),
    ("keys/2500k", 2_500_000, 32, Under(1.0)),
];
/// Time to finish a rehash and hand back freed pages.
const SETTLE: Duration = Duration::from_secs(1);

const IDLE_CONNECTIONS: usize = 10_000;
/// Redis and Valkey shrink a connection's buffers after it has been idle for some seconds.
const IDLE_TIME: Duration = Duration::from_secs(6);

pub fn names() -> Vec<String> {
    chain!(PER_KEY.map(|case| case.0), limit::NAMES, ["compress", "idle"]).map(String::from).collect()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let rounds = lab.options.rounds_or(1);
    let mut per_key = Table::new("Bytes of RSS per key").charted("memory");
    let mut other = Table::new("Other measures");

    for (name, keys, size, bound) in PER_KEY.into_iter().filter(|case| lab.options.picks(case.0)) {
        let label = format!("{} keys, {} B values", figure(keys.into()), figure(size as f64));
        for _ in 0..rounds {
            let fill = |kind: &Kind| filled(lab, *kind, keys, size).context(kind.name()).context(name);
            let servers = lab
                .among(&[Kind::RESP, &[Kind::Memcached]].concat())
                .iter()
                .map(fill)
                .collect::<Result<Vec<_>>>()?;
            sleep(SETTLE);
            for (server, empty) in servers {
                let bytes = (rss(&server)? - empty) / f64::from(keys);
                per_key.record(&label, Peers(bound), server.kind.name(), bytes);
                if name == PER_KEY[0].0 {
                    other.record("MB when empty", None, server.kind.name(), empty / MB);
                }
            }
        }
    }

    let kinds = lab.among(Kind::RESP);
    for (_, &kind) in interleave(&kinds, rounds).filter(|_| lab.options.picks("idle")) {
        let kilobytes = per_idle_connection(lab, kind).context(kind.name()).context("idle")? / 1024.0;
        let target = Absolute(Under(8.0));
        other.record("KB per idle connection, of 10,000", target, kind.name(), kilobytes);
    }

    let method = format!(
        "Figures per key and per connection are the growth in RSS from the empty server. Keys have 16 bytes and \
         a TTL, and each is read back once. {} Each idle connection has run a GET. A ratio is to the better of \
         Redis and Valkey.",
        limit::method()
    );
    let mut tables = vec![per_key, limit::run(lab, rounds)?, other];
    if lab.options.picks("compress") {
        match &lab.options.records {
            Some(path) => tables.push(compression::run(lab, path, rounds)?),
            None => ensure!(lab.options.only.is_empty(), "compress needs --records"),
        }
    }
    Ok(Report::new(rounds, method, tables))
}

/// A server that holds the keys, and its RSS before it did.
fn filled(lab: &Lab, kind: Kind, keys: u32, size: usize) -> Result<(Server, f64)> {
    let (server, empty) = start(lab, kind, &[])?;
    for_each_key(server.port, &Request::set(kind, size), 0..keys)?;
    for_each_key(server.port, &Request::get(kind, size), 0..keys)?;
    Ok((server, empty))
}

/// A new server, and its RSS. It may listen before it has finished starting, so this waits for a reply.
fn start(lab: &Lab, kind: Kind, flags: &[&str]) -> Result<(Server, f64)> {
    let server = lab.start(kind, flags)?;
    for_each_key(server.port, &Request::set(kind, 1), 0..1)?;
    rss(&server).map(|empty| (server, empty))
}

fn per_idle_connection(lab: &Lab, kind: Kind) -> Result<f64> {
    let (server, before) = start(lab, kind, &[])?;
    let connect = |_| {
        let mut client =
            Client::try_connect(server.port).context("connecting; is `ulimit -Hn` over 10,200?")?;
        client.check(&format!("GET {}", key(0)), "'x'");
        Ok(client)
    };
    let clients = (0..IDLE_CONNECTIONS).map(connect).collect::<Result<Vec<_>>>()?;
    sleep(IDLE_TIME);
    Ok((rss(&server)? - before) / clients.len() as f64)
}
