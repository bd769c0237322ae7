//! Snapshots: saving the keyspace as an RDB file, and starting warm from one.
//!
//! A save is a `Cut`, made with all workers held out, which `encode` turns into bytes and `file` puts in place.
//! `saver` decides when, and on which thread. What Redis has no place for goes into the AUX fields of `extras`.

mod encode;
mod export;
mod extras;
mod file;
mod import;
mod load;
mod loader;
mod omissions;
mod saver;

pub use export::Contents;
pub use import::import;
pub use load::Loaded;
pub use loader::{Findings, with_stored};
pub use saver::{AlreadySaving, Persistence};
