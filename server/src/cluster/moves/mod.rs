//! Moving slots with their keys.
//!
//! ```text
//! the giver                                     CLUSTER IMPORT   the receiver
//! tracks its changes                            BEGIN            has none of these slots' keys
//! walks its keys, then those that changed       DATA, TAGS       stores them, and journals them for its replicas
//!                                               SYNC             its replicas have them
//! pauses the slots, sends the last changes      DATA, END        likewise; it holds their commands
//! writes the map, says MOVED, drops the keys                     reads the map, and serves
//! ```
//!
//! A key travels as the journal's record of all that it holds. Sending one twice does no harm, so the walk needs no
//! cut. A large collection travels in pieces, and its later edits as commands, so that nobody waits for all of it.
//! Until the map is written the giver owns the slots, and any failure merely starts the move again.

pub mod migration;
mod pieces;
pub mod sender;
pub mod transfer;

use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use tokio::time::timeout;

pub use self::sender::run;
use super::peers::CONFIRMATION_TIMEOUT;
use crate::shared::Shared;

/// A step that was held up by something else is no reason for a long rest.
const LONGEST_REST: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Counts {
    pub keys_sent: AtomicU64,
    pub failures: AtomicU64,
    /// The most that any attempt has sent under the present version of the map.
    pub most_bytes: AtomicU64,
}

/// Sleeps for so long that the work since `started` has had its `cluster-move-share`.
pub fn rest_after(shared: &Shared, started: Instant) {
    let percent = shared.settings().cluster.move_percent;
    std::thread::sleep((started.elapsed() * (100 - percent) / percent).min(LONGEST_REST));
}

pub async fn await_forwarding(forwarded: Option<oneshot::Receiver<()>>) -> Result<(), String> {
    let Some(forwarded) = forwarded else { return Ok(()) };
    let waited = timeout(CONFIRMATION_TIMEOUT, forwarded).await;
    waited.map(drop).map_err(|_| "a node to which slots are moving has not answered in time".into())
}
