//! Benchmarks of herdless beside its peers. `README.md` gives the commands and the method.
#![cfg(target_os = "linux")]

mod cluster;
mod load;
mod no_store;
mod options;
mod replicas;
mod report;
mod servers;
mod suites;
mod system;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use clap::Parser;

use options::Options;
use servers::Lab;
use suites::SUITES;

/// Runs the suites named on the command line.
pub fn main() -> ExitCode {
    let outcome = match &std::env::args().collect::<Vec<_>>()[..] {
        [_, command, _, port] if command == no_store::COMMAND => {
            port.parse().map_err(Into::into).and_then(no_store::serve)
        }
        _ => run(Options::parse()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<()> {
    let mut suites: Vec<_> =
        SUITES.iter().filter(|suite| [suite.name, "all"].contains(&&*options.suite)).collect();
    suites.retain(|suite| suite.name != "baseline" || options.baseline.is_some());
    ensure!(!suites.is_empty(), "name the other herdless with --baseline");
    options.check_only(&suites.iter().flat_map(|suite| (suite.cases)()).collect::<Vec<_>>())?;
    suites.retain(|suite| (suite.cases)().iter().any(|case| options.picks(case)));
    let lab = Lab::prepare(options, &suites)?;

    // One suite's failure does not cost the others their results.
    let mut failures = Vec::new();
    for suite in suites {
        let started = Instant::now();
        // The test kit panics at a wrong reply.
        let report =
            catch_unwind(AssertUnwindSafe(|| (suite.run)(&lab))).unwrap_or(Err(anyhow!("it panicked")));
        let outcome = report.and_then(|report| {
            report.publish(suite.name, &lab.describe(suite), &lab.options.out)?;
            ensure!(report.missed_checks == 0, "{} checks missed", report.missed_checks);
            Ok(())
        });
        eprintln!("{} took {:.0} s", suite.name, started.elapsed().as_secs_f64());
        failures.extend(outcome.err().map(|error| format!("{}: {error:#}", suite.name)));
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
