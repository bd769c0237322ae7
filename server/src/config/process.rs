//! The settings of the process: how it starts, whom it tells, and how it stops.

use std::path::PathBuf;

use super::general::MAX_DURATION;
use super::value::{YES_NO, integer, name_in, one_of, path, show_path, yes_no};
use super::{Setting, Settings};

const SUPERVISORS: [(&str, bool); 3] = [("no", false), ("systemd", true), ("auto", true)];

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    setting!("daemonize", "yes|no", process.detaches, yes_no, name_in(&YES_NO),
        "Goes into the background once it serves, unless systemd supervises it. Without `logfile`, it then has no log."),
    setting!("supervised", "no|systemd|auto", process.is_supervised, one_of(&SUPERVISORS), name_in(&SUPERVISORS),
        "Tells systemd when it is ready and when it stops, for a unit with `Type=notify`."),
    setting!("pidfile", "path", process.pid_file, path, show_path,
        "Keeps the process's id in this file while it serves. A relative path starts at `dir`."),
    Setting::new("shutdown-on-sigterm", "option", "The options of SHUTDOWN for SIGTERM: save, nosave, now, force or default.",
        |settings| settings.process.on_terminate.show(),
        |settings, words| Stop::parse(words).map(|stop| settings.process.on_terminate = stop)).words().live(),
    Setting::new("shutdown-on-sigint", "option", "Likewise for SIGINT.",
        |settings| settings.process.on_interrupt.show(),
        |settings, words| Stop::parse(words).map(|stop| settings.process.on_interrupt = stop)).words().live(),
    setting!("shutdown-timeout", "seconds", process.catch_up_seconds, integer(0..=MAX_DURATION),
        "How long a stop waits for replicas to catch up.").live(),
];

/// The options of `SHUTDOWN`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stop {
    pub saves: Option<bool>,
    pub is_now: bool,
    pub is_forced: bool,
}

impl Stop {
    const WORDS: [(&str, usize); 5] = [("save", 0), ("nosave", 1), ("now", 2), ("force", 3), ("default", 4)];

    fn parse(words: &[String]) -> Result<Stop, String> {
        let mut given = [false; Stop::WORDS.len()];
        for word in words {
            given[one_of(&Stop::WORDS)(word)?] = true;
        }
        let [save, no_save, is_now, is_forced, _] = given;
        if save && no_save {
            return Err("shutdown options SAVE and NOSAVE can't be used simultaneously".into());
        }
        Ok(Stop { saves: (save || no_save).then_some(save), is_now, is_forced })
    }

    fn show(self) -> String {
        let given = [self.saves == Some(true), self.saves == Some(false), self.is_now, self.is_forced];
        let words =
            Stop::WORDS.iter().filter(|(_, index)| *given.get(*index).unwrap_or(&(given == [false; 4])));
        Vec::from_iter(words.map(|(word, _)| *word)).join(" ")
    }
}

/// The values of [`SETTINGS`].
#[derive(Clone, Debug)]
pub struct Options {
    pub detaches: bool,
    is_supervised: bool,
    pid_file: Option<PathBuf>,
    pub on_terminate: Stop,
    pub on_interrupt: Stop,
    pub catch_up_seconds: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            detaches: false,
            is_supervised: false,
            pid_file: None,
            on_terminate: Stop::default(),
            on_interrupt: Stop::default(),
            catch_up_seconds: 10,
        }
    }
}

impl Settings {
    /// Whether systemd is to be told, and listens.
    pub(crate) fn is_supervised(&self) -> bool {
        self.process.is_supervised && std::env::var_os("NOTIFY_SOCKET").is_some()
    }

    /// Redis works in `dir`, so that is where its relative paths start.
    fn in_dir(&self, path: &Option<PathBuf>) -> Option<PathBuf> {
        path.as_ref().map(|path| self.persistence.dir.join(path))
    }

    pub(crate) fn pid_path(&self) -> Option<PathBuf> {
        self.in_dir(&self.process.pid_file)
    }

    pub(crate) fn log_path(&self) -> Option<PathBuf> {
        self.in_dir(&self.log_file)
    }
}
