//! A connection that has turned into a replica's source.

use herdless_protocol::Output;

/// What is left after a pull.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    More,
    /// Mail will say when there is more.
    Idle,
    Ended,
}

pub trait Feed {
    /// Adds the next bytes to `out`, unless that holds enough already.
    fn pull(&mut self, out: &mut Output) -> Flow;
}

/// What a replica says of itself before it asks for data.
#[derive(Clone, Debug, Default)]
pub struct Introduction {
    pub host: Option<String>,
    pub port: u16,
    /// In a cluster: its own id, and that of the node which it means to follow.
    pub node_id: Option<Vec<u8>>,
    pub primary_id: Option<Vec<u8>>,
    pub reads_journal: bool,
    /// It can tell a dump's end by a mark, so the length need not be known ahead.
    pub reads_marked_dump: bool,
    pub wants_only_dump: bool,
}
