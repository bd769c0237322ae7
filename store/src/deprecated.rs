//! Earlier names, kept for the programs that use them.

use crate::{Keyspace, LockedKey};

#[deprecated(note = "renamed to `LockedKey`")]
pub type Slot<'a> = LockedKey<'a>;

impl Keyspace<'_> {
    #[deprecated(note = "renamed to `key`")]
    pub fn slot<'a>(&'a mut self, key: &'a [u8]) -> LockedKey<'a> {
        self.key(key)
    }

    #[deprecated(note = "renamed to `key_in`")]
    pub fn slot_in<'a>(&'a mut self, db: usize, key: &'a [u8]) -> LockedKey<'a> {
        self.key_in(db, key)
    }
}
