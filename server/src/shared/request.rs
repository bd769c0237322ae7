//! Requests that are kept for later.

use std::ops::Range;

use herdless_protocol::Protocol;

/// A command's number in the command table.
pub type CommandId = usize;

/// A request that outlives its read buffer.
pub struct OwnedRequest {
    pub command: CommandId,
    args: Vec<Box<[u8]>>,
}

impl OwnedRequest {
    pub fn new(command: CommandId, args: &[&[u8]]) -> OwnedRequest {
        OwnedRequest { command, args: args.iter().map(|arg| Box::from(*arg)).collect() }
    }

    pub fn args(&self) -> Vec<&[u8]> {
        self.args.iter().map(|arg| &**arg).collect()
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.args.iter().map(|arg| size_of_val(arg) + arg.len()).sum::<usize>()
    }
}

/// What one of a blocked command's keys must come to for the command to go on.
pub enum Wanted {
    /// A value of the type with this name.
    Type(&'static str),
    /// An entry for the consumer group with this name, or else the end of that group or its stream.
    Group(Box<[u8]>),
}

/// `BLPOP` or its like, which any thread may run again.
pub struct Blocked {
    pub request: OwnedRequest,
    /// The arguments that are waited on.
    pub keys: Range<usize>,
    pub wanted: Wanted,
    pub db: usize,
    pub protocol: Protocol,
    pub turn: u64,
}
