//! Clients that hang up while they wait, and so have a shorter time-out than the wait.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

/// Whoever leaves sooner has not timed out.
const SHORTEST_TIMEOUT_US: u64 = 20_000;
/// How long a time-out is heeded after one, two and three hang-ups that agree on it. A process that is killed hangs
/// up too, so one crowd counts for two at most.
const HEEDED_US: [u64; 3] = [60_000_000, 3_600_000_000, 30 * 86_400_000_000];
const MAX_KINDS: usize = 4096;

/// The connections that are taken to have the same settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientKind(u64);

impl ClientKind {
    pub fn new(host: &str, library: &str) -> ClientKind {
        ClientKind(FixedState::default().hash_one((host, library)))
    }
}

struct Timeout {
    length_us: u64,
    hang_ups: usize,
    last_us: u64,
}

impl Timeout {
    fn heeded_until_us(&self) -> u64 {
        self.last_us + HEEDED_US[self.hang_ups - 1]
    }
}

#[derive(Default)]
pub(crate) struct Timeouts(HashMap<ClientKind, Timeout>);

impl Timeouts {
    pub fn bearable_wait_us(&self, kind: &ClientKind, now_us: u64) -> Option<u64> {
        let timeout = self.0.get(kind).filter(|timeout| now_us < timeout.heeded_until_us())?;
        Some(timeout.length_us / 4 * 3)
    }

    /// Says whether it may have been a time-out.
    pub fn note_hang_up(&mut self, kind: ClientKind, since_us: u64, now_us: u64) -> bool {
        let length_us = now_us.saturating_sub(since_us);
        if length_us < SHORTEST_TIMEOUT_US {
            return false;
        }
        let timeout = match self.0.get(&kind) {
            Some(old) if old.length_us.abs_diff(length_us) < old.length_us / 4 => {
                let most = if since_us < old.last_us { old.hang_ups.max(2) } else { HEEDED_US.len() };
                Timeout {
                    length_us: length_us.min(old.length_us),
                    hang_ups: most.min(old.hang_ups + 1),
                    last_us: now_us,
                }
            }
            // One odd hang-up does not undo what several have shown.
            Some(old) if old.hang_ups > 1 && now_us < old.heeded_until_us() && length_us > old.length_us => {
                return true;
            }
            _ => Timeout { length_us, hang_ups: 1, last_us: now_us },
        };
        if self.0.len() >= MAX_KINDS {
            let first_over =
                self.0.iter().min_by_key(|(_, old)| old.heeded_until_us()).map(|(kind, _)| *kind);
            first_over.map(|kind| self.0.remove(&kind));
        }
        self.0.insert(kind, timeout);
        true
    }
}
