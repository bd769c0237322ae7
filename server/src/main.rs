//! The `herdless` binary.

use std::convert::Infallible;
use std::process::ExitCode;

use herdless::{StartError, allocator, logging, settings};

#[global_allocator]
static ALLOCATOR: allocator::Jemalloc = allocator::Jemalloc;

// SAFETY: jemalloc declares this symbol as a weak pointer to a C string, for programs to define.
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &u8 = &allocator::OPTIONS.to_bytes_with_nul()[0];

fn run() -> Result<Infallible, StartError> {
    // SAFETY: see `ALLOCATOR`.
    unsafe { allocator::enable_compaction() };
    let settings = settings::from_flags(std::env::args_os())?;
    logging::start(&settings);
    if let Err(error) = settings::hide_secret_flags() {
        tracing::warn!(%error, "cannot hide passwords from the process list");
    }
    allocator::return_large_c_blocks();
    allocator::suit_to(settings.store.max_memory);
    if !settings.ignored.is_empty() {
        let directives = Vec::from_iter(settings.ignored.iter().map(String::as_str)).join(" ");
        tracing::warn!(directives, "ignoring directives that do not apply to herdless");
    }
    herdless::run(settings)
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let outcome = match arguments.next() {
        Some(first) if first == "advise" => herdless_adviser::run(arguments),
        _ => run().map(drop).map_err(|error| error.to_string()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("herdless: {error}");
    ExitCode::FAILURE
}
