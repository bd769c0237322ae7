//! Open-loop load: requests leave on schedule whatever the replies do, so a stall counts against every
//! request that it delays.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::connection::Connections;
use super::request::Batch;
use super::{Request, ascending};

const PROBE_CONNECTIONS: usize = 50;
const DISTURBANCE_PIPELINE: usize = 100;

/// Work on one more connection, whose effect on the probes is measured.
pub struct Disturbance {
    pub request: Request,
    pub first_key: u32,
    pub count: usize,
    pub start: Duration,
    /// A server that falls behind gets one pipeline after another until it has caught up.
    pub per_second: f64,
}

/// Sends `probe` at a fixed rate for `length`, and until the disturbance is over.
///
/// Gives each probe's latency in microseconds, counted from when it was due.
pub fn probe(
    port: u16,
    probe: &Request,
    draw: &mut impl FnMut() -> u32,
    per_second: f64,
    length: Duration,
    disturbance: Option<&Disturbance>,
) -> Result<Vec<f64>> {
    const DISTURBER: usize = PROBE_CONNECTIONS;
    let mut connections = Connections::open(port, PROBE_CONNECTIONS + 1)?;
    let mut probes = Batch::new(probe, 1);
    let mut due_times = vec![VecDeque::new(); PROBE_CONNECTIONS];
    let mut disturber = disturbance
        .map(|plan| (plan, Batch::new(&plan.request, DISTURBANCE_PIPELINE), ascending(plan.first_key)));
    let (mut probes_sent, mut disturbances_sent) = (0, 0);
    // Never reallocated in a run of ordinary length, since copying it would show as latency.
    let mut latencies = Vec::with_capacity((per_second * (length.as_secs_f64() + 100.0)) as usize);
    let mut ready = Vec::new();

    // The server accepts the connections first.
    std::thread::sleep(Duration::from_millis(20));
    let started = Instant::now();
    loop {
        let now = started.elapsed();
        let mut disturbing = connections.owed(DISTURBER) > 0;
        if let Some((plan, batch, draw)) = &mut disturber
            && disturbances_sent < plan.count
        {
            let due = plan.start + Duration::from_secs_f64(disturbances_sent as f64 / plan.per_second);
            if due <= now && !disturbing {
                let depth = DISTURBANCE_PIPELINE.min(plan.count - disturbances_sent);
                connections.send(DISTURBER, batch.stamp(depth, draw), depth)?;
                disturbances_sent += depth;
            }
            disturbing = true;
        }

        let due = Duration::from_secs_f64(probes_sent as f64 / per_second);
        if due >= length && !disturbing {
            if connections.all_answered() {
                return Ok(latencies);
            }
        } else if due <= now {
            let index = probes_sent % PROBE_CONNECTIONS;
            due_times[index].push_back(due);
            connections.send(index, probes.stamp(1, draw), 1)?;
            probes_sent += 1;
        }

        connections.poll(&mut ready)?;
        for &index in &ready {
            if index < PROBE_CONNECTIONS {
                let replies = connections.receive(index, &probe.expect)?;
                let now = started.elapsed();
                latencies
                    .extend(due_times[index].drain(..replies).map(|due| (now - due).as_secs_f64() * 1e6));
            } else if let Some(plan) = disturbance {
                connections.receive(index, &plan.request.expect)?;
            }
        }
    }
}
