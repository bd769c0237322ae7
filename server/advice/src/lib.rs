//! Finds stampedes in an application that knows nothing of them, and the rules that would end them.
//!
//! ```text
//! a miss, write or delete -> [Probe] -> Watcher -> the key's Trail -> its shape's Evidence -> Report -> Advice
//! ```
//!
//! A *load* is a miss that a write of the same key follows. This crate has no clock and no socket, and its
//! memory is bounded. A replay feeds a [`Watcher`] itself. A server's threads each feed it through a [`Probe`],
//! which bounds the time that it takes as well.

mod event;
mod evidence;
mod followed;
mod marks;
mod peak;
mod probe;
mod report;
mod shape;
mod times;
mod trail;
mod verdict;
mod watcher;

pub use event::{Act, Event, Read};
pub use probe::{Probe, SharedWatcher};
pub use report::{Advice, Report};
pub use shape::pattern_of;
pub use verdict::{Objection, Suggestion};
pub use watcher::Watcher;

/// A miss that no write has followed in this time is taken for unfilled.
const LONGEST_LOAD_US: u64 = 60_000_000;
