//! Which node serves which key: hash slots, the slot map, and membership in etcd.
//!
//! This crate knows no command and no key's value.

mod address;
mod map;
mod slots;

pub use address::Address;
pub use map::{Member, Node, SlotMap};
pub use slots::{SLOTS, Slot, SlotSet, key_slot};
