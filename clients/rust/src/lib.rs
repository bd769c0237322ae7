#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod cache;
#[cfg(feature = "cluster")]
mod cluster;
mod codec;
mod engine;
mod error;
mod fetch;
mod flights;
mod lease;
mod link;
mod options;
#[cfg(feature = "sentinel")]
mod sentinel;
mod server;
mod tags;
mod wait_pool;

pub use cache::{Cache, Config};
pub use codec::{Codec, Json};
pub use error::{BoxError, Error};
pub use link::Connect;
pub use options::{Options, Policy};
pub use tags::{add_tags, add_tags_to};
