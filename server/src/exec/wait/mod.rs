//! Why a connection runs no commands for now.

pub mod blocking;
pub mod lease;
pub mod plain_reads;
pub mod replicas;
pub mod spreading;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use herdless_protocol::Protocol;
use herdless_store::WaitTicket;

use crate::shared::confirmation::Demand;
use crate::shared::request::OwnedRequest;

pub enum Pause {
    /// For a lease. The next command ends it.
    Wait(Wait),
    /// In `BLPOP` or its like.
    Blocked,
    /// For the other nodes to confirm something.
    Spreading(Spreading),
    /// By `CLIENT PAUSE`, or while its slot changes hands. The command is still in the input.
    Postponed,
}

#[derive(Clone, Copy)]
pub enum Spreading {
    Invalidation,
    Rule,
    RuleRemoval { was_there: bool },
}

pub struct Wait {
    pub key: Box<[u8]>,
    /// `None` once the connection has left the queue, and only waits for a busy script to end.
    pub ticket: Option<WaitTicket>,
    /// The reply is `GET`'s.
    pub plain: bool,
    pub with_tags: bool,
    pub tracked: bool,
    /// What to read when the wait is over, if its answer is not the reply.
    pub reread: Option<Box<Reread>>,
}

/// A plain read that waits without asking for a lease.
pub struct Reread {
    pub keys: Vec<Box<[u8]>>,
    /// The reply is `MGET`'s.
    pub is_batch: bool,
    pub since_us: u64,
    pub tracked: bool,
    /// The values of loads that a delete overtook while this waited for them.
    pub handed_over: BTreeMap<Box<[u8]>, Option<Arc<Vec<u8>>>>,
}

impl Reread {
    pub fn new(keys: &[&[u8]], is_batch: bool, since_us: u64, tracked: bool) -> Reread {
        let keys = keys.iter().map(|key| Box::from(*key)).collect();
        Reread { keys, is_batch, since_us, tracked, handed_over: BTreeMap::new() }
    }
}

/// What one command tells a protected read that comes right after it.
pub enum PreviousCommand {
    /// Its `SET NX` of this key was dropped.
    FencedAdd(Box<[u8]>),
    /// It waited for this key, and got a value.
    Served { key: Box<[u8]>, at_us: u64 },
}

/// What one of a blocked command's keys must come to for the command to go on.
pub enum Awaited {
    /// A value of the type with this name.
    Type(&'static str),
    /// An entry for the consumer group with this name, or else the end of that group or its stream.
    Group(Box<[u8]>),
    /// `WAIT` has no keys.
    Replicas(Box<dyn Demand>),
}

pub struct Blocked {
    pub request: OwnedRequest,
    /// The arguments that are waited on.
    pub keys: Range<usize>,
    pub awaited: Awaited,
    pub db: usize,
    pub protocol: Protocol,
    pub turn: u64,
}

impl Blocked {
    pub fn first_key(&self) -> Option<&[u8]> {
        self.request.args()[self.keys.clone()].first().copied()
    }
}
