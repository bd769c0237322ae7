//! Replies that are held back until replicas have their writes.

use std::ops::Range;

use herdless_protocol::Output;

pub const UNCONFIRMED: &str =
    "NOREPLICAS Too few replicas confirmed this write in time. It was made here, but a failover may undo it.";

/// A point in the journal, and the replicas that are to reach it.
pub trait Demand: Send + Sync {
    /// How many replicas have reached it.
    fn count(&self) -> usize;

    fn is_met(&self) -> bool;
}

/// While a connection has this it sends nothing, so places in its output stay where they are.
#[derive(Default)]
pub struct Unconfirmed {
    /// The writes' replies, among the unsent bytes.
    pub replies: Vec<Range<usize>>,
    /// With its deadline. Set once the pipeline has run, and then no more commands do.
    pub wait: Option<(Box<dyn Demand>, u64)>,
}

impl Unconfirmed {
    /// Puts an error in the place of each write's reply, and counts them.
    pub fn refuse(&self, out: &mut Output) -> usize {
        let (held, mut from) = (out.to_vec(), 0);
        out.consume(held.len());
        for reply in &self.replies {
            out.raw(&held[std::mem::replace(&mut from, reply.end)..reply.start]);
            out.error(UNCONFIRMED);
        }
        out.raw(&held[from..]);
        self.replies.len()
    }
}
