//! Finds stampedes in an application that knows nothing of them, and the rules that end them.
//!
//! ```text
//! a miss, write or delete -> [Probe] -> Watcher -> the key's Trail -> its shape's Evidence -+-> Report -> Advice
//!                                                       how waits have ended -> Lessons <--+
//!                                                                                  +-> the store's learned rules
//! ```
//!
//! A *load* is a miss that a write of the same key follows. This crate has no clock and no socket, and its
//! memory is bounded. A replay feeds a [`Watcher`] itself. A server's threads each feed it through a [`Probe`],
//! which bounds the time that it takes as well.

mod event;
mod evidence;
mod followed;
mod habits;
mod lessons;
mod marks;
mod obstacle;
mod patience;
mod peak;
mod probe;
mod report;
mod shape;
mod timeouts;
mod times;
mod trail;
mod verdict;
mod watcher;

pub use event::{Act, Event, LeaseNews, Read, shares_its_socket};
pub use lessons::AutoProtect;
pub use obstacle::Obstacle;
pub use patience::{EndedWait, WaitEnd};
pub use probe::{Probe, SharedWatcher};
pub use report::{Advice, Report};
pub use timeouts::ClientKind;
pub use verdict::{Objection, Suggestion};
pub use watcher::Watcher;

/// A miss that no write has followed in this time is taken for unfilled.
const LONGEST_LOAD_US: u64 = 60_000_000;
