//! What a journal can say.

use herdless_store::{Change, Event, EventClass, Invalidation, Refresh, Token};

use crate::config::replication::Address;

/// The first byte of each record.
pub mod code {
    pub const PUT: u8 = 1;
    pub const LIFE: u8 = 2;
    pub const DELETE: u8 = 3;
    pub const EXPIRE_FIELDS: u8 = 4;
    pub const REPLAY_COMMAND: u8 = 5;
    pub const FLUSH: u8 = 6;
    pub const SWAP: u8 = 7;
    pub const TAGS: u8 = 8;
    pub const RULES: u8 = 9;
    pub const PULSE: u8 = 10;
    pub const ASK_ACK: u8 = 11;
    pub const FAREWELL: u8 = 12;
    pub const LESSONS: u8 = 13;
}

bitflags::bitflags! {
    /// The byte that says what an entry has and is.
    #[derive(Clone, Copy)]
    pub struct Traits: u8 {
        const EXPIRES = 1;
        const HAS_REFRESH = 1 << 1;
        const STALE = 1 << 2;
        const TAGGED = 1 << 3;
        const NOT_FOUND = 1 << 4;
        const COLLECTION = 1 << 5;
    }
}

/// Why a key changed, which a replica needs only for its keyspace events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Unspoken,
    Write,
    NewExpiry,
    Expiry,
    Eviction,
}

impl Cause {
    /// By their numbers.
    pub const ALL: [Cause; 5] =
        [Cause::Unspoken, Cause::Write, Cause::NewExpiry, Cause::Expiry, Cause::Eviction];

    pub fn of(change: Change) -> Cause {
        match change {
            Change::Written | Change::Deleted | Change::FieldsExpired => Cause::Write,
            Change::NewExpiry => Cause::NewExpiry,
            Change::Expired | Change::MadeStale => Cause::Expiry,
            Change::Evicted => Cause::Eviction,
            _ => Cause::Unspoken,
        }
    }

    /// `write` is what an ordinary write would be called.
    pub fn event(self, write: Event, expires: bool) -> Option<Event> {
        match self {
            Cause::Unspoken => None,
            Cause::Write => Some(write),
            Cause::NewExpiry => Some(if expires { Event::EXPIRE } else { Event::generic("persist") }),
            Cause::Expiry => Some(Event::EXPIRED),
            Cause::Eviction => Some(Event(EventClass::EVICTED, "evicted")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Life {
    pub expiry: Option<i64>,
    pub refresh: Option<Refresh>,
    pub is_stale: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload<'a> {
    String(&'a [u8]),
    NotFound,
    /// As `DUMP` gives it.
    Collection(&'a [u8]),
}

/// How far a Redis or Valkey has been followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignPosition {
    pub id: String,
    pub offset: u64,
    /// The database that its stream has selected.
    pub db: usize,
}

/// What a process tells the one that takes over from it, besides its keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Farewell {
    pub last_token: Token,
    /// Whether replicas may ask to go on with this journal.
    pub keeps_journal: bool,
    pub primary: Option<Address>,
    pub foreign: Option<ForeignPosition>,
}

pub type Words<'a> = Vec<&'a [u8]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    Put {
        db: usize,
        key: &'a [u8],
        cause: Cause,
        life: Life,
        tags: Words<'a>,
        value: Payload<'a>,
    },
    /// The value stays.
    Life {
        db: usize,
        key: &'a [u8],
        cause: Cause,
        life: Life,
    },
    Delete {
        db: usize,
        key: &'a [u8],
        cause: Cause,
    },
    /// A hash's earliest fields have expired, and this many are left.
    ExpireFields {
        db: usize,
        key: &'a [u8],
        left: u64,
    },
    /// See [`herdless_store::ReplayCommand`]. The first word is the command's name.
    ReplayCommand {
        db: usize,
        words: Words<'a>,
        unix_ms: i64,
        is_foreign: bool,
        length_digest: u64,
    },
    Flush(usize),
    Swap([usize; 2]),
    Tags {
        db: usize,
        how: Invalidation,
        unix_ms: i64,
        tags: Words<'a>,
    },
    /// All rules in order, each as the words of `XRULE SET`.
    Rules(Vec<Words<'a>>),
    /// All that `auto-protect` has learned.
    Lessons(&'a [u8]),
    /// Once a second, so that silence means trouble.
    Pulse {
        last_token: Token,
        max_memory: u64,
    },
    /// Someone waits to hear that the replica has come this far.
    AskAck,
    /// The end, for a process that takes over. It is no part of the history.
    Farewell(Box<Farewell>),
}

impl<'a> Record<'a> {
    /// The one key that it changes, unless it is a command or concerns no single key.
    #[inline]
    pub fn key(&self) -> Option<(usize, &'a [u8])> {
        match *self {
            Record::Put { db, key, .. }
            | Record::Life { db, key, .. }
            | Record::Delete { db, key, .. }
            | Record::ExpireFields { db, key, .. } => Some((db, key)),
            _ => None,
        }
    }
}
