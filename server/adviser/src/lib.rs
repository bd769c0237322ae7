//! `herdless advise`: a server's stampedes, which of them get through, and what would end those.
//! `herdless watch` shows the same live, and `herdless demo` shows it for a simulated application.
//!
//! A herdless server is asked with `XADVISE`, and so are the other nodes of its cluster.
//! Any other is watched with `MONITOR`, and its traffic replayed.

mod cluster;
mod compression;
mod connection;
pub mod demo;
mod flags;
mod monitor;
mod row;
mod table;
mod target;
pub mod watch;

use std::ffi::OsString;
use std::io::{self, Write};

use target::Target;

/// The command lines of `demo`, `watch` and `advise`.
pub fn commands() -> [clap::Command; 3] {
    [flags::demo(), flags::watch(), flags::advise()]
}

/// Runs `advise` with the arguments after its name. `--help` and bad flags print and exit.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> Result<(), String> {
    let flags = flags::advise().no_binary_name(true).get_matches_from(arguments);
    let target = Target::from_flags(&flags)?;
    let count = flags.get_one::<u32>("count").copied().expect("it has a default");
    let text = if flags.get_flag("monitor") {
        let seconds = flags.get_one::<u64>("seconds").copied().expect("it has a default");
        let (rows, caveats) = monitor::advise(&target, seconds, count as usize)?;
        format!("{}\n{caveats}", table::render(&rows, table::Audience::Future))
    } else {
        cluster::advise(&target, count)?
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot write: {error}")),
        _ => Ok(()),
    }
}
