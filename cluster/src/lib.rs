//! Which node serves which key: hash slots, the slot map, and membership in etcd.
//!
//! This crate knows no command and no key's value. It reaches its server through a [`Host`].

mod address;
mod blocking;
pub mod etcd;
mod map;
mod membership;
mod registry;
mod slots;
pub mod tls;

pub use address::Address;
pub use map::{Member, Node, SlotMap};
pub use membership::{Host, Membership, Terms};
pub use slots::{SLOTS, Slot, SlotSet, key_slot};
