//! The suites. Each lists its cases and turns the chosen ones into a report.

mod advice;
mod baseline;
mod collections;
mod commands;
mod costs;
mod herd;
mod latency;
mod memory;
mod memtier;
mod misses;
mod moves;
mod replication;
mod scripts;
mod store;
mod tags;
mod throughput;

use std::sync::mpsc::{TryRecvError, channel};
use std::thread::scope;

use anyhow::{Result, anyhow, ensure};
use herdless_testkit::{Client, Reply};

use crate::report::Report;
use crate::servers::Kind::{self, Baseline, Herdless, Memcached, Redis};
use crate::servers::Lab;

pub struct Suite {
    pub name: &'static str,
    pub about: &'static str,
    /// Those that it can use.
    pub servers: &'static [Kind],
    /// The names that `--only` picks from.
    pub cases: fn() -> Vec<String>,
    pub run: fn(&Lab) -> Result<Report>,
}

macro_rules! suite {
    ($name:ident, $servers:expr, $about:literal) => {
        Suite {
            name: stringify!($name),
            about: $about,
            servers: $servers,
            cases: $name::names,
            run: $name::run,
        }
    };
}

#[rustfmt::skip]
pub const SUITES: &[Suite] = &[
    suite!(throughput, Kind::STRINGS, "Operations per server CPU-second, under the project's own generator"),
    suite!(commands, Kind::RESP, "The same for HyperLogLog, geo, SORT, LCS, streams and hash-field expiry"),
    suite!(baseline, &[Herdless, Baseline], "The same for GET and SET, beside the build that --baseline names"),
    suite!(memtier, Kind::ALL, "The same and latency, under memtier_benchmark"),
    suite!(latency, Kind::RESP, "Tail latency at a fixed rate: steady, and through growth, mass expiry and FLUSHALL"),
    suite!(memory, &[Herdless, Redis, Kind::Valkey, Memcached], "Resident memory per key, at the memory limit and per idle connection"),
    suite!(misses, Kind::RESP, "Miss ratios of the eviction policies at equal memory"),
    suite!(collections, Kind::RESP, "A range removed from a huge sorted set, and a write to a huge collection during a save"),
    suite!(costs, &[Herdless, Redis], "Costs that could grow with all keys, with dead entries or with clients that do not read"),
    suite!(store, &[], "The store alone, in process: two threads against one"),
    suite!(scripts, &[Herdless], "GET on two threads, with and without a stream of short scripts"),
    suite!(tags, &[Herdless, Redis], "Invalidating a million values by a tag, and tagged writes and reads, beside sets on Redis"),
    suite!(advice, &[Herdless], "What watching for stampedes costs a hit, a miss and a write"),
    suite!(replication, replication::SERVERS, "SET with a replica, a full sync, and the pause of an upgrade, beside Valkey"),
    suite!(moves, &[Herdless], "Latency on a cluster's node while half its keys move"),
    suite!(herd, &[Herdless, Redis, Memcached], "Stampedes: origin load and readers' waits under each technique"),
];

/// Every contender once per round, each round starting one further on, so that drift favours nobody.
fn interleave<T>(contenders: &[T], rounds: usize) -> impl Iterator<Item = (usize, &T)> + Clone {
    (0..rounds).flat_map(move |round| {
        contenders.iter().cycle().skip(round).take(contenders.len()).map(move |contender| (round, contender))
    })
}

/// Sends a command for each number, a thousand at a time.
fn send_all(client: &mut Client, count: u32, mut command: impl FnMut(u32) -> Vec<u8>) -> Result<()> {
    for first in (0..count).step_by(1000) {
        let numbers = first..count.min(first + 1000);
        client.send_bytes(&numbers.clone().flat_map(&mut command).collect::<Vec<_>>());
        for reply in numbers.map(|_| client.read()) {
            ensure!(!matches!(reply, Reply::Error(_)), "a command answered {reply}");
        }
    }
    Ok(())
}

/// Repeats `step` on another thread for the length of `work`.
fn meanwhile<T>(mut step: impl FnMut() -> Result<()> + Send, work: impl FnOnce() -> Result<T>) -> Result<T> {
    scope(|threads| {
        // Dropping `working` ends the steps, even if `work` panics.
        let (working, watch) = channel::<()>();
        let steps = threads.spawn(move || -> Result<()> {
            while watch.try_recv() == Err(TryRecvError::Empty) {
                step()?;
            }
            Ok(())
        });
        let outcome = work();
        drop(working);
        steps.join().map_err(|_| anyhow!("the second thread panicked"))??;
        outcome
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_round_has_everyone_in_a_new_order() {
        let order: String = super::interleave(&['a', 'b', 'c'], 4).map(|(_, name)| name).collect();
        assert_eq!(order, "abcbcacababc");
        assert_eq!(super::interleave::<char>(&[], 2).count(), 0);
    }
}
