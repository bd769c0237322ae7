//! Telling whoever started the process that it serves: a waiting parent, a pid file or systemd.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use sd_notify::NotifyState;

/// Set for the process that stays in the background.
const DETACHED: &str = "HERDLESS_DETACHED";
/// Its last words to its parent, unless it has an error.
const SERVING: &str = "serving\n";

/// Runs this program again in a session of its own. In the parent it gives true, once that one serves.
///
/// A fork would lose the allocator's thread.
pub fn detach() -> io::Result<bool> {
    if std::env::var_os(DETACHED).is_some() {
        return rustix::process::setsid().map(|_| false).map_err(Into::into);
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).env(DETACHED, "1");
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut said = String::new();
    child.stderr.take().expect("it is piped").read_to_string(&mut said)?;
    if said.ends_with(SERVING) {
        return Ok(true);
    }
    let status = child.wait()?.to_string();
    Err(io::Error::other(said.lines().last().map_or(&*status, |line| line.trim_start_matches("herdless: "))))
}

/// As in Redis, a failure here is no reason not to serve.
pub fn announce(pid_file: Option<PathBuf>, is_supervised: bool) {
    if let Some(path) = pid_file
        && let Err(error) = fs::write(&path, format!("{}\n", std::process::id()))
    {
        tracing::warn!(?path, %error, "cannot write the pidfile");
    }
    if is_supervised {
        notify(NotifyState::Ready);
    }
    if std::env::var_os(DETACHED).is_some() {
        let released = File::options().write(true).open("/dev/null").and_then(|nowhere| {
            io::Write::write_all(&mut io::stderr(), SERVING.as_bytes())
                .and(Ok(rustix::stdio::dup2_stderr(nowhere)?))
        });
        released.unwrap_or_else(|error| tracing::warn!(%error, "cannot tell the parent process"));
    }
}

pub fn withdraw(pid_file: Option<PathBuf>, is_supervised: bool) {
    // Servers that share a file's settings share this path too.
    let is_own =
        |path: &PathBuf| fs::read_to_string(path).is_ok_and(|id| id.trim().parse() == Ok(std::process::id()));
    if let Some(path) = pid_file.filter(is_own)
        && let Err(error) = fs::remove_file(&path)
    {
        tracing::warn!(?path, %error, "cannot remove the pidfile");
    }
    if is_supervised {
        notify(NotifyState::Stopping);
    }
}

pub fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}
