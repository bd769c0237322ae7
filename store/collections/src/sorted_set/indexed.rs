//! The large form of a sorted set: a table from member to score, and a tree of the table's positions.

use std::ops::Range;

use super::tree::{Key, Tree};
use crate::allocation_size;
use crate::table::{Removal, Table};

/// To remove more than one member in this many, a pass over all of them is quicker than a search for each.
const BULK_SHARE: usize = 48;
const MIN_BULK: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Indexed {
    pub table: Table,
    order: Tree,
}

impl Indexed {
    pub fn view(&self) -> Indexed {
        Indexed { table: self.table.view(), order: self.order.clone() }
    }

    pub fn memory(&self) -> usize {
        allocation_size(size_of::<Indexed>()) + self.table.memory() + self.order.memory()
    }

    /// The member and score at a position in the table.
    pub fn at(&self, position: usize) -> (&[u8], f64) {
        let (member, score) = self.table.at(position);
        (member, f64::from_ne_bytes(score.try_into().expect("a score of eight bytes")))
    }

    fn member(&self, key: Key) -> &[u8] {
        self.table.at(key.position as usize).0
    }

    pub fn count_scores(&self, is_before: impl Fn(f64) -> bool) -> usize {
        self.order.partition_point(|key| is_before(key.score))
    }

    pub fn count_members(&self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        self.order.partition_point(|key| is_before(self.member(key)))
    }

    /// The rank that this pair has, or would have.
    pub fn rank(&self, (member, score): (&[u8], f64)) -> usize {
        self.order.partition_point(|key| key.score < score || key.score == score && self.member(key) < member)
    }

    /// Returns the score that the member had.
    pub fn insert(&mut self, member: &[u8], score: f64) -> Option<f64> {
        let found = self.table.find_or_push(member, &score.to_ne_bytes());
        let old = found.map(|position| self.at(position).1);
        if let Some((position, old)) = found.zip(old) {
            if old == score {
                return Some(old);
            }
            self.order.remove(self.rank((member, old)));
            self.table.replace(position, member, &score.to_ne_bytes());
        }
        let position = found.unwrap_or(self.table.len() - 1) as u32;
        self.order.insert(self.rank((member, score)), Key { score, position });
        old
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        let len = self.table.len();
        if ranks.len() < MIN_BULK.max(len / BULK_SHARE) {
            return ranks.rev().for_each(|rank| self.remove_rank(rank));
        }
        let removal = Removal::new(len, self.keys(ranks.clone()).map(|key| key.position));
        let kept = self.keys(0..ranks.start).chain(self.keys(ranks.end..len));
        let moved = kept.map(|key| Key { position: removal.new_position(key.position), ..key });
        self.order = Tree::of(len - ranks.len(), moved);
        self.table.remove_all(&removal);
    }

    fn remove_rank(&mut self, rank: usize) {
        let position = self.order.remove(rank).position;
        let last = self.table.len() - 1;
        if position as usize != last {
            self.order.set_position(self.rank(self.at(last)), position);
        }
        self.table.swap_remove(position as usize);
    }

    pub fn range(&self, ranks: Range<usize>) -> impl DoubleEndedIterator<Item = (&[u8], f64)> {
        self.keys(ranks).map(|key| (self.member(key), key.score))
    }

    pub fn range_where<T>(
        &self,
        ranks: Range<usize>,
        judge: impl Fn(f64) -> Option<T>,
    ) -> impl Iterator<Item = (&[u8], T)> {
        self.keys(ranks).filter_map(move |key| judge(key.score).map(|found| (self.member(key), found)))
    }

    fn keys(&self, ranks: Range<usize>) -> impl DoubleEndedIterator<Item = Key> {
        let (mut leaf, mut first_rank): (&[Key], usize) = (&[], 0);
        ranks.map(move |rank| {
            if !(first_rank..first_rank + leaf.len()).contains(&rank) {
                (leaf, first_rank) = self.order.leaf(rank);
            }
            leaf[rank - first_rank]
        })
    }
}
