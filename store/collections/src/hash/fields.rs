//! A hash's fields and values: packed in order of insertion while small, then a table.

use either::Either::{Left, Right};

use crate::allocation_size;
use crate::packed::{MAX_STRING, Packed, Row};
use crate::table::Table;

/// Redis's `hash-max-listpack-entries`.
const MAX_PACKED_FIELDS: usize = 512;

#[derive(Clone, Debug)]
pub(super) enum Fields {
    Packed(Packed<2>),
    Table(Box<Table>),
}

impl Default for Fields {
    fn default() -> Fields {
        Fields::Packed(Packed::default())
    }
}

impl Fields {
    pub fn view(&self) -> Fields {
        match self {
            Fields::Packed(_) => self.clone(),
            Fields::Table(table) => Fields::Table(Box::new(table.view())),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Fields::Packed(packed) => packed.len(),
            Fields::Table(table) => table.len(),
        }
    }

    #[inline]
    pub fn memory(&self) -> usize {
        match self {
            Fields::Packed(packed) => packed.memory(),
            Fields::Table(table) => allocation_size(size_of::<Table>()) + table.memory(),
        }
    }

    pub fn sample_block(&self) -> &[u8] {
        match self {
            Fields::Packed(packed) => packed.sample_block(),
            Fields::Table(table) => table.sample_block(),
        }
    }

    #[inline]
    pub fn get(&self, field: &[u8]) -> Option<&[u8]> {
        match self {
            Fields::Packed(packed) => packed.find(field).map(|row| row.strings[1]),
            Fields::Table(table) => table.position(field).map(|position| table.at(position).1),
        }
    }

    pub fn nth(&self, position: usize) -> (&[u8], &[u8]) {
        match self {
            Fields::Packed(packed) => {
                packed.rows().nth(position).expect("a position below the length").strings.into()
            }
            Fields::Table(table) => table.at(position),
        }
    }

    pub fn position(&self, field: &[u8]) -> Option<usize> {
        match self {
            Fields::Packed(packed) => packed.find(field).map(|row| row.index),
            Fields::Table(table) => table.position(field),
        }
    }

    /// Sets a field, and returns its position if it was there. A new one comes last, and none moves.
    pub fn insert(&mut self, field: &[u8], value: &[u8]) -> Option<usize> {
        match self {
            Fields::Packed(packed) => {
                if field.len().max(value.len()) <= MAX_STRING {
                    if let Some(Row { span, index, .. }) = packed.find(field) {
                        packed.replace(span, [field, value]);
                        return Some(index);
                    }
                    if packed.len() < MAX_PACKED_FIELDS {
                        packed.insert(None, [field, value]);
                        return None;
                    }
                }
                let mut table = Table::default();
                for Row { strings: [field, value], .. } in packed.rows() {
                    table.find_or_push(field, value);
                }
                *self = Fields::Table(Box::new(table));
                self.insert(field, value)
            }
            Fields::Table(table) => {
                table.find_or_push(field, value).inspect(|position| table.replace(*position, field, value))
            }
        }
    }

    /// Whether the field was there.
    pub fn remove(&mut self, field: &[u8]) -> bool {
        match self {
            Fields::Packed(packed) => packed.remove(field),
            Fields::Table(table) => table.remove(field),
        }
    }

    pub fn scan(&self, cursor: u64, count: usize) -> (u64, impl Iterator<Item = (&[u8], &[u8])>) {
        match self {
            Fields::Packed(packed) => (0, Left(packed.rows().map(|row| row.strings.into()))),
            Fields::Table(table) => {
                let positions = table.scan(cursor, count);
                (positions.start as u64, Right(positions.map(|position| table.at(position))))
            }
        }
    }
}
