//! The settings of scripts.

use super::Setting;
use super::general::MAX;
use super::value::{YES_NO, integer, memory, name_in, yes_no};

pub const SETTINGS: &[Setting] = &[
    setting!(
        "busy-reply-threshold",
        "milliseconds",
        scripting.busy_threshold_ms,
        integer(0..=MAX),
        "After a script has run this long, other clients get BUSY and may kill it; 0 for never."
    )
    .live(),
    setting!(
        "lua-time-limit",
        "milliseconds",
        scripting.busy_threshold_ms,
        integer(0..=MAX),
        "The older name of busy-reply-threshold."
    )
    .live(),
    setting!(
        "script-max-memory",
        "bytes",
        scripting.max_bytes,
        memory(1 << 20..=MAX),
        "The most memory that a running script may use, and the largest reply that it may get or give."
    )
    .live(),
    setting!(
        "parallel-scripts",
        "yes|no",
        parallel_scripts,
        yes_no,
        name_in(&YES_NO),
        "Let a script lock only its KEYS. One that has written then fails if it uses another key, and if it never ends, only SIGKILL stops the server."
    )
    .live(),
];

/// The values of [`SETTINGS`].
#[derive(Clone, Debug)]
pub struct Options {
    pub busy_threshold_ms: u64,
    pub max_bytes: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options { busy_threshold_ms: 5000, max_bytes: 256 << 20 }
    }
}
