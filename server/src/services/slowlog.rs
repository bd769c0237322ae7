//! The record of slow commands, for `SLOWLOG` and `LATENCY`.

use std::collections::{BTreeMap, VecDeque};

use parking_lot::Mutex;

use crate::config::Settings;
use crate::shared::client::Client;

const SPIKES_KEPT: usize = 160;

#[derive(Clone)]
pub struct SlowCommand {
    pub id: i64,
    pub unix_seconds: i64,
    pub micros: u64,
    pub args: Vec<Vec<u8>>,
    pub peer: String,
    pub client_name: String,
}

/// The commands of one kind that passed `latency-monitor-threshold`.
#[derive(Clone, Default)]
pub struct Spikes {
    /// The worst milliseconds of each Unix second, oldest first.
    pub recent: VecDeque<(i64, i64)>,
    pub worst_ms: i64,
}

#[derive(Default)]
pub struct SlowLog {
    /// The next id, and the entries newest first.
    pub commands: Mutex<(i64, VecDeque<SlowCommand>)>,
    pub spikes: Mutex<BTreeMap<&'static str, Spikes>>,
}

fn abridged(args: &[&[u8]], settings: &Settings) -> Vec<Vec<u8>> {
    let kept =
        if args.len() > settings.slowlog_arguments { settings.slowlog_arguments - 1 } else { args.len() };
    let cut = |arg: &&[u8]| match arg.split_at_checked(settings.slowlog_argument_bytes) {
        Some((start, rest)) if !rest.is_empty() => {
            [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => arg.to_vec(),
    };
    let rest =
        (kept < args.len()).then(|| format!("... ({} more arguments)", args.len() - kept).into_bytes());
    args[..kept].iter().map(cut).chain(rest).collect()
}

impl SlowLog {
    #[cold]
    pub fn add(&self, client: &Client, args: &[&[u8]], unix_ms: i64, micros: u64, settings: &Settings) {
        let (next_id, commands) = &mut *self.commands.lock();
        commands.push_front(SlowCommand {
            id: *next_id,
            unix_seconds: unix_ms / 1000,
            micros,
            args: abridged(args, settings),
            peer: client.endpoints.peer.clone(),
            client_name: client.identity.lock().name.clone(),
        });
        *next_id += 1;
        commands.truncate(settings.slowlog_length as usize);
    }

    #[cold]
    pub fn add_spike(&self, kind: &'static str, unix_ms: i64, micros: u64) {
        let (second, ms) = (unix_ms / 1000, (micros / 1000) as i64);
        let mut spikes = self.spikes.lock();
        let spikes = spikes.entry(kind).or_default();
        spikes.worst_ms = spikes.worst_ms.max(ms);
        match spikes.recent.back_mut() {
            Some((last, worst)) if *last == second => *worst = ms.max(*worst),
            _ => spikes.recent.push_back((second, ms)),
        }
        if spikes.recent.len() > SPIKES_KEPT {
            spikes.recent.pop_front();
        }
    }
}
