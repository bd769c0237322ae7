//! The `herdless` binary.

use std::process::ExitCode;

use herdless::{Clock, StartError, logging, settings};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn run() -> Result<(), StartError> {
    let settings = settings::from_flags(std::env::args_os())?;
    logging::start(&settings);
    if !settings.ignored.is_empty() {
        let directives = Vec::from_iter(settings.ignored.iter().map(String::as_str)).join(" ");
        tracing::warn!(directives, "ignoring directives that do not apply to herdless");
    }
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let server = herdless::start(settings, Clock::system())?;
    let settings = server.settings();
    tracing::info!(
        version = herdless::VERSION,
        threads = settings.threads,
        maxmemory = settings.store.max_memory,
        "ready"
    );
    signals.forever().for_each(|_| server.shut_down());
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
