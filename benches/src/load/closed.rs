//! Closed-loop load: each connection sends its next pipeline when the last one is answered.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::connection::Connections;
use super::request::Batch;
use super::{Request, ascending};

/// Keeps a server as busy as one thread can.
pub struct Generator<'a> {
    connections: Connections,
    count: usize,
    request: &'a Request,
    batch: Batch,
    pipeline: usize,
}

impl<'a> Generator<'a> {
    pub fn connect(port: u16, count: usize, request: &'a Request, pipeline: usize) -> Result<Generator<'a>> {
        let connections = Connections::open(port, count)?;
        Ok(Generator { connections, count, request, batch: Batch::new(request, pipeline), pipeline })
    }

    /// Sends for `length`, waits for the last replies, and gives the number of commands answered.
    pub fn run_for(&mut self, length: Duration, draw: &mut impl FnMut() -> u32) -> Result<usize> {
        let (end, pipeline) = (Instant::now() + length, self.pipeline);
        self.run(draw, || if Instant::now() < end { pipeline } else { 0 })
    }

    /// Sends pipelines of `next_depth` requests until that is 0.
    fn run(
        &mut self,
        draw: &mut impl FnMut() -> u32,
        mut next_depth: impl FnMut() -> usize,
    ) -> Result<usize> {
        let mut answered = 0;
        let mut ready: Vec<usize> = (0..self.count).collect();
        loop {
            for &index in &ready {
                answered += self.connections.receive(index, &self.request.expect)?;
                if self.connections.owed(index) == 0
                    && let depth @ 1.. = next_depth()
                {
                    self.connections.send(index, self.batch.stamp(depth, draw), depth)?;
                }
            }
            if self.connections.all_answered() {
                return Ok(answered * self.request.commands);
            }
            self.connections.poll(&mut ready)?;
        }
    }
}

/// Sends `request` once for each key, in batches small enough not to swell the server's buffers.
pub fn for_each_key(port: u16, request: &Request, keys: Range<u32>) -> Result<()> {
    let pipeline = ((16 << 10) / request.bytes.len()).clamp(1, 128);
    let mut left = keys.len();
    let next_depth = || {
        let depth = left.min(pipeline);
        left -= depth;
        depth
    };
    Generator::connect(port, 4, request, pipeline)?.run(&mut ascending(keys.start), next_depth)?;
    Ok(())
}
