//! Snapshots: saving the keyspace as an RDB file, and starting warm from one.
//!
//! A save is a `Cut`, made with all workers held out, which `encode` turns into bytes and `file` puts in place.
//! `saver` decides when, and on which thread. What Redis has no place for goes into the AUX fields of `extras`.

pub mod encode;
pub mod export;
pub mod extras;
pub mod file;
pub mod import;
pub mod load;
pub mod loader;
pub mod omissions;
pub mod saver;

pub use self::export::Contents;
pub use self::import::{Imported, import, skips_unloadable};
pub use self::load::warm_start;
pub use self::saver::Persistence;
pub use crate::commands::restore::with_stored;
use crate::commands::{restore, saving as commands};
pub use crate::config::persistence::Options;
pub use crate::config::persistence::SETTINGS;
use crate::exec::Family;

pub const FAMILIES: &[Family] = &[commands::FAMILY, restore::FAMILY];
