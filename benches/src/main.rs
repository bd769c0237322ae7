use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    herdless_bench::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("the benchmarks need Linux: they pin cores and read /proc");
    ExitCode::FAILURE
}
