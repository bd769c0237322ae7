//! The command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ContextKind;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::directive::{Directive, drop_overridden};
use super::foreign::foreign_names;
use super::setting::split_line;
use super::{Setting, Settings, SettingsTable, Takes, file, is_foreign};
use crate::platform::{StartError, host};

const FILE: &str = "FILE";
const TAKE_OVER: &str = "take-over";
const CHECK: &str = "check";
const DEFAULT_BIND: &str = "default-bind";
const TOOLS: &str = "\
herdless [FILE]    serves
herdless demo      shows a simulated application with protection off and on
herdless watch     serves a live page of what stampedes and what has been saved
herdless advise    prints which keys stampede, and what would end it
herdless health    succeeds if the servers on this host answer
herdless generate  prints the manual page, or a shell's completions";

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
    flag(setting.name, setting.takes)
        .aliases(setting.aliases)
        .value_name(setting.placeholder)
        .help(help)
        .help_heading(heading)
}

/// The arguments that `--help` shows.
pub fn command(table: SettingsTable, defaults: &Settings) -> Command {
    Command::new("herdless")
        .version(crate::platform::VERSION)
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .arg(
            Arg::new(FILE)
                .value_parser(value_parser!(PathBuf))
                .help("A configuration file in redis.conf's syntax. Flags override it."),
        )
        .arg(
            flag("include", Takes::One)
                .value_name("path")
                .help("Reads more settings from a file, or from those that match a pattern."),
        )
        .arg(
            flag(DEFAULT_BIND, Takes::One)
                .value_name("address")
                .help("Like --bind, but the file overrides it."),
        )
        .arg(Arg::new(TAKE_OVER).long(TAKE_OVER).action(ArgAction::SetTrue).help(
            "Replaces the running server that has this port, keeping its data and its listening sockets.",
        ))
        .arg(
            Arg::new(CHECK)
                .long(CHECK)
                .action(ArgAction::SetTrue)
                .help("Checks the settings and the files that they name, and exits without serving."),
        )
        .args(table.with_headings().map(|(heading, setting)| documented_flag(heading, setting, defaults)))
}

/// Reads the program's arguments, and the file that they name. `--help` and `--version` print and exit.
pub fn from_flags(
    table: SettingsTable,
    arguments: impl IntoIterator<Item: Into<OsString> + Clone>,
) -> Result<Settings, StartError> {
    let mut settings = Settings::default();
    let command = command(table, &settings)
        .before_help(TOOLS)
        .args(foreign_names().map(|name| flag(name, Takes::Words).hide(true)));
    let arguments = arguments.into_iter().map(Into::into).collect();
    let matches = command.try_get_matches_from(normalised(table, arguments)?).map_err(one_line)?;
    let (defaults, flags): (Vec<_>, Vec<_>) =
        in_order(&matches).into_iter().partition(|flag| flag.name == DEFAULT_BIND);
    let defaults: Vec<_> =
        defaults.into_iter().map(|flag| Directive { name: "bind".into(), ..flag }).collect();
    let (mut from_file, mut flags) = (Vec::new(), file::expand(flags, 0)?);
    if let Some(path) = matches.get_one::<PathBuf>(FILE) {
        from_file = file::read(path, 0)?;
        settings.file = Some(std::path::absolute(path)?);
    }
    drop_overridden(&mut from_file, &flags);
    drop_overridden(&mut flags, &[]);
    settings.flags.clone_from(&flags);
    settings.apply(table, &[&defaults, &from_file, &flags])?;
    settings.take_over = matches.get_flag(TAKE_OVER);
    settings.only_checks = matches.get_flag(CHECK);
    settings.check()?;
    Ok(settings)
}

/// What the file and the flags of `running` would give a start now.
pub fn read_again(table: SettingsTable, running: &Settings, path: &Path) -> Result<Settings, String> {
    let (mut settings, mut from_file) = (Settings::default(), file::read(path, 0)?);
    drop_overridden(&mut from_file, &running.flags);
    settings.apply(table, &[&from_file, &running.flags])?;
    Ok(settings)
}

/// Blanks the values of the flags that can hold a password, in what `ps` shows of this process.
pub fn hide_secret_flags() -> std::io::Result<()> {
    let (shown, mut is_secret) = (std::fs::read("/proc/self/cmdline")?, false);
    let mut hidden = shown.clone();
    for argument in hidden.split_mut(|byte| *byte == 0) {
        let mut value_at = 0;
        if argument.starts_with(b"--") {
            value_at =
                argument.iter().position(|byte| b"= \t".contains(byte)).map_or(argument.len(), |end| end + 1);
            let name = argument[..value_at].to_ascii_lowercase();
            let name = name.strip_suffix(b"=").unwrap_or(name.trim_ascii_end());
            is_secret =
                [&b"pass"[..], b"password", b"auth", b"--user"].iter().any(|ending| name.ends_with(ending));
        }
        argument[value_at..].iter_mut().filter(|_| is_secret).for_each(|byte| *byte = b'*');
    }
    if hidden == shown { Ok(()) } else { host::overwrite_arguments(&hidden) }
}

/// Rewrites what redis-server takes and clap does not: `"--name value"` as one argument, and a bare `--save`.
fn normalised(table: SettingsTable, arguments: Vec<OsString>) -> Result<Vec<OsString>, String> {
    let is_flag = |argument: &OsString| argument.as_encoded_bytes().starts_with(b"--");
    let rewrite = |(index, argument): (usize, &OsString)| {
        let Some(flag) = argument.to_str().filter(|_| is_flag(argument)) else { return Ok(argument.clone()) };
        let (name, rest) = flag[2..].split_at(flag[2..].find(['=', ' ', '\t']).unwrap_or(flag.len() - 2));
        let (name, line) = (name.to_ascii_lowercase(), rest.trim());
        let takes_words = table.find(&name).is_some_and(|setting| setting.takes == Takes::Words);
        let value = if rest.starts_with('=') {
            rest.to_owned()
        } else if line.is_empty() {
            (if name == "save" && arguments.get(index + 1).is_none_or(is_flag) { "=" } else { "" }).into()
        } else {
            match &split_line(line.as_bytes()).map_err(|reason| format!("--{name}: {reason}"))?[..] {
                [word] => format!("={word}"),
                _ if takes_words || is_foreign(&name) => format!("={line}"),
                _ => return Err(format!("--{name}: wrong number of arguments: it takes one")),
            }
        };
        Ok(format!("--{name}{value}").into())
    };
    arguments.iter().enumerate().map(rewrite).collect()
}

/// The flags as they were given, since a later one overrides an earlier.
fn in_order(matches: &ArgMatches) -> Vec<Directive> {
    let mut placed = Vec::new();
    for name in matches.ids().map(clap::Id::as_str).filter(|name| ![FILE, TAKE_OVER, CHECK].contains(name)) {
        let mut indices = matches.indices_of(name).into_iter().flatten();
        for words in matches.get_occurrences::<String>(name).into_iter().flatten() {
            let words: Vec<String> = words.cloned().collect();
            placed.push((
                indices.nth(words.len() - 1),
                Directive { name: name.into(), words, place: format!("--{name}") },
            ));
        }
    }
    placed.sort_by_key(|(index, _)| *index);
    placed.into_iter().map(|(_, directive)| directive).collect()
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
