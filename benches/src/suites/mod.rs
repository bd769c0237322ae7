//! The suites. Each lists its cases and turns the chosen ones into a report.

mod advice;
mod baseline;
mod collections;
mod commands;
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

use anyhow::Result;
use clap::ValueEnum;

use crate::report::Report;
use crate::servers::{Kind, Lab};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    /// Every suite below, but `baseline` only with --baseline
    All,
    /// Operations per server CPU-second, under the project's own generator
    Throughput,
    /// The same for HyperLogLog, geo, SORT, LCS, streams and hash-field expiry
    Commands,
    /// The same for GET and SET, beside the build that --baseline names
    Baseline,
    /// The same and latency, under memtier_benchmark
    Memtier,
    /// Tail latency at a fixed rate: steady, and through growth, mass expiry and FLUSHALL
    Latency,
    /// Resident memory per key, at the memory limit and per idle connection
    Memory,
    /// Miss ratios of the eviction policies at equal memory
    Misses,
    /// A range removed from a huge sorted set, and a write to a huge collection during a save
    Collections,
    /// The store alone, in process: two threads against one
    Store,
    /// GET on two threads, with and without a stream of short scripts
    Scripts,
    /// Invalidating a million values by a tag, and tagged writes and reads, beside sets on Redis
    Tags,
    /// What watching for stampedes costs a hit, a miss and a write
    Advice,
    /// SET with a replica, a full sync, and the pause of an upgrade, beside Valkey
    Replication,
    /// Latency on a cluster's node while half its keys move
    Moves,
    /// Stampedes: origin load and readers' waits under each technique
    Herd,
}

impl Suite {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The servers that it can use.
    pub fn servers(self) -> &'static [Kind] {
        match self {
            Suite::Throughput | Suite::Commands | Suite::Latency | Suite::Misses | Suite::Collections => {
                Kind::RESP
            }
            Suite::Baseline => &[Kind::Herdless, Kind::Baseline],
            Suite::Store => &[],
            Suite::Advice | Suite::Scripts | Suite::Moves => &[Kind::Herdless],
            Suite::Replication => replication::SERVERS,
            Suite::Tags => &[Kind::Herdless, Kind::Redis],
            Suite::Herd => &[Kind::Herdless, Kind::Redis, Kind::Memcached],
            Suite::All | Suite::Memtier | Suite::Memory => Kind::ALL,
        }
    }

    /// The names that `--only` picks from.
    pub fn cases(self) -> Vec<String> {
        match self {
            Suite::All => unreachable!("`all` is replaced by its suites"),
            Suite::Throughput => throughput::names(),
            Suite::Commands => commands::names(),
            Suite::Baseline => baseline::names(),
            Suite::Memtier => memtier::names(),
            Suite::Latency => latency::names(),
            Suite::Memory => memory::names(),
            Suite::Misses => misses::names(),
            Suite::Collections => collections::names(),
            Suite::Store => store::names(),
            Suite::Scripts => scripts::names(),
            Suite::Tags => tags::names(),
            Suite::Advice => advice::names(),
            Suite::Replication => replication::names(),
            Suite::Moves => moves::names(),
            Suite::Herd => herd::names(),
        }
    }

    pub fn run(self, lab: &Lab) -> Result<Report> {
        match self {
            Suite::All => unreachable!("`all` is replaced by its suites"),
            Suite::Throughput => throughput::run(lab),
            Suite::Commands => commands::run(lab),
            Suite::Baseline => baseline::run(lab),
            Suite::Memtier => memtier::run(lab),
            Suite::Latency => latency::run(lab),
            Suite::Memory => memory::run(lab),
            Suite::Misses => misses::run(lab),
            Suite::Collections => collections::run(lab),
            Suite::Store => store::run(lab),
            Suite::Scripts => scripts::run(lab),
            Suite::Tags => tags::run(lab),
            Suite::Advice => advice::run(lab),
            Suite::Replication => replication::run(lab),
            Suite::Moves => moves::run(lab),
            Suite::Herd => herd::run(lab),
        }
    }
}

/// Every contender once per round, each round starting one further on, so that drift favours nobody.
fn interleave<T>(contenders: &[T], rounds: usize) -> impl Iterator<Item = (usize, &T)> {
    (0..rounds).flat_map(move |round| {
        contenders.iter().cycle().skip(round).take(contenders.len()).map(move |contender| (round, contender))
    })
}

/// Shows one finished measurement.
fn progress(case: &str, round: usize, contender: &str, result: std::fmt::Arguments) {
    eprintln!("{case:<22} round {}  {contender:<22} {result}", round + 1);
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
