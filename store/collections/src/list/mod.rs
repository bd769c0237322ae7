//! Lists: one chunk while small, then a chain of chunks.

mod chain;
mod chunk;

use std::ops::Range;

use either::Either::{Left, Right};

use chain::Chain;
use chunk::Chunk;

/// A sequence of byte strings, with O(1) work at both ends.
#[derive(Clone, Debug)]
pub struct List(Form);

#[derive(Clone, Debug)]
enum Form {
    Packed(Chunk),
    Chain(Box<Chain>),
}

/// Redis's LEFT and RIGHT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    /// The indexes of up to `count` items at this end of `len`.
    pub fn take(self, count: usize, len: usize) -> Range<usize> {
        match self {
            End::Front => 0..count.min(len),
            End::Back => len.saturating_sub(count)..len,
        }
    }
}

impl Default for List {
    fn default() -> List {
        List(Form::Packed(Chunk::default()))
    }
}

impl List {
    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(chunk) => chunk.len(),
            Form::Chain(chain) => chain.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Heap bytes owned, in O(1).
    pub fn memory(&self) -> usize {
        match &self.0 {
            Form::Packed(chunk) => chunk.memory(),
            Form::Chain(chain) => chain.memory(),
        }
    }

    pub(crate) fn sample_block(&self) -> &[u8] {
        match &self.0 {
            Form::Packed(chunk) => chunk.sample_block(),
            Form::Chain(_) => &[],
        }
    }

    /// Redis's name for the current form.
    pub fn encoding(&self) -> &'static str {
        match &self.0 {
            Form::Packed(_) => "listpack",
            Form::Chain(_) => "quicklist",
        }
    }

    /// The elements at `indexes`, which must all exist.
    pub fn range(&self, indexes: Range<usize>) -> impl DoubleEndedIterator<Item = &[u8]> {
        match &self.0 {
            Form::Packed(chunk) => Left(chunk.range(indexes)),
            Form::Chain(_) if indexes.is_empty() => Left(chunk::Elements::default()),
            Form::Chain(chain) => Right(chain.range(indexes)),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.range(0..self.len())
    }

    pub fn push(&mut self, end: End, element: &[u8]) {
        self.insert(if end == End::Front { 0 } else { self.len() }, element);
    }

    /// Inserts before `index`, which may be `len()`.
    pub fn insert(&mut self, index: usize, element: &[u8]) {
        match &mut self.0 {
            Form::Packed(chunk) if chunk.has_room_for(element) => chunk.insert(index, element),
            Form::Packed(chunk) => {
                self.0 = Form::Chain(Box::new(Chain::of(std::mem::take(chunk))));
                self.insert(index, element);
            }
            Form::Chain(chain) => chain.insert(index, element),
        }
    }

    /// Removes the elements at `indexes`, which must all exist.
    pub fn remove_range(&mut self, indexes: Range<usize>) {
        match &mut self.0 {
            _ if indexes.is_empty() => {}
            Form::Packed(chunk) => chunk.remove(indexes),
            Form::Chain(chain) => {
                chain.remove(indexes);
                if let Some(chunk) = chain.take_if_small() {
                    self.0 = Form::Packed(chunk);
                }
            }
        }
    }

    /// Removes up to `limit` copies of `element`, those nearest to `from`, and says how many.
    pub fn remove_matches(&mut self, element: &[u8], from: End, limit: usize) -> usize {
        // Only the stretch up to the last match is rebuilt, so a match near the end is cheap.
        let elements = if from == End::Front { Left(self.iter()) } else { Right(self.iter().rev()) };
        let matches = elements.enumerate().filter(|&(_, other)| other == element).take(limit);
        let (count, reach) = matches.fold((0, 0), |(count, _), (distance, _)| (count + 1, distance + 1));
        let stretch = from.take(reach, self.len());
        if count == 1 {
            let index = if from == End::Front { stretch.end - 1 } else { stretch.start };
            self.remove_range(index..index + 1);
            return 1;
        }
        let mut kept = List::default();
        for other in self.range(stretch.clone()).filter(|&other| other != element) {
            kept.push(End::Back, other);
        }
        self.remove_range(stretch);
        match from {
            End::Front => kept.iter().rev().for_each(|other| self.push(from, other)),
            End::Back => kept.iter().for_each(|other| self.push(from, other)),
        }
        count
    }
}
