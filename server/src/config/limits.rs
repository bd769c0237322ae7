//! `client-output-buffer-limit` and `maxmemory-clients`.

use std::fmt;

use super::{Settings, value};

/// Bytes of unsent output at which a client is closed: at once, or after some seconds. 0 is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: u64,
    pub soft: u64,
    pub soft_seconds: u64,
}

/// For normal clients, replicas and subscribers.
#[derive(Clone, Copy, Debug)]
pub struct OutputLimits([OutputLimit; 3]);

const CLASSES: [(&str, usize); 4] = [("normal", 0), ("slave", 1), ("replica", 1), ("pubsub", 2)];

impl Default for OutputLimits {
    fn default() -> OutputLimits {
        let limit = |hard_mb: u64| OutputLimit { hard: hard_mb << 20, soft: hard_mb << 18, soft_seconds: 60 };
        OutputLimits([OutputLimit::default(), limit(256), limit(32)])
    }
}

impl OutputLimits {
    pub fn of(&self, gets_pushes: bool) -> OutputLimit {
        self.0[if gets_pushes { 2 } else { 0 }]
    }

    pub fn of_replicas(&self) -> OutputLimit {
        self.0[1]
    }
}

pub fn set(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    let (limits, []) = words.as_chunks() else {
        return Err("Wrong number of arguments in buffer limit configuration.".into());
    };
    for [class, hard, soft, seconds] in limits {
        let class = value::one_of(&CLASSES)(class)
            .map_err(|_| "Invalid client class specified in buffer limit configuration.")?;
        let bytes = |text| value::memory(0..=u64::MAX)(text).ok();
        let limit = || {
            Some(OutputLimit { hard: bytes(hard)?, soft: bytes(soft)?, soft_seconds: seconds.parse().ok()? })
        };
        settings.output_limits.0[class] =
            limit().ok_or("Error in hard, soft or soft_seconds setting in buffer limit configuration.")?;
    }
    Ok(())
}

pub fn get(settings: &Settings) -> String {
    lines(settings).join(" ")
}

pub fn lines(settings: &Settings) -> Vec<String> {
    let show = |(class, limit): (usize, &OutputLimit)| {
        format!("{} {} {} {}", value::name_in(&CLASSES)(&class), limit.hard, limit.soft, limit.soft_seconds)
    };
    settings.output_limits.0.iter().enumerate().map(show).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum ClientMemory {
    Bytes(u64),
    /// Of `maxmemory`.
    Percent(u64),
}

impl ClientMemory {
    pub fn parse(text: &str) -> Result<ClientMemory, String> {
        match text.strip_suffix('%') {
            Some(percent) => value::integer(0..=100)(percent).map(ClientMemory::Percent),
            None => value::memory(0..=i64::MAX as u64)(text).map(ClientMemory::Bytes),
        }
    }
}

impl fmt::Display for ClientMemory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ClientMemory::Bytes(bytes) => write!(out, "{bytes}"),
            ClientMemory::Percent(percent) => write!(out, "{percent}%"),
        }
    }
}

impl Settings {
    #[inline]
    pub(crate) fn max_client_bytes(&self) -> Option<u64> {
        /// As in Redis, so that a tiny limit cannot lock its operator out.
        const LEAST_BYTES: u64 = 128 * 1024;
        let bytes = match self.client_memory {
            ClientMemory::Bytes(bytes) => bytes,
            ClientMemory::Percent(percent) => self.store.max_memory / 100 * percent,
        };
        (bytes > 0).then(|| bytes.max(LEAST_BYTES))
    }
}
