//! Sets: sorted integers or packed strings while small, then a table.

mod integers;

use arrayvec::ArrayVec;
use either::Either::{self, Left, Right};

use crate::allocation_size;
use crate::packed::{MAX_STRING, Packed};
use crate::table::Table;
use integers::{Integers, canonical};

/// Redis's `set-max-intset-entries`.
const MAX_INTEGERS: usize = 512;
/// Redis's `set-max-listpack-entries`.
const MAX_PACKED_MEMBERS: usize = 128;

/// A set of byte strings.
#[derive(Clone, Debug)]
pub struct Set(Form);

#[derive(Clone, Debug)]
enum Form {
    Integers(Integers),
    Packed(Packed<1>),
    Table(Box<Table>),
}

/// A member's bytes: borrowed from the set, or printed from an integer.
#[derive(Clone, Debug)]
pub struct Member<'a>(Either<&'a [u8], ArrayVec<u8, 20>>);

impl Member<'_> {
    fn printed(number: i64) -> Self {
        Member(Right(itoa::Buffer::new().format(number).bytes().collect()))
    }
}

impl std::ops::Deref for Member<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        either::for_both!(&self.0, bytes => bytes)
    }
}

impl<'a> From<&'a [u8]> for Member<'a> {
    fn from(bytes: &'a [u8]) -> Member<'a> {
        Member(Left(bytes))
    }
}

impl AsRef<[u8]> for Member<'_> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Member<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Member<'_> {}

impl std::hash::Hash for Member<'_> {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}

impl<M: AsRef<[u8]>> FromIterator<M> for Set {
    fn from_iter<I: IntoIterator<Item = M>>(members: I) -> Set {
        let mut set = Set::default();
        for member in members {
            set.insert(member.as_ref());
        }
        set
    }
}

impl Default for Set {
    fn default() -> Set {
        Set(Form::Integers(Integers::default()))
    }
}

impl Set {
    pub(crate) fn view(&self) -> Set {
        if let Form::Table(table) = &self.0 { Set(Form::Table(Box::new(table.view()))) } else { self.clone() }
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.len(),
            Form::Packed(packed) => packed.len(),
            Form::Table(table) => table.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Heap bytes owned, in O(1).
    pub fn memory(&self) -> usize {
        match &self.0 {
            Form::Integers(integers) => integers.memory(),
            Form::Packed(packed) => packed.memory(),
            Form::Table(table) => allocation_size(size_of::<Table>()) + table.memory(),
        }
    }

    pub(crate) fn sample_block(&self) -> &[u8] {
        match &self.0 {
            Form::Integers(integers) => integers.sample_block(),
            Form::Packed(packed) => packed.sample_block(),
            Form::Table(table) => table.sample_block(),
        }
    }

    /// Redis's name for the current form.
    pub fn encoding(&self) -> &'static str {
        match &self.0 {
            Form::Integers(_) => "intset",
            Form::Packed(_) => "listpack",
            Form::Table(_) => "hashtable",
        }
    }

    pub fn contains(&self, member: &[u8]) -> bool {
        match &self.0 {
            Form::Integers(integers) => canonical(member).is_some_and(|n| integers.search(n).is_ok()),
            Form::Packed(packed) => packed.find(member).is_some(),
            Form::Table(table) => table.position(member).is_some(),
        }
    }

    /// Whether the member is new.
    pub fn insert(&mut self, member: &[u8]) -> bool {
        let fits_packed = self.len() < MAX_PACKED_MEMBERS && member.len() <= MAX_STRING;
        match &mut self.0 {
            Form::Integers(integers) => {
                if let Some(number) = canonical(member) {
                    let Err(index) = integers.search(number) else { return false };
                    if integers.len() < MAX_INTEGERS {
                        integers.insert(index, number);
                        return true;
                    }
                }
            }
            Form::Packed(packed) if packed.find(member).is_some() => return false,
            Form::Packed(packed) if fits_packed => {
                packed.insert(None, [member]);
                return true;
            }
            Form::Packed(_) => {}
            Form::Table(table) => return table.find_or_push(member, &[]).is_none(),
        }
        let mut next =
            Set(if fits_packed { Form::Packed(Packed::default()) } else { Form::Table(Box::default()) });
        for old in self.iter() {
            next.insert(&old);
        }
        *self = next;
        self.insert(member)
    }

    /// Whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Integers(integers) => {
                let index = canonical(member).and_then(|number| integers.search(number).ok());
                index.map(|index| integers.remove(index)).is_some()
            }
            Form::Packed(packed) => packed.remove(member),
            Form::Table(table) => table.remove(member),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Member<'_>> {
        self.scan(0, usize::MAX).1
    }

    /// The item of [`Set::iter`] at `index`, which must be below `len()`. O(1) in a table.
    pub fn nth(&self, index: usize) -> Member<'_> {
        match &self.0 {
            Form::Integers(integers) => Member::printed(integers.get(index)),
            Form::Packed(_) => self.iter().nth(index).expect("an index below the length"),
            Form::Table(table) => Member(Left(table.at(index).0)),
        }
    }

    /// The next cursor and `count` members, or all of a small set. Cursor 0 starts and ends a scan.
    pub fn scan(&self, cursor: u64, count: usize) -> (u64, impl Iterator<Item = Member<'_>>) {
        let positions = match &self.0 {
            Form::Packed(packed) => return (0, Left(packed.rows().map(|row| Member(Left(row.strings[0]))))),
            Form::Integers(integers) => 0..integers.len(),
            Form::Table(table) => table.scan(cursor, count),
        };
        (positions.start as u64, Right(positions.map(|position| self.nth(position))))
    }
}
