//! Removing a stream's entries: by id, or the oldest ones.

use super::{Groups, Inner, Stream, StreamId};

/// What becomes of an entry that consumer groups refer to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// It goes, and its id stays pending.
    #[default]
    Keep,
    /// It goes, and is no longer pending.
    Delete,
    /// It stays until every group has got and acknowledged it.
    Respect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Removed,
    Absent,
    /// A group still needs it.
    Spared,
}

/// What a trim leaves.
#[derive(Clone, Copy, Debug)]
pub enum Keep {
    Newest(usize),
    From(StreamId),
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub keep: Keep,
    /// For a trim that may stop early, at the edge of a block: how many entries may go at most.
    pub rough_limit: Option<usize>,
    pub references: References,
}

impl Groups {
    /// Says whether an entry may go, and drops the references to it if that is asked for.
    fn release(&mut self, id: StreamId, references: References) -> bool {
        match references {
            References::Keep => {}
            References::Delete => self.change_all(|group| _ = group.acknowledge(id)),
            References::Respect => return !self.iter().any(|(_, group)| group.needs(id)),
        }
        true
    }
}

impl Stream {
    pub fn remove(&mut self, id: StreamId, references: References) -> Removal {
        let Inner { log, groups } = &mut *self.0;
        if !groups.release(id, references) {
            return Removal::Spared;
        }
        let Some((base, _, index)) = log.find(id) else { return Removal::Absent };
        log.remove_in(base, |block| block.remove(index..index + 1));
        log.history.max_deleted_id = log.history.max_deleted_id.max(id);
        Removal::Removed
    }

    /// Returns how many entries went.
    pub fn trim(&mut self, Trim { keep, rough_limit, references }: Trim) -> usize {
        let Inner { log, groups } = &mut *self.0;
        let slowest = (references == References::Respect)
            .then(|| groups.iter().map(|(_, group)| group.last_delivered).min())
            .flatten();
        let (mut removed, mut passed) = (0, None);
        loop {
            let next = log.blocks.after(|(base, _)| Some(*base) <= passed).next();
            let Some((base, block)) = next.filter(|(base, _)| slowest.is_none_or(|slowest| *base <= slowest))
            else {
                return removed;
            };
            let base = *base;
            // How many entries may go from this block, how many of its first ones qualify, and whether all do.
            let (most, old, is_whole) = match keep {
                Keep::Newest(count) => {
                    let excess = log.len().saturating_sub(count);
                    (excess, block.len(), excess >= block.len())
                }
                Keep::From(id) => (usize::MAX, block.count_below(base, id), block.last < id),
            };
            // Where entries are judged one by one, whole blocks save nothing.
            let may_split = references != References::Keep;
            if most == 0
                || rough_limit.is_some_and(|limit| !(is_whole || may_split) || removed + block.len() > limit)
            {
                return removed;
            }
            removed += log.remove_in(base, |block| {
                if references == References::Keep {
                    return block.remove(0..old.min(most));
                }
                let (mut taken, mut spared) = (0, 0);
                while taken < most && taken + spared < old {
                    if groups.release(block.id(base, spared), references) {
                        block.remove(spared..spared + 1);
                        taken += 1;
                    } else {
                        spared += 1;
                    }
                }
            });
            if !is_whole {
                return removed;
            }
            passed = Some(base);
        }
    }
}
