use std::process::ExitCode;

/// The server's allocator, for the in-process benchmark of its store.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    herdless_bench::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("the benchmarks need Linux: they pin cores and read /proc");
    ExitCode::FAILURE
}
