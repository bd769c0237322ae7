//! `COMPRESS` on real records: their memory, and the speed of reading them.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use herdless_testkit::encode;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, Zipf};

use super::start;
use crate::load::{TTL, bulk, key};
use crate::report::{AtLeast, AtMost, Peers, Table};
use crate::servers::{Kind, Lab, Server};
use crate::suites::interleave;
use crate::system::{MB, rss};

const RECORDS: usize = 40_000;
const PATIENCE: Duration = Duration::from_secs(20);
const PIPELINE: usize = 16;
const READING: Duration = Duration::from_secs(3);

pub fn run(lab: &Lab, path: &Path, rounds: usize) -> Result<Table> {
    let text = std::fs::read_to_string(path).with_context(|| format!("reading {}", path.display()))?;
    let records: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).take(RECORDS).collect();
    ensure!(!records.is_empty(), "{} has no records", path.display());
    let mean = records.iter().map(|record| record.len()).sum::<usize>() / records.len();
    let mut table =
        Table::new(format!("{} records of {mean} bytes on average, under COMPRESS", records.len()));
    for round in 0..rounds {
        let fill = |kind: &Kind| filled(lab, *kind, &records).context(kind.name());
        let servers = lab.among(Kind::RESP).iter().map(fill).collect::<Result<Vec<_>>>()?;
        std::thread::sleep(PATIENCE);
        for (server, empty) in &servers {
            let (name, grown) = (server.kind.name(), (rss(server)? - empty) / MB);
            table.record("MB of RSS, 20 s after writing", Peers(AtMost(0.45)), name, grown);
        }
        for (_, (server, _)) in interleave(&servers, round + 1).skip(round * servers.len()) {
            let (reads, cost) = server.cost(|| read(server, &records))?;
            let (name, rate) = (server.kind.name(), reads as f64 / cost.cpu.as_secs_f64());
            table.record("Zipf reads per CPU-second, pipeline 16", Peers(AtLeast(1.0)), name, rate);
        }
    }
    Ok(table)
}

/// A server that holds the records, and its RSS before it did.
fn filled(lab: &Lab, kind: Kind, records: &[&str]) -> Result<(Server, f64)> {
    let flags: &[&str] = if kind == Kind::Herdless { &["--rule", "* compress"] } else { &[] };
    let (server, empty) = start(lab, kind, flags)?;
    let mut client = server.connect();
    for (index, record) in (0..).zip(records) {
        client.send_bytes(&encode(&["SET", &key(index), record, "EX", TTL]));
        client.expect("+OK");
    }
    Ok((server, empty))
}

/// Reads for a while, checks every reply, and gives their number.
fn read(server: &Server, records: &[&str]) -> Result<usize> {
    let (mut client, started) = (server.connect(), Instant::now());
    let exchanges: Vec<_> =
        (0..).zip(records).map(|(index, record)| (encode(&["GET", &key(index)]), bulk(record))).collect();
    let mut ranks = Zipf::new(records.len() as f64, 0.99)?.sample_iter(SmallRng::seed_from_u64(1));
    let (mut requests, mut due, mut replies, mut reads) = (Vec::new(), Vec::new(), Vec::new(), 0);
    while started.elapsed() < READING {
        requests.clear();
        due.clear();
        for (request, reply) in ranks.by_ref().take(PIPELINE).map(|rank| &exchanges[rank as usize - 1]) {
            requests.extend_from_slice(request);
            due.extend_from_slice(reply.as_ref());
        }
        client.send_bytes(&requests);
        replies.resize(due.len(), 0);
        std::io::Read::read_exact(&mut client.socket(), &mut replies)?;
        ensure!(replies == due, "a record came back changed");
        reads += PIPELINE;
    }
    Ok(reads)
}
