//! `--take-over`: a new process replaces a running one, with its keys and its listening sockets.
//!
//! ```text
//! new                                     old
//!  calls at the door of its address  -->  checks that it is the same user
//!                                    <--  the listening sockets, a snapshot, the journal
//!  LOADED                            -->  stops accepting, and takes the whole keyspace
//!                                    <--  the rest of the journal, and a farewell
//!  TAKEN, and accepts                -->  lets its clients go, and exits
//! ```
//!
//! With the sockets comes a side channel. It brings the settings, users and scripts, at the start and again with the
//! farewell, or else the reason why the old process has given up.
//!
//! Until `TAKEN` is in its socket, the old process can go on as if nothing had happened. When it gives up, it shuts
//! that socket for reading before it looks one last time, so either it sees `TAKEN` or the new one fails to send it.

mod door;
mod inheritance;
mod predecessor;
mod successor;

pub use self::door::{descriptors, open_doors, running_addresses};
pub use self::predecessor::offer;
pub use self::successor::Successor;

/// The new process's first line. A later protocol gets another, and this one is still answered.
const CALL: &[u8] = b"herdless take-over 1\n";
/// The old one's answer is this byte with the sockets, or else a reason.
const WELCOME: u8 = b'+';
const LOADED: u8 = b'L';
const TAKEN: u8 = b'T';
