//! Requests that are kept for later.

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
