//! Streams: a log of entries, and the consumer groups that read it.

mod block;
mod group;
mod id;
mod log;
mod trim;

pub use block::{BlockSize, StreamEntry, StreamFields};
pub use group::{Consumer, Delivery, Group, Pending};
pub use id::StreamId;
pub use log::{History, Log};
pub use trim::{Keep, References, Removal, Trim};

use crate::allocation_size;
use crate::sorted_map::SortedMap;

#[derive(Clone, Debug, Default)]
pub struct Stream(Box<Inner>);

#[derive(Clone, Debug, Default)]
struct Inner {
    log: Log,
    groups: Groups,
}

#[derive(Clone, Debug, Default)]
struct Groups {
    by_name: SortedMap<Box<[u8]>, Group>,
    /// What the groups and their names own.
    memory: usize,
}

impl Groups {
    fn iter(&self) -> impl Iterator<Item = (&[u8], &Group)> {
        self.by_name.iter_at(0).map(|(name, group)| (&**name, group))
    }

    fn change_all(&mut self, mut change: impl FnMut(&mut Group)) {
        self.by_name.values_mut().for_each(|group| accounted(&mut self.memory, group, &mut change));
    }
}

#[inline]
fn accounted<T>(memory: &mut usize, group: &mut Group, change: impl FnOnce(&mut Group) -> T) -> T {
    *memory -= group.memory();
    let result = change(group);
    *memory += group.memory();
    result
}

impl Stream {
    pub fn len(&self) -> usize {
        self.0.log.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.log.is_empty()
    }

    /// Heap bytes owned, in O(1).
    pub fn memory(&self) -> usize {
        let Inner { log, groups } = &*self.0;
        allocation_size(size_of::<Inner>()) + log.memory() + groups.by_name.memory() + groups.memory
    }

    pub(crate) fn sample_block(&self) -> &[u8] {
        &[]
    }

    /// Redis's name for the only form.
    pub fn encoding(&self) -> &'static str {
        "stream"
    }

    pub fn log(&self) -> &Log {
        &self.0.log
    }

    /// Adds an entry, unless it has no pairs or its id is not above [`History::last_id`].
    #[must_use]
    pub fn push(&mut self, id: StreamId, pairs: &[[&[u8]; 2]]) -> bool {
        self.push_within(BlockSize::default(), id, pairs)
    }

    /// Likewise, with blocks of another size.
    #[must_use]
    pub fn push_within(&mut self, size: BlockSize, id: StreamId, pairs: &[[&[u8]; 2]]) -> bool {
        let is_valid = id > self.0.log.history.last_id && !pairs.is_empty();
        if is_valid {
            self.0.log.push(size, id, pairs);
        }
        is_valid
    }

    /// Replaces the history, unless its last id is below the newest entry's.
    #[must_use]
    pub fn set_history(&mut self, history: History) -> bool {
        let is_valid = self.0.log.newest() <= Some(history.last_id);
        if is_valid {
            self.0.log.history = history;
        }
        is_valid
    }

    pub fn group_count(&self) -> usize {
        self.0.groups.by_name.len()
    }

    /// In the order of their names.
    pub fn groups(&self) -> impl Iterator<Item = (&[u8], &Group)> {
        self.0.groups.iter()
    }

    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.0.groups.by_name.get(name)
    }

    /// Lets `change` work on a group, if there is one of that name.
    #[inline]
    pub fn with_group<T>(&mut self, name: &[u8], change: impl FnOnce(&Log, &mut Group) -> T) -> Option<T> {
        let Inner { log, groups } = &mut *self.0;
        let (_, group) = groups.by_name.get_mut(name)?;
        Some(accounted(&mut groups.memory, group, |group| change(log, group)))
    }

    /// Adds a group, unless its name is taken.
    #[must_use]
    pub fn add_group(&mut self, name: &[u8], group: Group) -> bool {
        let is_free = self.group(name).is_none();
        if is_free {
            self.0.groups.memory += allocation_size(name.len()) + group.memory();
            self.0.groups.by_name.insert(name.into(), group);
        }
        is_free
    }

    /// Says whether there was such a group.
    pub fn remove_group(&mut self, name: &[u8]) -> bool {
        let Some(group) = self.0.groups.by_name.remove(name) else { return false };
        self.0.groups.memory -= allocation_size(name.len()) + group.memory();
        true
    }
}
