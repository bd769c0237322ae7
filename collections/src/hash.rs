//! Hashes: packed in order of insertion while small, then a table.

use either::Either::{Left, Right};

use crate::allocation_size;
use crate::packed::{MAX_STRING, Packed, Row};
use crate::table::Table;

/// Redis's `hash-max-listpack-entries`.
const MAX_PACKED_FIELDS: usize = 512;

/// A map from fields to values.
#[derive(Clone, Debug)]
pub struct Hash(Form);

#[derive(Clone, Debug)]
enum Form {
    Packed(Packed<2>),
    Table(Box<Table>),
}

impl Default for Hash {
    fn default() -> Hash {
        Hash(Form::Packed(Packed::default()))
    }
}

impl Hash {
    pub fn len(&self) -> usize {
        match &self.0 {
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
            Form::Packed(packed) => packed.memory(),
            Form::Table(table) => allocation_size(size_of::<Table>()) + table.memory(),
        }
    }

    /// Redis's name for the current form.
    pub fn encoding(&self) -> &'static str {
        match &self.0 {
            Form::Packed(_) => "listpack",
            Form::Table(_) => "hashtable",
        }
    }

    pub fn get(&self, field: &[u8]) -> Option<&[u8]> {
        match &self.0 {
            Form::Packed(packed) => packed.find(field).map(|row| row.strings[1]),
            Form::Table(table) => table.position(field).map(|position| table.at(position).1),
        }
    }

    /// Sets a field, and says whether it is new.
    pub fn insert(&mut self, field: &[u8], value: &[u8]) -> bool {
        match &mut self.0 {
            Form::Packed(packed) => {
                if field.len().max(value.len()) <= MAX_STRING {
                    if let Some(Row { span, .. }) = packed.find(field) {
                        packed.replace(span, [field, value]);
                        return false;
                    }
                    if packed.len() < MAX_PACKED_FIELDS {
                        packed.insert(None, [field, value]);
                        return true;
                    }
                }
                let mut table = Table::default();
                for (field, value) in self.iter() {
                    table.find_or_push(field, value);
                }
                self.0 = Form::Table(Box::new(table));
                self.insert(field, value)
            }
            Form::Table(table) => {
                let Some(position) = table.find_or_push(field, value) else { return true };
                table.replace(position, field, value);
                false
            }
        }
    }

    /// Whether the field was there.
    pub fn remove(&mut self, field: &[u8]) -> bool {
        match &mut self.0 {
            Form::Packed(packed) => packed.remove(field),
            Form::Table(table) => table.remove(field),
        }
    }

    /// Fields and their values.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.scan(0, usize::MAX).1
    }

    /// The item of [`Hash::iter`] at `index`, which must be below `len()`. O(1) in a table.
    pub fn nth(&self, index: usize) -> (&[u8], &[u8]) {
        match &self.0 {
            Form::Packed(_) => self.iter().nth(index).expect("an index below the length"),
            Form::Table(table) => table.at(index),
        }
    }

    /// The next cursor and `count` pairs, or all of a packed hash. Cursor 0 starts and ends a scan.
    pub fn scan(&self, cursor: u64, count: usize) -> (u64, impl Iterator<Item = (&[u8], &[u8])>) {
        match &self.0 {
            Form::Packed(packed) => (0, Left(packed.rows().map(|row| row.strings.into()))),
            Form::Table(table) => {
                let positions = table.scan(cursor, count);
                (positions.start as u64, Right(positions.map(|position| table.at(position))))
            }
        }
    }
}
