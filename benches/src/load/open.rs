//! Open-loop load: requests leave on schedule whatever the replies do, so a stall counts against every
//! request that it delays.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Request;
use super::connection::Connections;
use super::request::Batch;

const CONNECTIONS: usize = 50;

/// Sends `request` at a fixed rate for `length`. Gives each latency in microseconds, counted from when it was due.
pub fn probe(
    port: u16,
    request: &Request,
    draw: &mut impl FnMut() -> u32,
    per_second: f64,
    length: Duration,
) -> Result<Vec<f64>> {
    let mut connections = Connections::open(port, CONNECTIONS)?;
    let mut batch = Batch::new(request, 1);
    let mut due_times = vec![VecDeque::new(); CONNECTIONS];
    // Never reallocated, since copying it would show as latency.
    let mut latencies = Vec::with_capacity((per_second * (length.as_secs_f64() + 1.0)) as usize);
    let (mut sent, mut ready) = (0, Vec::new());

    // The server accepts the connections first.
    std::thread::sleep(Duration::from_millis(20));
    let started = Instant::now();
    loop {
        let due = Duration::from_secs_f64(sent as f64 / per_second);
        if due >= length {
            if connections.all_answered() {
                return Ok(latencies);
            }
        } else if due <= started.elapsed() {
            let index = sent % CONNECTIONS;
            due_times[index].push_back(due);
            connections.send(index, batch.stamp(1, draw), 1)?;
            sent += 1;
        }

        connections.poll(&mut ready)?;
        for &index in &ready {
            let replies = connections.receive(index, &request.expect)?;
            let now = started.elapsed();
            latencies.extend(due_times[index].drain(..replies).map(|due| (now - due).as_secs_f64() * 1e6));
        }
    }
}
