//! The thread that compresses the strings under `COMPRESS` rules.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use herdless_store::{Compressor, Progress};

use crate::exec::Server;
use crate::platform::allocator;
use crate::platform::threads::Threads;

/// The thread rests for this many times as long as a step took: one that compressed something, and one that did not.
const REST_AFTER_GAIN: u32 = 2;
const REST_AFTER_SEARCH: u32 = 30;
/// Shorter rests are saved up.
const MIN_REST: Duration = Duration::from_millis(5);
const MAX_REST: Duration = Duration::from_millis(200);

/// It keeps the workers' priority, since it takes their shards' locks. It changes no value, so it needs no other lock.
pub fn start(server: &Arc<Server>, threads: &mut Threads) -> io::Result<()> {
    let server = server.clone();
    threads.spawn("compressor", move || {
        let (mut keyspace, mut compressor) = (server.keyspace(None).0, Compressor::default());
        let mut rest = Duration::ZERO;
        while rest < MIN_REST || !server.stopped.wait_for(std::mem::take(&mut rest).min(MAX_REST)) {
            let started = Instant::now();
            keyspace.set_time(server.clock.now());
            let compresses = keyspace.config().rules.iter().any(|rule| rule.options.compress);
            allocator::suit_to_compression(compresses, server.store.used_memory());
            rest += match compressor.step(&mut keyspace) {
                Progress::Gained => started.elapsed() * REST_AFTER_GAIN,
                Progress::Searched => started.elapsed() * REST_AFTER_SEARCH,
                Progress::Resting => MAX_REST,
            };
        }
    })
}
