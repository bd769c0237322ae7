//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::servers::Kind;
use crate::suites::SUITES;

/// Benchmarks herdless beside Redis, Valkey, memcached and Pogocache, on loopback.
#[derive(Parser)]
#[command(name = "herdless-bench")]
pub struct Options {
    #[arg(value_parser = suite_names())]
    pub suite: String,
    /// Cases to run: `get/p16` is one case, and `get` every case under it. An unknown name lists them all
    #[arg(long, value_delimiter = ',', value_name = "CASES")]
    pub only: Vec<String>,
    /// Servers to run, in the suites that have a use for them
    #[arg(long, value_delimiter = ',', default_value = "herdless,redis,valkey,memcached,pogocache,no-store")]
    pub servers: Vec<Kind>,
    /// Interleaved rounds [default: 3; 7 for baseline and advice; 1 for memory, misses, costs, herd, growth, sync and upgrade]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Length of one measurement. Ignored by memory, misses, moves, herd and latency's events, whose work is fixed
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    pub seconds: Duration,
    /// Keys that a sync, an upgrade or a move has to copy [default: 5,000,000 in replication; otherwise 1,000,000]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..100_000_000))]
    pub keys: Option<u32>,
    /// The server to measure [default: build it in release mode]
    #[arg(long, value_name = "PATH")]
    pub herdless: Option<PathBuf>,
    /// Another build of herdless, for the suite `baseline`
    #[arg(long, value_name = "PATH")]
    pub baseline: Option<PathBuf>,
    /// A recorded trace for `misses`: one big-endian 32-bit key per access, plain or as .xz. May be repeated
    #[arg(long, value_name = "PATH")]
    pub trace: Vec<PathBuf>,
    /// Real values for `memory`'s case `compress`, one a line
    #[arg(long, value_name = "PATH")]
    pub records: Option<PathBuf>,
    /// Where the tables and charts go
    #[arg(long, default_value = "target/bench", value_name = "DIR")]
    pub out: PathBuf,
}

impl Options {
    /// `--rounds`, or else the suite's default.
    pub fn rounds_or(&self, default: usize) -> usize {
        self.rounds.map_or(default, usize::from)
    }

    /// Whether `--only` leaves this case in.
    pub fn picks(&self, case: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| covers(name, case))
    }

    /// Refuses a name in `--only` that would pick nothing.
    pub fn check_only(&self, cases: &[String]) -> Result<()> {
        for name in &self.only {
            let known = cases.iter().any(|case| covers(name, case));
            ensure!(known, "no case is called {name}. The cases are: {}", cases.join(" "));
        }
        Ok(())
    }
}

fn suite_names() -> PossibleValuesParser {
    let all = PossibleValue::new("all").help("Every suite below, but `baseline` only with --baseline");
    [all]
        .into_iter()
        .chain(SUITES.iter().map(|suite| PossibleValue::new(suite.name).help(suite.about)))
        .into()
}

fn covers(name: &str, case: &str) -> bool {
    case.strip_prefix(&name.to_lowercase()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.01..=3600.0).contains(&seconds), "must be from 0.01 to 3600");
    Ok(Duration::from_secs_f64(seconds))
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_name_covers_whole_segments_only() {
        assert!(covers("get", "get/p16"));
        assert!(covers("GET/p16", "get/p16"));
        assert!(!covers("get/p1", "get/p16"));
        assert!(!covers("get", "mget"));
    }
}
