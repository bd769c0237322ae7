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

/// A static glibc has these two sources built in. For any other in nsswitch.conf it would load the host's module,
/// which belongs to another glibc and can crash it.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn resolve_names_without_modules() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const libc::c_char, sources: *const libc::c_char)
        -> libc::c_int;
    }
    // SAFETY: both are C strings, and no other thread looks up a name yet.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}

fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    resolve_names_without_modules();
    let mut arguments = std::env::args_os().skip(1);
    let outcome = match arguments.next() {
        Some(first) if first == "advise" => herdless_adviser::run(arguments),
        Some(first) if first == "watch" => herdless_adviser::watch::run(arguments),
        Some(first) if first == "demo" => herdless_adviser::demo::run(arguments, |flags| {
            let server =
                settings::from_flags(flags).and_then(|settings| Server::start(settings, Clock::system()));
            server.map_err(|error| error.to_string())
        }),
        Some(first) if first == "health" => herdless::health::run(arguments),
        Some(first) if first == "generate" => herdless::generate::run(arguments),
        _ => run().map_err(|error| error.to_string()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("herdless: {error}");
    ExitCode::FAILURE
}
