//! The `herdless` binary.

use std::process::ExitCode;

use herdless::{Clock, Server, StartError, allocator, settings};

#[global_allocator]
static ALLOCATOR: allocator::Jemalloc = allocator::Jemalloc;

// SAFETY: jemalloc declares this symbol as a weak pointer to a C string, for programs to define.
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &u8 = &allocator::OPTIONS.to_bytes_with_nul()[0];

fn run() -> Result<(), StartError> {
    // SAFETY: see `ALLOCATOR`.
    unsafe { allocator::enable_compaction() };
    herdless::program::main(settings::from_flags(std::env::args_os())?)
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let outcome = match arguments.next() {
        Some(first) if first == "advise" => herdless_adviser::run(arguments),
        Some(first) if first == "watch" => herdless_adviser::watch::run(arguments),
        Some(first) if first == "demo" => herdless_adviser::demo::run(arguments, |flags| {
            let server =
                settings::from_flags(flags).and_then(|settings| Server::start(settings, Clock::system()));
            server.map_err(|error| error.to_string())
        }),
        _ => run().map_err(|error| error.to_string()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("herdless: {error}");
    ExitCode::FAILURE
}
