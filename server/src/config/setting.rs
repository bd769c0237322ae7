//! One line of the table of settings.

use herdless_protocol::split_words;

use super::Settings;
use crate::platform::text::quoted_if_need_be;

/// How a setting's value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    One,
    /// Several words, which may also come as one argument.
    Words,
}

pub struct Setting {
    pub name: &'static str,
    /// The older and newer names that Redis and Valkey have for it.
    pub aliases: &'static [&'static str],
    /// What stands for the value in `--help`.
    pub placeholder: &'static str,
    pub help: &'static str,
    /// What the docs give as the default, where that depends on the machine.
    pub default: Option<&'static str>,
    pub takes: Takes,
    /// Whether `CONFIG SET` may change it.
    pub live: bool,
    pub get: fn(&Settings) -> String,
    /// Gets one word if the setting takes one. The error is a phrase such as "argument must be 'yes' or 'no'".
    pub set: fn(&mut Settings, &[String]) -> Result<(), String>,
    /// For a setting that may be repeated: the value of each of its lines in a file.
    pub lines: Option<fn(&Settings) -> Vec<String>>,
}

impl Setting {
    pub const fn new(
        name: &'static str,
        placeholder: &'static str,
        help: &'static str,
        get: fn(&Settings) -> String,
        set: fn(&mut Settings, &[String]) -> Result<(), String>,
    ) -> Setting {
        Setting {
            name,
            aliases: &[],
            placeholder,
            help,
            default: None,
            takes: Takes::One,
            live: false,
            get,
            set,
            lines: None,
        }
    }

    pub const fn live(self) -> Setting {
        Setting { live: true, ..self }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Setting {
        Setting { aliases, ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }

    pub const fn words(self) -> Setting {
        Setting { takes: Takes::Words, ..self }
    }

    pub const fn lines(self, lines: fn(&Settings) -> Vec<String>) -> Setting {
        Setting { lines: Some(lines), ..self }
    }

    /// What follows its name on each of the lines of a file that give this setting its value.
    pub fn values(&self, settings: &Settings) -> Vec<String> {
        let only = || match (self.get)(settings) {
            words if self.takes == Takes::Words && !words.is_empty() => vec![words],
            word => vec![quoted_if_need_be(word.as_bytes())],
        };
        self.lines.map_or_else(only, |lines| lines(settings))
    }

    pub const fn default(self, default: &'static str) -> Setting {
        Setting { default: Some(default), ..self }
    }

    pub fn default_text(&self, defaults: &Settings) -> String {
        self.default.map_or_else(|| (self.get)(defaults), str::to_owned)
    }

    /// Sets the value from a flag, a line of a file or `CONFIG SET`.
    pub fn apply(&self, settings: &mut Settings, arguments: &[String]) -> Result<(), String> {
        match (self.takes, arguments) {
            (Takes::Words, [line]) => (self.set)(settings, &split_line(line.as_bytes())?),
            (Takes::Words, [_, ..]) | (Takes::One, [_]) => (self.set)(settings, arguments),
            _ => Err(format!("wrong number of arguments: it takes {}", self.placeholder)),
        }
    }
}

/// The words of a line, which may be quoted.
pub fn split_line(line: &[u8]) -> Result<Vec<String>, String> {
    let words = split_words(line).ok_or("unbalanced quotes")?;
    words
        .into_iter()
        .map(|word| String::from_utf8(word).map_err(|_| "argument is not UTF-8".to_owned()))
        .collect()
}

/// A setting that is one field, read by `parse` and shown by `show` or else with `to_string`.
/// The field is a path such as `store.max_memory`.
macro_rules! setting {
    ($name:literal, $placeholder:literal, $($field:ident).+, $parse:expr, $help:literal) => {
        setting!($name, $placeholder, $($field).+, $parse, ToString::to_string, $help)
    };
    ($name:literal, $placeholder:literal, $($field:ident).+, $parse:expr, $show:expr, $help:literal) => {
        $crate::config::Setting::new(
            $name,
            $placeholder,
            $help,
            |settings| $crate::config::value::show_with(&settings.$($field).+, $show),
            |settings, words| $crate::config::value::parse_into(&mut settings.$($field).+, &words[0], $parse),
        )
    };
}

/// Every setting, in groups that each have the heading of their section.
#[derive(Clone, Copy)]
pub struct SettingsTable(pub &'static [(&'static str, &'static [Setting])]);

impl SettingsTable {
    pub fn with_headings(self) -> impl Iterator<Item = (&'static str, &'static Setting)> {
        self.0.iter().flat_map(|(heading, settings)| settings.iter().map(move |setting| (*heading, setting)))
    }

    pub fn all(self) -> impl Iterator<Item = &'static Setting> {
        self.with_headings().map(|(_, setting)| setting)
    }

    pub fn find(self, name: &str) -> Option<&'static Setting> {
        self.all().find(|setting| setting.names().any(|known| known.eq_ignore_ascii_case(name)))
    }
}
