//! Which node serves which key: hash slots, the map with its replicas and moves, and membership in etcd.
//!
//! This crate knows no command and no key's value. It reaches its server through a [`Host`].

mod address;
mod blocking;
pub mod etcd;
mod layout;
mod map;
mod membership;
mod registry;
mod rules;
mod slots;
pub mod tls;

pub use address::Address;
pub use layout::{Layout, Move, Profile, Registered, Replica, Report, Seat, Shard};
pub use map::{Member, Node, SlotMap};
pub use membership::{Host, Membership, Terms};
pub use rules::{RuleBook, RuleEdit};
pub use slots::{SLOTS, Slot, SlotSet, key_slot};
