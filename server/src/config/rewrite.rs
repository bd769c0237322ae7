//! `CONFIG REWRITE`: making the configuration file give the running settings.
//!
//! Only the lines of settings that differ are touched. The new text is read as a start would read it before it
//! replaces the old, so that no file is left which gives something else.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use super::foreign::refusal;
use super::setting::split_line;
use super::{Settings, SettingsTable, file};
use crate::platform::text::quoted_if_need_be;

/// What follows each directive's name, line by line.
pub type Lines = BTreeMap<String, Vec<String>>;

fn lines_of(table: SettingsTable, settings: &Settings) -> Lines {
    let own = table.all().map(|setting| (setting.name.to_owned(), setting.values(settings)));
    let ignored = settings.ignored_values.iter();
    own.chain(ignored.map(|(name, value)| (name.clone(), vec![quoted_if_need_be(value.as_bytes())])))
        .collect()
}

/// The values of what can change while the server runs: the live settings, the rules and the users.
pub fn live_lines(table: SettingsTable, settings: &Settings) -> Lines {
    let live = table.all().filter(|setting| setting.live || setting.name == "rule");
    let users = ("user".to_owned(), super::security::describe_users(settings));
    live.map(|setting| (setting.name.to_owned(), setting.values(settings))).chain([users]).collect()
}

/// Those of `wanted` that `text` does not give.
fn differences(table: SettingsTable, text: &[Vec<u8>], wanted: &Lines) -> Result<Lines, String> {
    let mut directives = file::expand(file::parse(&text.concat(), "the file")?, 0)?;
    // A flag may override a line that would be refused, and such a line stays.
    directives.retain(|directive| {
        directive.name != "appendonly" && refusal(&directive.name, &directive.words).is_none()
    });
    let mut settings = Settings::default();
    settings.apply(table, &[&directives])?;
    let given = lines_of(table, &settings);
    Ok(wanted.clone().into_iter().filter(|(name, lines)| given.get(name) != Some(lines)).collect())
}

/// Takes out the lines of the directive `name`, and says where the first stood.
fn remove(table: SettingsTable, text: &mut Vec<Vec<u8>>, name: &str) -> Option<usize> {
    let is_its_line = |line: &Vec<u8>| {
        let words = split_line(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)).unwrap_or_default();
        words.first().is_some_and(|first| {
            table.find(first).map_or(&**first, |setting| setting.name).eq_ignore_ascii_case(name)
        })
    };
    let first = text.iter().position(is_its_line);
    text.retain(|line| !is_its_line(line));
    first
}

pub fn rewrite(table: SettingsTable, settings: &Settings, path: &Path) -> Result<(), String> {
    let old = std::fs::read(path).map_err(|error| error.to_string())?;
    let line_end = if old.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    let mut text: Vec<Vec<u8>> = old.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect();
    text.last_mut()
        .filter(|last| !last.ends_with(b"\n"))
        .into_iter()
        .for_each(|last| last.extend(line_end.bytes()));
    let wanted = lines_of(table, settings);
    // What a later line or an included file overrides goes to the end in a second round.
    for is_last_word in [false, true] {
        for (name, mut lines) in differences(table, &text, &wanted)? {
            let place = remove(table, &mut text, &name).filter(|_| !is_last_word).unwrap_or(text.len());
            if is_last_word && name == "save" {
                lines.insert(0, "\"\"".into());
            }
            text.splice(
                place..place,
                lines.into_iter().map(|value| format!("{name} {value}{line_end}").into_bytes()),
            );
        }
    }
    if let Some(name) = differences(table, &text, &wanted)?.keys().next() {
        return Err(format!("an included file sets {name}, which this one cannot undo"));
    }
    replace_file(path, &text.concat()).map_err(|error| error.to_string())
}

/// Replaces a file's contents at one instant, through a link and keeping its permissions.
pub fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = path.canonicalize()?;
    let dir = path.parent().unwrap_or(&path);
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.as_file().set_permissions(path.metadata()?.permissions())?;
    draft.write_all(contents)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    std::fs::File::open(dir)?.sync_all()
}
