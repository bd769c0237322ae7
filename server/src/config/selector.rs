//! One set of an ACL user's permissions: commands, and the keys and channels that those may use.

use std::collections::{BTreeMap, BTreeSet};

use herdless_store::Glob;

/// The ids of the commands that a name or an `@category` stands for, unless there is no such name.
pub type CommandIds = fn(&[u8]) -> Option<Vec<usize>>;

const UNKNOWN_NAME: &str = "Unknown command or category name in ACL";

#[derive(Clone, Debug)]
struct KeyPattern {
    glob: Glob,
    read: bool,
    write: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// Whether the command rules start from all commands or from none.
    from_all: bool,
    /// Each rule's sign and what it names, oldest first.
    command_rules: Vec<(bool, String)>,
    /// The ids of the commands that differ from `from_all`.
    exceptions: BTreeSet<usize>,
    /// By a command's id, the first arguments with which it may run all the same.
    first_arguments: BTreeMap<usize, Vec<String>>,
    all_keys: bool,
    keys: Vec<KeyPattern>,
    all_channels: bool,
    channels: Vec<Glob>,
}

/// Checking.
impl Selector {
    /// It allows no command and no key.
    pub fn new(all_channels: bool) -> Selector {
        Selector { all_channels, ..Selector::default() }
    }

    pub fn unrestricted() -> Selector {
        Selector { from_all: true, all_keys: true, ..Selector::new(true) }
    }

    pub fn is_unrestricted(&self) -> bool {
        self.from_all && self.exceptions.is_empty() && self.all_keys && self.all_channels
    }

    pub fn may_run(&self, command: usize, first_argument: Option<&[u8]>) -> bool {
        let is_given =
            |allowed: &String| first_argument.is_some_and(|it| it.eq_ignore_ascii_case(allowed.as_bytes()));
        self.from_all != self.exceptions.contains(&command)
            || self.first_arguments.get(&command).is_some_and(|allowed| allowed.iter().any(is_given))
    }

    pub fn may_read_all_keys(&self) -> bool {
        self.all_keys || self.keys.iter().any(|pattern| pattern.read && pattern.glob.as_bytes() == b"*")
    }

    pub fn may_write_all_keys(&self) -> bool {
        self.all_keys || self.keys.iter().any(|pattern| pattern.write && pattern.glob.as_bytes() == b"*")
    }

    pub fn may_use_key(&self, key: &[u8], reads: bool, writes: bool) -> bool {
        self.all_keys
            || self.keys.iter().any(|pattern| {
                (pattern.read || !reads) && (pattern.write || !writes) && pattern.glob.matches(key)
            })
    }

    /// A pattern must be one of the user's own, since another could match more.
    pub fn may_use_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        self.all_channels
            || self
                .channels
                .iter()
                .any(|own| if is_pattern { own.as_bytes() == name } else { own.matches(name) })
    }
}

/// Changing.
impl Selector {
    pub fn apply(&mut self, commands: CommandIds, rule: &[u8]) -> Result<(), String> {
        match (&*rule.to_ascii_lowercase(), rule) {
            (word @ (b"allkeys" | b"~*" | b"resetkeys"), _) => {
                (self.all_keys, self.keys) = (word != b"resetkeys", Vec::new())
            }
            (word @ (b"allchannels" | b"&*" | b"resetchannels"), _) => {
                (self.all_channels, self.channels) = (word != b"resetchannels", Vec::new())
            }
            (word @ (b"allcommands" | b"+@all" | b"nocommands" | b"-@all"), _) => {
                self.from_all = matches!(word, b"allcommands" | b"+@all");
                self.command_rules.clear();
                self.exceptions.clear();
                self.first_arguments.clear();
            }
            (_, [b'~' | b'%', ..]) => self.add_key_pattern(rule)?,
            (_, [b'&', ..]) if self.all_channels => {
                return Err(after_star(
                    "allchannels",
                    "'resetchannels' to start with an empty list of channels",
                ));
            }
            (_, [b'&', pattern @ ..]) => {
                let glob = pattern_of(pattern)?;
                self.channels.extend((!self.channels.contains(&glob)).then_some(glob));
            }
            ([sign @ (b'+' | b'-'), name @ ..], _) => self.add_command_rule(commands, *sign == b'+', name)?,
            _ => return Err("Syntax error".into()),
        }
        Ok(())
    }

    fn add_key_pattern(&mut self, rule: &[u8]) -> Result<(), String> {
        if self.all_keys {
            return Err(after_star("allkeys", "'resetkeys' to start with an empty list of patterns"));
        }
        let (rights, pattern) =
            rule.split_at(rule.iter().position(|byte| *byte == b'~').ok_or("Syntax error")?);
        let (read, write) = match &*rights.to_ascii_uppercase() {
            b"" | b"%RW" | b"%WR" => (true, true),
            b"%R" => (true, false),
            b"%W" => (false, true),
            _ => return Err("Syntax error".into()),
        };
        let glob = pattern_of(&pattern[1..])?;
        match self.keys.iter_mut().find(|old| old.glob == glob) {
            Some(old) => (old.read, old.write) = (old.read || read, old.write || write),
            None => self.keys.push(KeyPattern { glob, read, write }),
        }
        Ok(())
    }

    fn add_command_rule(
        &mut self,
        commands: CommandIds,
        allow: bool,
        name: &[u8],
    ) -> Result<(), &'static str> {
        let name = str::from_utf8(name).map_err(|_| UNKNOWN_NAME)?;
        match (commands(name.as_bytes()), name.rsplit_once('|')) {
            (Some(ids), _) => ids.into_iter().for_each(|id| self.set_command(id, allow)),
            (None, Some((command, argument))) if allow && !command.starts_with('@') => {
                self.allow_first_argument(commands, command, argument)?
            }
            _ => return Err(UNKNOWN_NAME),
        }
        // A rule for a command also ends those for its subcommands and first arguments.
        let is_ended = |earlier: &str| {
            earlier.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('|'))
        };
        self.command_rules.retain(|(_, earlier)| !is_ended(earlier));
        self.command_rules.push((allow, name.into()));
        Ok(())
    }

    fn set_command(&mut self, id: usize, allow: bool) {
        self.first_arguments.remove(&id);
        if allow == self.from_all {
            self.exceptions.remove(&id);
        } else {
            self.exceptions.insert(id);
        }
    }

    fn allow_first_argument(
        &mut self,
        commands: CommandIds,
        command: &str,
        argument: &str,
    ) -> Result<(), &'static str> {
        let ids = commands(command.as_bytes()).ok_or(UNKNOWN_NAME)?;
        if command.contains('|') {
            return Err("Allowing first-arg of a subcommand is not supported");
        } else if argument.is_empty() || !is_one_word(argument.as_bytes()) {
            return Err("Syntax error");
        }
        match ids[..] {
            // herdless lacks the command.
            [] => {}
            [id] => self.first_arguments.entry(id).or_default().push(argument.into()),
            _ => return Err(UNKNOWN_NAME),
        }
        Ok(())
    }
}

fn after_star(flag: &str, remedy: &str) -> String {
    format!(
        "Adding a pattern after the * pattern (or the '{flag}' flag) is not valid and does not have any effect. Try {remedy}"
    )
}

/// Whether `ACL LIST` can show it as one.
fn is_one_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| byte.is_ascii_whitespace() || *byte == 0)
}

fn pattern_of(pattern: &[u8]) -> Result<Glob, String> {
    if !is_one_word(pattern) {
        return Err("Syntax error".into());
    }
    Glob::new(pattern).map_err(|error| error.to_string())
}

/// Describing, in rules that rebuild it.
impl Selector {
    pub fn command_rules(&self) -> String {
        let rules = [(self.from_all, "@all")]
            .into_iter()
            .chain(self.command_rules.iter().map(|(allow, name)| (*allow, &**name)));
        rules
            .map(|(allow, name)| format!("{}{name}", if allow { '+' } else { '-' }))
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn key_rules(&self) -> Vec<u8> {
        let rule = |pattern: &KeyPattern| {
            let rights: &[u8] = if !pattern.write {
                b"%R~"
            } else if pattern.read {
                b"~"
            } else {
                b"%W~"
            };
            [rights, pattern.glob.as_bytes()].concat()
        };
        if self.all_keys { b"~*".into() } else { self.keys.iter().map(rule).collect::<Vec<_>>().join(&b' ') }
    }

    pub fn channel_rules(&self) -> Vec<u8> {
        let rule = |glob: &Glob| [b"&", glob.as_bytes()].concat();
        if self.all_channels {
            b"&*".into()
        } else {
            self.channels.iter().map(rule).collect::<Vec<_>>().join(&b' ')
        }
    }

    pub fn describe(&self) -> Vec<u8> {
        let reset = if self.all_channels { "" } else { "resetchannels" };
        let mut parts =
            vec![self.key_rules(), reset.into(), self.channel_rules(), self.command_rules().into()];
        parts.retain(|part| !part.is_empty());
        parts.join(&b' ')
    }
}
