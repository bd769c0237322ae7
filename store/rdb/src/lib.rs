//! The RDB format of Redis and Valkey: dump files, and the payloads of `DUMP` and `RESTORE`.
//!
//! [`Reader`] takes versions 1 to 15 and Valkey's 80. [`write`] makes version 11, or 12 or 80 for hashes whose
//! fields expire. Nothing here allocates by a length that the input claims: memory
//! follows the bytes that were really read.

#![forbid(unsafe_code)]

mod checksum;
mod code;
mod error;
mod foreign;
mod hash;
mod input;
mod lzf;
mod packed;
mod payload;
mod reader;
mod stream;
mod value;
pub mod write;
mod zipmap;

pub use checksum::Checksum;
pub use code::Dialect;
pub use error::Error;
pub use foreign::Foreign;
pub use input::Input;
pub use payload::{dump, dump_in, restore};
pub use reader::{Item, Key, Reader, check};
pub use value::Value;
