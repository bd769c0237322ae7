//! Writing down traffic.

use std::hash::BuildHasher;
use std::ops::Range;

use herdless_advice::{Act, Advice, Event, Read, Watcher};

pub const GET: Act = Act::Miss(Read::Get);
pub const MGET: Act = Act::Miss(Read::Mget);
pub const SET: Act = Act::Write;
pub const ADD: Act = Act::Add { stored: true };
pub const REFUSED_ADD: Act = Act::Add { stored: false };
pub const DEL: Act = Act::Delete;

pub fn event(act: Act, key: &[u8], client: u64, now_us: u64) -> Event<'_> {
    Event { act, db: 0, key, hash: foldhash::quality::FixedState::default().hash_one(key), client, now_us }
}

#[derive(Default)]
pub struct Traffic {
    watcher: Watcher,
    now_us: u64,
}

impl Traffic {
    pub fn by(&mut self, client: u64, act: Act, key: &str) -> &mut Traffic {
        self.watcher.note(event(act, key.as_bytes(), client, self.now_us));
        self
    }

    pub fn all(&mut self, clients: Range<u64>, act: Act, key: &str) -> &mut Traffic {
        clients.fold(self, |traffic, client| traffic.by(client, act, key))
    }

    pub fn pass(&mut self, ms: u64) -> &mut Traffic {
        self.now_us += ms * 1000;
        self
    }

    /// They all miss, load for 200 ms, and write.
    pub fn herd(&mut self, size: u64, key: &str) -> &mut Traffic {
        self.all(0..size, GET, key).pass(200).all(0..size, SET, key)
    }

    pub fn advice(&self) -> Vec<Advice> {
        self.watcher.report().advice(usize::MAX, 3_600_000)
    }

    /// Of the first shape: misses, loads, unfilled, duplicates, peak, load time and raced deletes.
    pub fn figures(&self) -> [u64; 7] {
        let top = &self.advice()[0];
        [
            top.misses,
            top.loads,
            top.unfilled,
            top.duplicate_loads,
            top.peak_loads,
            top.load_ms,
            top.raced_deletes,
        ]
    }

    /// The first shape's rule, or the objection's name.
    pub fn rule(&self) -> String {
        self.advice()[0].rule.as_ref().map_or_else(|objection| format!("{objection:?}"), ToString::to_string)
    }
}
