//! The configuration file, in redis.conf's syntax.

use std::fmt::Display;
use std::path::Path;

use glob::MatchOptions;

use super::directive::Directive;
use super::setting::split_line;
use super::{Settings, SettingsTable};
use crate::platform::StartError;

/// Deep enough for any real layout, and the end of a file that includes itself.
const MAX_INCLUDE_DEPTH: usize = 8;
const SHOWN_NAME_CHARS: usize = 48;

pub(super) fn parse(text: &[u8], source: &str) -> Result<Vec<Directive>, String> {
    parse_with(text, source, split_line)
}

/// The directives of a text whose lines `split` turns into words.
pub fn parse_with(
    text: &[u8],
    source: &str,
    split: fn(&[u8]) -> Result<Vec<String>, String>,
) -> Result<Vec<Directive>, String> {
    if text.contains(&0) {
        return Err(format!("{source} has NUL bytes: save it as UTF-8"));
    }
    let lines = text
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(text)
        .split(|byte| *byte == b'\n')
        .map(<[u8]>::trim_ascii);
    let directive = |(number, line): (usize, &[u8])| {
        let place = format!("{source} line {number}");
        if line.contains(&b'\r') {
            return Err(format!("{place}: a carriage return inside the line; end lines with LF or CRLF"));
        }
        if line.is_empty() || line.starts_with(b"#") {
            return Ok(None);
        }
        let mut words = split(line).map_err(|reason| format!("{place}: {reason}"))?;
        let name = words.remove(0).to_lowercase();
        // What follows a stray `=` may be a password.
        let shown: String =
            name.split('=').next().unwrap_or_default().escape_debug().take(SHOWN_NAME_CHARS).collect();
        Ok(Some(Directive { place: format!("{place}: {shown}"), name, words }))
    };
    (1..).zip(lines).map(directive).filter_map(Result::transpose).collect()
}

/// A file's directives, with those of the files it includes in their places.
pub fn read(path: &Path, depth: usize) -> Result<Vec<Directive>, String> {
    let text = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    expand(parse(&text, &path.display().to_string())?, depth)
}

/// Puts the directives of included files in place of each `include`.
pub fn expand(directives: Vec<Directive>, depth: usize) -> Result<Vec<Directive>, String> {
    let mut all = Vec::new();
    for directive in directives {
        let failure = |reason: &dyn Display| format!("{}: {reason}", directive.place);
        match (&*directive.name, &directive.words[..]) {
            ("include", _) if depth == MAX_INCLUDE_DEPTH => {
                return Err(failure(&"includes are nested too deeply"));
            }
            ("include", [pattern]) if pattern.contains(['*', '?', '[']) => {
                // In the order of their names. As in a shell, `*` passes over hidden files, and may match nothing.
                let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
                for path in glob::glob_with(pattern, options).map_err(|error| failure(&error))? {
                    all.extend(read(&path.map_err(|error| failure(&error))?, depth + 1)?);
                }
            }
            ("include", [included]) => all.extend(read(Path::new(included), depth + 1)?),
            ("include", _) => return Err(failure(&"wrong number of arguments: it takes a path")),
            _ => all.push(directive),
        }
    }
    Ok(all)
}

/// The settings that a file with this text gives. It may not `include` others.
pub fn from_text(table: SettingsTable, text: &[u8]) -> Result<Settings, StartError> {
    let mut settings = Settings::default();
    settings.apply(table, &[&parse(text, "the text")?])?;
    settings.check()?;
    Ok(settings)
}
