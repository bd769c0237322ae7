//! Snapshots: saving the keyspace as an RDB file, and starting warm from one.
//!
//! A save is a `Cut`, made with all workers held out, which `encode` turns into bytes and `file` puts in place.
//! `saver` decides when, and on which thread. What Redis has no place for goes into the AUX fields of `extras`.

mod commands;
mod encode;
mod export;
mod extras;
mod file;
mod import;
mod load;
mod loader;
mod omissions;
mod options;
mod restore;
mod saver;

pub use export::Contents;
pub use import::{Imported, import, skips_unloadable};
pub use load::warm_start;
use options::Options;
pub use options::SETTINGS;
pub use restore::with_stored;
pub use saver::Persistence;

use crate::engine::Family;

pub const FAMILIES: &[Family] = &[commands::FAMILY, restore::FAMILY];
