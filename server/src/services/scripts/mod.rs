//! Scripts: their commands and their cache, and what ties a running one to the server.

pub mod busy;
mod cache;

use std::cell::Cell;
use std::collections::BTreeMap;

use herdless_lua::Sandbox;
use parking_lot::Mutex;

use crate::commands::scripting as commands;
use crate::config::Setting;
use crate::config::general::MAX;
use crate::config::value::{YES_NO, integer, memory, name_in, yes_no};
use crate::exec::{Capability, Context, Family, Report};

pub const FAMILIES: &[Family] = &[commands::FAMILY];

pub const SETTINGS: &[Setting] = &[
    setting!(
        "busy-reply-threshold",
        "milliseconds",
        scripting[Options].busy_threshold_ms,
        integer(0..=MAX),
        "After a script has run this long, other clients get BUSY and may kill it; 0 for never."
    )
    .live(),
    setting!(
        "lua-time-limit",
        "milliseconds",
        scripting[Options].busy_threshold_ms,
        integer(0..=MAX),
        "The older name of busy-reply-threshold."
    )
    .live(),
    setting!(
        "script-max-memory",
        "bytes",
        scripting[Options].max_bytes,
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

/// What all threads share.
#[derive(Default)]
pub struct Scripts {
    pub cache: Mutex<cache::Cache>,
    /// What each worker's sandbox held after its last script.
    sandbox_bytes: Mutex<BTreeMap<usize, usize>>,
    busy: Mutex<Option<busy::BusyScript>>,
}

thread_local! {
    /// A worker's own. It is made for the first script, and taken out while one runs, so that a panic drops it.
    pub static SANDBOX: Cell<Option<Box<Sandbox>>> = const { Cell::new(None) };
}

pub fn keep_sandbox(cx: &Context<'_>, sandbox: Option<Box<Sandbox>>) {
    let bytes = sandbox.as_ref().map_or(0, |sandbox| sandbox.memory());
    cx.server.part::<Scripts>().sandbox_bytes.lock().insert(cx.worker.index, bytes);
    SANDBOX.set(sandbox);
}

impl Capability for Scripts {
    fn report(&self, section: &str, _: &mut Context<'_>, report: &mut Report) {
        let cache = self.cache.lock();
        if section == "Memory" {
            let sandboxes = self.sandbox_bytes.lock().values().sum::<usize>() as u64;
            report
                .field("number_of_cached_scripts", cache.len())
                .bytes("used_memory_scripts", cache.bytes as u64)
                .field("used_memory_scripts_eval", cache.bytes)
                .bytes("used_memory_lua", sandboxes)
                .field("used_memory_vm_eval", sandboxes)
                .bytes("used_memory_vm_total", sandboxes)
                .zeros(
                    "number_of_functions number_of_libraries used_memory_functions used_memory_vm_functions",
                );
        } else if section == "Stats" {
            report.field("evicted_scripts", cache.evicted);
        }
    }

    fn reset_stats(&self) {
        self.cache.lock().evicted = 0;
    }
}
