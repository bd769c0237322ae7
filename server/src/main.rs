//! The `herdless` binary.

use std::process::ExitCode;

use herdless::{Clock, StartError, allocator, logging, settings};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

#[global_allocator]
static ALLOCATOR: allocator::Jemalloc = allocator::Jemalloc;

// SAFETY: jemalloc declares this symbol as a weak pointer to a C string, for programs to define.
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &u8 = &allocator::OPTIONS.to_bytes_with_nul()[0];

fn run() -> Result<(), StartError> {
    // SAFETY: see `ALLOCATOR`.
    unsafe { allocator::enable_compaction() };
    let settings = settings::from_flags(std::env::args_os())?;
    logging::start(&settings);
    allocator::suit_to(settings.store.max_memory);
    if !settings.ignored.is_empty() {
        let directives = Vec::from_iter(settings.ignored.iter().map(String::as_str)).join(" ");
        tracing::warn!(directives, "ignoring directives that do not apply to herdless");
    }
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let server = herdless::start(settings, Clock::system())?;
    let settings = server.settings();
    tracing::info!(
        version = herdless::VERSION,
        threads = settings.threads,
        maxmemory = settings.store.max_memory,
        "ready"
    );
    // As with Redis, a closed terminal or a log rotation does not end the server.
    signals.forever().filter(|signal| *signal != SIGHUP).for_each(|_| server.shut_down());
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("herdless: {error}");
            ExitCode::FAILURE
        }
    }
}
