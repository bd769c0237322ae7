//! The thread that compresses the strings under `COMPRESS` rules.

use std::time::{Duration, Instant};

use herdless_store::{Compressor, Keyspace, Progress};

use crate::platform::allocator;
use crate::shared::Shared;

/// The thread rests for this many times as long as a step took: one that compressed something, and one that did not.
const REST_AFTER_GAIN: u32 = 2;
const REST_AFTER_SEARCH: u32 = 30;
/// Shorter rests are saved up.
const MIN_REST: Duration = Duration::from_millis(5);
const MAX_REST: Duration = Duration::from_millis(200);

/// It keeps the workers' priority, since it takes their shards' locks. It changes no value, so it needs no other lock.
pub fn run(shared: &Shared, keyspace: &mut Keyspace<'static>) {
    let mut compressor = Compressor::default();
    let mut rest = Duration::ZERO;
    while rest < MIN_REST || !shared.stopped.wait_for(std::mem::take(&mut rest).min(MAX_REST)) {
        let started = Instant::now();
        keyspace.set_time(shared.clock.now());
        let compresses = keyspace.config().rules.iter().any(|rule| rule.options.compress);
        allocator::suit_to_compression(compresses, shared.store.used_memory());
        rest += match compressor.step(keyspace) {
            Progress::Gained => started.elapsed() * REST_AFTER_GAIN,
            Progress::Searched => started.elapsed() * REST_AFTER_SEARCH,
            Progress::Resting => MAX_REST,
        };
    }
}
