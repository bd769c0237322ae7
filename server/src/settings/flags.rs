//! The command line.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command};

use super::{Setting, Settings, Takes, all};
use crate::StartError;

fn flag(heading: &'static str, setting: &Setting, defaults: &Settings) -> Arg {
    let default = setting.default.map_or_else(|| (setting.get)(defaults), str::to_owned);
    let help = if default.is_empty() {
        setting.help.to_owned()
    } else {
        format!("{} [default: {default}]", setting.help)
    };
    let flag = Arg::new(setting.name)
        .long(setting.name)
        .value_name(setting.placeholder)
        .help(help)
        .help_heading(heading);
    let flag = flag.action(ArgAction::Append).allow_negative_numbers(true);
    if setting.takes == Takes::Words { flag.num_args(1..) } else { flag }
}

/// Reads the program's arguments. `--help` and `--version` print and exit.
pub fn from_flags(
    arguments: impl IntoIterator<Item: Into<OsString> + Clone>,
) -> Result<Settings, StartError> {
    let mut settings = Settings::default();
    let command = Command::new("herdless").version(crate::VERSION).about(env!("CARGO_PKG_DESCRIPTION"));
    let command = command.args(all().map(|(heading, setting)| flag(heading, setting, &settings)));
    let matches = command.try_get_matches_from(arguments).map_err(one_line)?;
    for (_, setting) in all() {
        for words in matches.get_occurrences::<String>(setting.name).into_iter().flatten() {
            let words: Vec<String> = words.cloned().collect();
            setting.apply(&mut settings, &words).map_err(|reason| format!("--{}: {reason}", setting.name))?;
        }
    }
    settings.check()?;
    Ok(settings)
}

fn one_line(error: clap::Error) -> StartError {
    if !error.use_stderr() {
        error.exit();
    }
    let text = error.to_string();
    let mut lines = text.lines().map(str::trim);
    let cause = lines.next().unwrap_or_default().trim_start_matches("error: ");
    let tip = lines.find_map(|line| line.strip_prefix("tip: ").filter(|tip| tip.contains("similar")));
    format!("{cause}; {}", tip.unwrap_or("see --help")).into()
}
