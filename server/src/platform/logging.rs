//! The log, on standard output.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;

/// Redis's names for the levels.
pub const LEVELS: [(&str, LevelFilter); 5] = [
    ("debug", LevelFilter::TRACE),
    ("verbose", LevelFilter::DEBUG),
    ("notice", LevelFilter::INFO),
    ("warning", LevelFilter::WARN),
    ("nothing", LevelFilter::OFF),
];

/// An index into [`LEVELS`].
static LEVEL: AtomicUsize = AtomicUsize::new(0);

pub fn set_level(level: LevelFilter) {
    LEVEL.store(LEVELS.iter().position(|(_, known)| *known == level).unwrap_or(0), Relaxed);
}

/// Starts logging. Call it once.
pub fn start(level: LevelFilter, json: bool) {
    set_level(level);
    let lines = tracing_subscriber::fmt::layer().with_target(false);
    let lines = if json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    let wanted = dynamic_filter_fn(|metadata, _| *metadata.level() <= LEVELS[LEVEL.load(Relaxed)].1);
    tracing_subscriber::registry().with(lines.with_filter(wanted)).init();
}
