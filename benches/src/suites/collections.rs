//! Single commands on collections of millions of items.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use herdless_testkit::{Client, Reply, encode};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{interleave, send_all};
use crate::load::MILLION;
use crate::replicas::until;
use crate::report::{AtMost, Peers, Report, Table, Target};
use crate::servers::{Kind, Lab, Server};

const ITEMS: u32 = 2 * MILLION;
const NEVER_BEHIND: Target = Peers(AtMost(1.0));
/// Name, label, and whether members are added in the order of their scores.
const RANGES: [(&str, &str, bool); 2] =
    [("range/ordered", "Scores that rise, as times do", true), ("range/random", "Random scores", false)];
const TYPES: [(&str, &str); 5] = [
    ("saving/hash", "HSET"),
    ("saving/set", "SADD"),
    ("saving/zset", "ZADD"),
    ("saving/list", "RPUSH"),
    ("saving/stream", "XADD"),
];

pub fn names() -> Vec<String> {
    RANGES.iter().map(|case| case.0).chain(TYPES.iter().map(|case| case.0)).map(String::from).collect()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let (rounds, kinds) = (lab.options.rounds_or(3), lab.among(Kind::RESP));
    let mut ranges = Table::new("ZREMRANGEBYSCORE of half of 2M members, in ms of the server's CPU");
    for (_, label, is_ordered) in RANGES.into_iter().filter(|case| lab.options.picks(case.0)) {
        for (_, &kind) in interleave(&kinds, rounds) {
            let ms =
                remove_range(&lab.start(kind, &[])?, is_ordered).context(kind.name())?.as_secs_f64() * 1e3;
            ranges.record(label, NEVER_BEHIND, kind.name(), ms);
        }
    }
    let mut stalls =
        Table::new("BGSAVE and then a write to a collection of 2M items, in ms until both are answered");
    for (_, command) in TYPES.into_iter().filter(|case| lab.options.picks(case.0)) {
        for (_, &kind) in interleave(&kinds, rounds) {
            let dir = tempfile::tempdir()?;
            let server = lab.start(kind, &["--dir", &dir.path().to_string_lossy()])?;
            let ms = write_while_saving(&server, command).context(kind.name())?.as_secs_f64() * 1e3;
            stalls.record(command, NEVER_BEHIND, kind.name(), ms);
        }
    }
    let method = "Each measurement has a new server. Items have 15 bytes. BGSAVE and the write are sent together, so the time \
                  takes in a peer's fork.";
    Ok(Report::new(rounds, method, [ranges, stalls]))
}

/// The command that adds an item.
fn add(command: &str, number: u32, score: u32) -> Vec<u8> {
    let item = format!("member:{number:08}");
    match command {
        "HSET" => encode(&[command, "large", &item, "v"]),
        "ZADD" => encode(&[command, "large", &score.to_string(), &item]),
        "XADD" => encode(&[command, "large", "*", "f", &item]),
        _ => encode(&[command, "large", &item]),
    }
}

fn filled(server: &Server, command: &str, mut score: impl FnMut(u32) -> u32) -> Result<Client> {
    let mut client = server.connect();
    send_all(&mut client, ITEMS, |number| add(command, number, score(number)))?;
    server.settle().map(|()| client)
}

fn remove_range(server: &Server, is_ordered: bool) -> Result<Duration> {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut client =
        filled(server, "ZADD", |number| if is_ordered { number } else { rng.random_range(0..ITEMS) })?;
    let (reply, cost) = server.cost(|| Ok(client.run("ZREMRANGEBYSCORE large 0 (1000000")))?;
    ensure!(matches!(reply, Reply::Int(990_000..1_010_000)), "ZREMRANGEBYSCORE answered {reply}");
    Ok(cost.cpu)
}

fn write_while_saving(server: &Server, command: &str) -> Result<Duration> {
    let (mut client, started) = (filled(server, command, |number| number)?, Instant::now());
    let requests = [encode(&["BGSAVE"]), add(command, ITEMS, 0)];
    send_all(&mut client, 2, |index| requests[index as usize].clone())?;
    let stall = started.elapsed();
    // A peer's child must not outlive its directory.
    until("the save is over", || client.info_in("persistence", "rdb_bgsave_in_progress") == "0")?;
    Ok(stall)
}
