//! The load generator: one thread that never sleeps, requests encoded once, and every reply checked.

pub mod closed;
mod connection;
pub mod open;
mod request;
mod scanner;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub use request::{KEY, NUMBER, Request, SAME_KEY, TTL, key, key_bytes, value};
pub use scanner::{Expect, bulk};

/// The number of keys that the targets are stated for.
pub const MILLION: u32 = 1_000_000;

/// Draws key indexes below `keys`, each equally likely.
pub fn uniform(keys: u32, seed: u64) -> impl FnMut() -> u32 {
    let mut random = SmallRng::seed_from_u64(seed);
    move || random.random_range(0..keys)
}

/// Counts key indexes up from `first`.
pub fn ascending(first: u32) -> impl FnMut() -> u32 {
    let mut next = first;
    move || {
        next += 1;
        next - 1
    }
}
