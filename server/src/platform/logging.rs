//! The log, on standard output or in a file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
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

pub fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// Starts logging. Call it once.
pub fn start(level: LevelFilter, json: bool, file: Option<PathBuf>) {
    set_level(level);
    // Like Redis, it opens the file for each line, so the distributions' rotation sends no signal.
    let writer = move || -> Box<dyn Write> {
        match file.as_deref().map(open) {
            Some(Ok(file)) => Box::new(file),
            _ => Box::new(io::stdout()),
        }
    };
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(writer);
    let lines = if json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    let wanted = dynamic_filter_fn(|metadata, _| *metadata.level() <= LEVELS[LEVEL.load(Relaxed)].1);
    tracing_subscriber::registry().with(lines.with_filter(wanted)).init();
}
