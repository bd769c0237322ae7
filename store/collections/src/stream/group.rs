//! A consumer group: how far it has read, and which consumer holds each entry that is not yet acknowledged.

use std::sync::Arc;

use super::{Log, StreamId};
use crate::allocation_size;
use crate::sorted_map::SortedMap;

/// An entry that was delivered and not acknowledged.
#[derive(Clone, Debug)]
pub struct Pending {
    pub consumer: Arc<[u8]>,
    pub delivery: Delivery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// The Unix millisecond of the latest one.
    pub at: i64,
    pub count: u64,
}

#[derive(Clone, Debug)]
pub struct Consumer {
    /// The Unix millisecond in which it last asked for entries.
    pub seen_at: i64,
    /// The one in which it last got any.
    pub active_at: Option<i64>,
    pending: SortedMap<StreamId, ()>,
}

impl Consumer {
    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    /// The ids that it holds, from the one at `index` on.
    pub fn pending_at(&self, index: usize) -> impl Iterator<Item = StreamId> {
        self.pending.iter_at(index).map(|(id, ())| *id)
    }
}

fn name_memory(name: &[u8]) -> usize {
    allocation_size(2 * size_of::<usize>() + name.len())
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub last_delivered: StreamId,
    /// How many of the stream's entries lie at or before `last_delivered`, if that is known.
    pub entries_read: Option<u64>,
    pending: SortedMap<StreamId, Pending>,
    consumers: SortedMap<Arc<[u8]>, Consumer>,
    consumer_memory: usize,
}

/// Progress.
impl Group {
    pub fn new(last_delivered: StreamId, entries_read: Option<u64>) -> Group {
        Group { last_delivered, entries_read, ..Group::default() }
    }

    pub(super) fn memory(&self) -> usize {
        self.pending.memory() + self.consumers.memory() + self.consumer_memory
    }

    /// Moves on to `id`, which is the next entry in `log`.
    pub fn advance(&mut self, log: &Log, id: StreamId) {
        let is_unbroken = log.oldest() <= Some(self.last_delivered) && !log.has_gap_from(self.last_delivered);
        let counted = self.entries_read.filter(|_| is_unbroken).map(|read| read.saturating_add(1));
        self.entries_read = counted.or_else(|| log.added_up_to(id));
        self.last_delivered = id;
    }

    /// How many entries are yet to be delivered, if deletions leave that knowable.
    pub fn lag(&self, log: &Log) -> Option<i64> {
        let (history, Some(oldest)) = (log.history(), log.oldest()) else { return Some(0) };
        if self.last_delivered.max(history.max_deleted_id) < oldest {
            return Some(log.len() as i64);
        }
        let counted = self.entries_read.filter(|_| !log.has_gap_from(self.last_delivered));
        let read = counted.or_else(|| log.added_up_to(self.last_delivered))?;
        Some(history.entries_added.wrapping_sub(read) as i64)
    }

    /// Whether the group has yet to get or to acknowledge this entry.
    pub(super) fn needs(&self, id: StreamId) -> bool {
        id > self.last_delivered || self.pending.get(&id).is_some()
    }
}

/// Consumers.
impl Group {
    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In the order of their names.
    pub fn consumers(&self) -> impl Iterator<Item = (&[u8], &Consumer)> {
        self.consumers.iter_at(0).map(|(name, consumer)| (&**name, consumer))
    }

    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    /// Notes that a consumer was seen, and says whether it is new.
    pub fn see(&mut self, name: &[u8], unix_ms: i64) -> bool {
        if let Some((_, consumer)) = self.consumers.get_mut(name) {
            consumer.seen_at = unix_ms;
            return false;
        }
        self.consumer_memory += name_memory(name);
        let consumer = Consumer { seen_at: unix_ms, active_at: None, pending: SortedMap::default() };
        self.consumers.insert(name.into(), consumer);
        true
    }

    /// Notes that a consumer got entries.
    pub fn mark_active(&mut self, name: &[u8], unix_ms: i64) {
        self.consumers.get_mut(name).into_iter().for_each(|(_, consumer)| consumer.active_at = Some(unix_ms));
    }

    /// Removes a consumer with its pending entries, and returns how many those were.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        self.consumer_memory -= name_memory(name) + consumer.pending.memory();
        consumer.pending_at(0).for_each(|id| drop(self.pending.remove(&id)));
        Some(consumer.pending_len())
    }

    /// Gives an id to a consumer or takes it away, and returns the consumer's name.
    fn set_held(&mut self, name: &[u8], id: StreamId, is_held: bool) -> &Arc<[u8]> {
        let (name, consumer) = self.consumers.get_mut(name).expect("a consumer that was seen");
        self.consumer_memory -= consumer.pending.memory();
        if is_held {
            consumer.pending.insert(id, ())
        } else {
            consumer.pending.remove(&id)
        };
        self.consumer_memory += consumer.pending.memory();
        name
    }
}

/// Pending entries.
impl Group {
    pub fn pending_len(&self) -> usize {
        self.pending.len()
    }

    pub fn pending(&self, id: StreamId) -> Option<&Pending> {
        self.pending.get(&id)
    }

    /// Those from `start` up.
    pub fn pending_from(&self, start: StreamId) -> impl Iterator<Item = &(StreamId, Pending)> {
        self.pending.after(move |(id, _)| *id < start)
    }

    /// Those from the one at `index` on.
    pub fn pending_at(&self, index: usize) -> impl Iterator<Item = &(StreamId, Pending)> {
        self.pending.iter_at(index)
    }

    /// Those of one consumer, from `start` up.
    pub fn held_by(
        &self,
        name: &[u8],
        start: StreamId,
    ) -> impl Iterator<Item = (StreamId, &Pending)> + use<'_> {
        let ids =
            self.consumer(name).into_iter().flat_map(move |it| it.pending.after(move |(id, ())| *id < start));
        ids.map(|(id, ())| (*id, self.pending(*id).expect("what is held is pending")))
    }

    /// The lowest and the highest pending id.
    pub fn pending_bounds(&self) -> Option<[StreamId; 2]> {
        Some([self.pending.first()?.0, self.pending.last()?.0])
    }

    /// Makes an entry pending with a consumer that was [seen](Group::see), whoever held it before.
    pub fn assign(&mut self, id: StreamId, name: &[u8], delivery: Delivery) {
        let consumer = self.set_held(name, id, true).clone();
        let old = self.pending.insert(id, Pending { consumer, delivery });
        if let Some(old) = old.filter(|old| *old.consumer != *name) {
            self.set_held(&old.consumer, id, false);
        }
    }

    /// Says whether the entry was pending.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        self.pending.remove(&id).map(|old| self.set_held(&old.consumer, id, false)).is_some()
    }
}
