//! Sorted sets: packed in order while small, then a table with a tree.

mod indexed;
mod tree;

use std::ops::Range;

use either::Either::{Left, Right};

use crate::packed::{MAX_STRING, Packed, Row};
use indexed::Indexed;

/// Redis's `zset-max-listpack-entries`.
const MAX_PACKED_MEMBERS: usize = 128;

/// Members in the order of their scores, then of their bytes. No score is NaN.
#[derive(Clone, Debug)]
pub struct SortedSet(Form);

#[derive(Clone, Debug)]
enum Form {
    /// A score is big-endian without its trailing zero bytes, so round numbers are short.
    Packed(Packed<2>),
    Indexed(Box<Indexed>),
}

fn unpack(Row { strings: [member, score], .. }: Row<'_, 2>) -> (&[u8], f64) {
    let bits = score.iter().rfold(0, |bits, &byte| bits >> 8 | u64::from(byte) << 56);
    (member, f64::from_bits(bits))
}

fn insert_packed(packed: &mut Packed<2>, member: &[u8], score: f64) {
    let mut rows = packed.rows().map(|row| (row.span.start, unpack(row)));
    let next = rows.find(|&(_, (other, other_score))| (other_score, other) > (score, member));
    let before = next.map(|(offset, _)| offset);
    drop(rows);
    let bits = score.to_bits();
    packed.insert(before, [member, &bits.to_be_bytes()[..8 - bits.trailing_zeros() as usize / 8]]);
}

impl Default for SortedSet {
    fn default() -> SortedSet {
        SortedSet(Form::Packed(Packed::default()))
    }
}

impl<M: AsRef<[u8]>> FromIterator<(M, f64)> for SortedSet {
    fn from_iter<I: IntoIterator<Item = (M, f64)>>(pairs: I) -> SortedSet {
        let mut set = SortedSet::default();
        for (member, score) in pairs {
            set.insert(member.as_ref(), score);
        }
        set
    }
}

impl SortedSet {
    pub(crate) fn view(&self) -> SortedSet {
        match &self.0 {
            Form::Packed(_) => self.clone(),
            Form::Indexed(indexed) => SortedSet(Form::Indexed(Box::new(indexed.view()))),
        }
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.len(),
            Form::Indexed(indexed) => indexed.table.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Heap bytes owned, in O(1).
    pub fn memory(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.memory(),
            Form::Indexed(indexed) => indexed.memory(),
        }
    }

    pub(crate) fn sample_block(&self) -> &[u8] {
        match &self.0 {
            Form::Packed(packed) => packed.sample_block(),
            Form::Indexed(indexed) => indexed.table.sample_block(),
        }
    }

    /// Redis's name for the current form.
    pub fn encoding(&self) -> &'static str {
        match &self.0 {
            Form::Packed(_) => "listpack",
            Form::Indexed(_) => "skiplist",
        }
    }

    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match &self.0 {
            Form::Packed(packed) => packed.find(member).map(|row| unpack(row).1),
            Form::Indexed(indexed) => indexed.table.position(member).map(|position| indexed.at(position).1),
        }
    }

    /// How many members come before this one, and its score.
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        match &self.0 {
            Form::Packed(packed) => packed.find(member).map(|row| (row.index, unpack(row).1)),
            Form::Indexed(indexed) => self.score(member).map(|score| (indexed.rank((member, score)), score)),
        }
    }

    /// Adds or moves a member, and returns the score that it had.
    pub fn insert(&mut self, member: &[u8], score: f64) -> Option<f64> {
        debug_assert!(!score.is_nan());
        // Turns -0 into 0.
        let score = score + 0.0;
        let packed = match &mut self.0 {
            Form::Packed(packed) => packed,
            Form::Indexed(indexed) => return indexed.insert(member, score),
        };
        let old = packed.find(member).map(|row| unpack(row).1);
        match old {
            Some(old) if old == score => {}
            Some(_) => {
                packed.remove(member);
                insert_packed(packed, member, score);
            }
            None if packed.len() < MAX_PACKED_MEMBERS && member.len() <= MAX_STRING => {
                insert_packed(packed, member, score);
            }
            None => {
                let mut indexed = Indexed::default();
                for (member, score) in packed.rows().map(unpack).chain([(member, score)]) {
                    indexed.insert(member, score);
                }
                self.0 = Form::Indexed(Box::new(indexed));
            }
        }
        old
    }

    /// Whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        self.rank(member).map(|(rank, _)| self.remove_range(rank..rank + 1)).is_some()
    }

    /// Removes the members of these ranks, which must all exist.
    pub fn remove_range(&mut self, ranks: Range<usize>) {
        let len = self.len();
        match &mut self.0 {
            _ if ranks.len() == len => *self = SortedSet::default(),
            Form::Packed(packed) => packed.remove_rows(ranks),
            Form::Indexed(indexed) => indexed.remove_range(ranks),
        }
    }

    /// How many scores satisfy `is_before`, which must hold for a prefix of them.
    pub fn count_scores(&self, is_before: impl Fn(f64) -> bool) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.rows().map(unpack).take_while(|item| is_before(item.1)).count(),
            Form::Indexed(indexed) => indexed.count_scores(is_before),
        }
    }

    /// As [`SortedSet::count_scores`], for members. It means something only if all scores are equal. Even if not, it
    /// depends on nothing but the members and their order, so that a replica comes to the same.
    pub fn count_members(&self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        let at = |rank: usize| self.range(rank..rank + 1).next().expect("a rank below the length");
        match &self.0 {
            Form::Packed(packed) => packed.rows().take_while(|row| is_before(row.strings[0])).count(),
            Form::Indexed(indexed) if !self.is_empty() && at(0).1 == at(self.len() - 1).1 => {
                indexed.count_members(is_before)
            }
            _ if self.len() <= MAX_PACKED_MEMBERS => {
                self.range(0..self.len()).take_while(|(member, _)| is_before(member)).count()
            }
            _ => {
                let mut count = 0;
                for step in (0..=self.len().ilog2()).rev().map(|power| 1 << power) {
                    if count + step <= self.len() && is_before(at(count + step - 1).0) {
                        count += step;
                    }
                }
                count
            }
        }
    }

    /// The members of these ranks, which must all exist, with their scores.
    pub fn range(&self, ranks: Range<usize>) -> impl DoubleEndedIterator<Item = (&[u8], f64)> {
        match &self.0 {
            Form::Packed(packed) => {
                let rows = packed.rows().skip(ranks.start).take(ranks.len());
                Left(rows.map(unpack).collect::<Vec<_>>().into_iter())
            }
            Form::Indexed(indexed) => Right(indexed.range(ranks)),
        }
    }

    /// Those of [`SortedSet::range`] whose scores `judge` makes something of. It saves fetching the other members.
    pub fn range_where<T>(
        &self,
        ranks: Range<usize>,
        judge: impl Fn(f64) -> Option<T>,
    ) -> impl Iterator<Item = (&[u8], T)> {
        match &self.0 {
            Form::Packed(packed) => {
                let rows = packed.rows().skip(ranks.start).take(ranks.len()).map(unpack);
                Left(rows.filter_map(move |(member, score)| Some((member, judge(score)?))))
            }
            Form::Indexed(indexed) => Right(indexed.range_where(ranks, judge)),
        }
    }

    /// Members and scores, in no stated order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], f64)> {
        self.scan(0, usize::MAX).1
    }

    /// The item of [`SortedSet::iter`] at `index`, which must be below `len()`. O(1) in a table.
    pub fn nth(&self, index: usize) -> (&[u8], f64) {
        match &self.0 {
            Form::Packed(_) => self.iter().nth(index).expect("an index below the length"),
            Form::Indexed(indexed) => indexed.at(index),
        }
    }

    /// The next cursor and `count` pairs, or all of a packed set. Cursor 0 starts and ends a scan.
    pub fn scan(&self, cursor: u64, count: usize) -> (u64, impl Iterator<Item = (&[u8], f64)>) {
        match &self.0 {
            Form::Packed(packed) => (0, Left(packed.rows().map(unpack))),
            Form::Indexed(indexed) => {
                let positions = indexed.table.scan(cursor, count);
                (positions.start as u64, Right(positions.map(|position| indexed.at(position))))
            }
        }
    }
}
