//! What a watcher is told.

/// How a key was read, which decides whether a rule can hold its reader back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    /// By itself, or with other reads of the same key.
    Get,
    Mget,
    /// On a socket that other callers or other keys are queued on, so it cannot wait.
    Pipelined,
    PipelinedMget,
    /// By another command, in a script, or in a transaction that does more than read the key.
    Unprotectable,
}

/// Whether the client with this `lib-name` has all its callers on one socket by default.
pub fn shares_its_socket(library: &str) -> bool {
    ["ioredis", "iovalkey", "node-redis", "Lettuce", "SE.Redis"].iter().any(|name| library.starts_with(name))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    /// A read that found nothing.
    Miss(Read),
    Write,
    /// A write on the condition that the key is absent. One that is refused has ended a load all the same.
    Add {
        stored: bool,
    },
    /// `INCR` or its like.
    Count {
        created: bool,
    },
    /// Whether or not there was anything to delete.
    Delete,
    /// A delete on a condition, as by a script, which is how locks are released.
    GuardedDelete,
}

impl Act {
    /// Whether it is a reason to start following a key.
    #[inline(always)]
    pub(crate) fn opens(self) -> bool {
        matches!(self, Act::Miss(_) | Act::Add { stored: true } | Act::Count { created: true })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Event<'k> {
    pub act: Act,
    pub db: usize,
    pub key: &'k [u8],
    /// Of the key, with all bits well mixed.
    pub hash: u64,
    /// The connection.
    pub client: u64,
    /// On a monotonic clock.
    pub now_us: u64,
}

/// What a watcher is told of a lease. The store knows when its load began and ended, so its key is not followed.
#[derive(Clone, Copy, Debug)]
pub enum LeaseNews {
    /// To `XGET` or `LEASE`.
    Granted,
    /// With its token.
    Filled { load_us: u64, saved: u64 },
    /// By a plain write, which is an [`Event`] too.
    Written { saved: u64 },
}

/// When something happened. Many events share a reading of the clock, so their order is kept beside it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub order: u64,
    pub us: u64,
}
