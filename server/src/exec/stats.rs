//! The server's own counters. The store has its own.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use herdless_store::Tallies;
use parking_lot::Mutex;

use super::latencies::Latencies;
use super::{Spec, Table};
use crate::platform::host;
use crate::platform::rates::Rates;

/// Scripts can make up error codes, so only this many are counted apart.
const ERROR_CODES_KEPT: usize = 128;
const ERROR_CODE_BYTES: usize = 32;

/// An index into [`Stats::counters`].
#[derive(Clone, Copy)]
pub enum Stat {
    Connections,
    RejectedConnections,
    Commands,
    InputBytes,
    OutputBytes,
    /// Turns that brought input, and turns that sent output.
    Reads,
    Writes,
    ErrorReplies,
    QueryBufferDisconnections,
    OutputBufferDisconnections,
    IdleDisconnections,
    EvictedClients,
    UnconfirmedWrites,
    Restores,
    /// The first of the counters per command.
    PerCommand,
}

/// What is counted for each command.
#[derive(Clone, Copy)]
pub enum CommandStat {
    Calls,
    Micros,
    Rejected,
    Failed,
}

impl CommandStat {
    const COUNT: usize = 4;

    /// An index into [`Stats::counters`].
    #[inline]
    pub fn of(self, spec: &Spec) -> usize {
        Stat::PerCommand as usize + spec.id * Self::COUNT + self as usize
    }
}

pub struct Stats {
    pub counters: Tallies,
    pub errors: Mutex<BTreeMap<String, u64>>,
    pub latencies: Latencies,
    pub peak_memory: AtomicU64,
    /// What the process took before it had keys or clients.
    pub startup_memory: u64,
    /// Compaction counts as running until this time.
    pub compacts_until_us: AtomicU64,
    /// Of commands, input bytes and output bytes.
    pub rates: Rates<3>,
}

impl Stats {
    pub fn new(commands: &Table, workers: usize) -> Stats {
        Stats {
            counters: Tallies::new(Stat::PerCommand as usize + commands.all().count() * CommandStat::COUNT),
            errors: Mutex::default(),
            latencies: Latencies::new(commands.all().count(), workers),
            peak_memory: AtomicU64::new(0),
            startup_memory: host::resident_memory(),
            compacts_until_us: AtomicU64::new(0),
            rates: Rates::default(),
        }
    }

    /// Takes the samples behind rates and peaks. One worker calls it at each tick.
    pub fn sample(&self, now_us: u64, used_memory: u64) {
        self.peak_memory.fetch_max(used_memory, Relaxed);
        let counts = [Stat::Commands, Stat::InputBytes, Stat::OutputBytes]
            .map(|stat| self.counters.lifetime(stat as usize));
        self.rates.sample(now_us, counts);
    }

    pub fn reset(&self) {
        self.counters.reset();
        self.latencies.reset();
        self.errors.lock().clear();
        self.peak_memory.store(0, Relaxed);
    }

    /// Counts an error reply under its code.
    pub fn count_error(&self, text: &[u8]) {
        let code = text.split(|byte| *byte == b' ').next().unwrap_or_default();
        let is_code = code.len() < text.len() && (1..=ERROR_CODE_BYTES).contains(&code.len());
        let code = if is_code { code } else { b"ERR" };
        let code = code
            .iter()
            .map(|byte| if byte.is_ascii_alphanumeric() { char::from(*byte) } else { '_' })
            .collect();
        let mut errors = self.errors.lock();
        if errors.len() < ERROR_CODES_KEPT || errors.contains_key(&code) {
            *errors.entry(code).or_default() += 1;
        }
    }
}
