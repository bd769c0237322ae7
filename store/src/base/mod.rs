//! What knows nothing of entries: hashes, locks, patterns, shapes and counters.

mod counters;
mod glob;
mod hash;
pub mod key_shape;
mod lock;
pub mod lock_order;
pub mod prefetch;
mod shard_id;

pub use counters::*;
pub use glob::*;
pub use hash::*;
pub(crate) use lock::*;
pub use lock_order::*;
pub(crate) use shard_id::*;

/// A moment on both clocks. Expiries follow the wall clock, as in Redis; leases the monotonic one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    pub unix_us: i64,
    pub monotonic_us: u64,
}
