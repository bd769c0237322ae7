//! How the store tells its host what happened.

use std::any::Any;

use herdless_collections::Collection;

use super::Mutation;
use crate::entry::TagNames;
use crate::state::Answer;

/// A connection, as the host numbers them.
pub type ClientId = u64;

bitflags::bitflags! {
    /// The classes of keyspace events, as in `notify-keyspace-events`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClass: u16 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const KEY_MISS = 1 << 8;
        const NEW = 1 << 9;
        const STREAM = 1 << 10;
    }
}

/// A keyspace event, such as `set` of the string class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event(pub EventClass, pub &'static str);

impl Event {
    pub const SET: Event = Event::string("set");
    pub const DEL: Event = Event::generic("del");
    pub const EXPIRE: Event = Event::generic("expire");
    pub const EXPIRED: Event = Event(EventClass::EXPIRED, "expired");
    pub(crate) const NEW: Event = Event(EventClass::NEW, "new");
    /// Of no class, so never sent.
    pub const NONE: Event = Event(EventClass::empty(), "");

    pub const fn generic(name: &'static str) -> Event {
        Event(EventClass::GENERIC, name)
    }

    pub const fn string(name: &'static str) -> Event {
        Event(EventClass::STRING, name)
    }

    /// An event of the class that belongs to `collection`'s type.
    pub fn of_collection(collection: &Collection, name: &'static str) -> Event {
        let class = match collection {
            Collection::Hash(_) => EventClass::HASH,
            Collection::Set(_) => EventClass::SET,
            Collection::SortedSet(_) => EventClass::SORTED_SET,
            Collection::List(_) => EventClass::LIST,
            Collection::Stream(_) => EventClass::STREAM,
        };
        Event(class, name)
    }
}

/// Hears of consequences while the key's shard is still locked, so in the order they happened.
/// It must not call back into the store.
pub trait Listener {
    /// The client whose command is running, or 0. Rules tell by it who holds a lease that has no token.
    fn author(&self) -> ClientId {
        0
    }

    /// Runs `work`, whose changes are not those of the client whose command is running.
    fn anonymously(&self, work: &mut dyn FnMut()) {
        work();
    }

    /// Every change to a key or a database, while [`Store::keep_journal`](crate::Store::keep_journal) is on.
    /// How much a key is read is no change.
    fn journal(&self, _mutation: Mutation<'_>) {}

    /// The changes since the last call belong together, and no other thread has seen them yet.
    /// They are not whole if an edit among them lacks its replay command.
    fn seal_journal(&self, _is_whole: bool) {}

    /// The same, and also each edit that a command is to stand for, while [`Store::tap_changes`](crate::Store::tap_changes)
    /// is on. It needs no journal.
    fn tap(&self, _mutation: Mutation<'_>, _is_edit: bool) {}

    /// A waiter's wait is over. The tags are those of the value that the answer is about.
    fn answer(&self, _waiter: ClientId, _answer: Answer, _tags: &TagNames) {}

    /// An event of a class that [`Config::events`](crate::Config::events) asks for.
    fn event(&self, _db: usize, _key: &[u8], _event: Event) {}

    /// A key that `tracker` has read is no longer as it was.
    fn invalidate(&self, _tracker: ClientId, _key: &[u8]) {}

    /// A key that `tracker` has read is no longer tracked, because too many are.
    fn untrack(&self, _tracker: ClientId, _key: &[u8]) {}

    /// Any key changed, while [`Store::report_all_changes`](crate::Store::report_all_changes) is on.
    fn changed(&self, _key: &[u8]) {}

    /// A key on which clients are blocked was written.
    fn ready(&self, _db: usize, _key: &[u8]) {}

    /// A key on which this client is blocked has expired, perhaps outside any command.
    fn awaited_key_expired(&self, _blocked: ClientId) {}

    /// Whether what the store remembers for `client` is still of use.
    fn is_connected(&self, _client: ClientId) -> bool {
        true
    }

    /// Something that takes long to free.
    fn discard(&self, _garbage: Box<dyn Any + Send>) {}
}

/// Listens to nothing.
impl Listener for () {}
