//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ContextKind;
use clap::{Arg, ArgAction, Command, value_parser};

use super::directive::{Directive, foreign_names};
use super::{Setting, Settings, SettingsTable, Takes, file};
use crate::platform::StartError;

const FILE: &str = "FILE";

fn flag(name: &'static str, takes: Takes) -> Arg {
    let flag = Arg::new(name).long(name).action(ArgAction::Append).allow_negative_numbers(true);
    if takes == Takes::Words { flag.num_args(1..) } else { flag }
}

fn documented_flag(heading: &'static str, setting: &Setting, defaults: &Settings) -> Arg {
    let default = setting.default_text(defaults);
    let help = if default.is_empty() {
        setting.help.to_owned()
    } else {
        format!("{} [default: {default}]", setting.help)
    };
    flag(setting.name, setting.takes).value_name(setting.placeholder).help(help).help_heading(heading)
}

/// Reads the program's arguments, and the file that they name. `--help` and `--version` print and exit.
pub fn from_flags(
    table: SettingsTable,
    arguments: impl IntoIterator<Item: Into<OsString> + Clone>,
) -> Result<Settings, StartError> {
    let mut settings = Settings::default();
    let command = Command::new("herdless")
        .version(crate::platform::VERSION)
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .arg(
            Arg::new(FILE)
                .value_parser(value_parser!(PathBuf))
                .help("A configuration file in redis.conf's syntax. Flags override it."),
        )
        .args(table.with_headings().map(|(heading, setting)| documented_flag(heading, setting, &settings)))
        .args(foreign_names(table).map(|name| flag(name, Takes::Words).hide(true)));
    let matches = command.try_get_matches_from(arguments).map_err(one_line)?;
    if let Some(path) = matches.get_one::<PathBuf>(FILE) {
        settings.apply(table, &file::read(path, 0)?)?;
    }
    let mut directives = Vec::new();
    for name in matches.ids().map(clap::Id::as_str).filter(|name| *name != FILE) {
        let occurrences = matches.get_occurrences::<String>(name).into_iter().flatten();
        directives.extend(occurrences.map(|words| Directive {
            name: name.into(),
            words: words.cloned().collect(),
            place: format!("--{name}"),
        }));
    }
    settings.apply(table, &directives)?;
    settings.check()?;
    Ok(settings)
}

fn one_line(error: clap::Error) -> StartError {
    if !error.use_stderr() {
        error.exit();
    }
    let text = error.to_string();
    let cause = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
    let is_short_flag = error.get(ContextKind::InvalidArg).is_some_and(|word| word.to_string().len() == 2);
    let advice = match error.get(ContextKind::SuggestedArg) {
        Some(similar) => format!("did you mean {similar}?"),
        None if is_short_flag => "quote a value that has a word starting with '-', or see --help".into(),
        None => "see --help".into(),
    };
    format!("{cause}; {advice}").into()
}
