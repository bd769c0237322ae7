//! Which node serves which key: hash slots, the map with its replicas and moves, and membership in etcd.
//!
//! This crate knows no command and no key's value. It reaches its server through a [`Host`].

pub mod etcd;
mod failsafe;
mod layout;
mod membership;
mod node;
mod registry;
mod rules;
mod slots;
pub mod tls;

pub use failsafe::{Failsafe, PROMISE_US};
pub use layout::{Layout, Move, Profile, Replica, Report, Seat, Shard};
pub use membership::{Host, JoinOptions, Membership, Status};
pub use node::{Address, Node};
pub use rules::{RuleBook, RuleEdit};
pub use slots::{SLOTS, Slot, SlotSet, key_slot};
