//! An ACL user, and the rules that shape it.

use std::collections::BTreeSet;

use herdless_store::Glob;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

/// The ids of the commands that a name or an `@category` stands for, unless there is no such name.
pub type CommandIds = fn(&[u8]) -> Option<Vec<usize>>;

pub type PasswordHash = [u8; 32];

pub fn hash(password: &[u8]) -> PasswordHash {
    Sha256::digest(password).into()
}

#[derive(Clone, Debug)]
struct KeyPattern {
    glob: Glob,
    read: bool,
    write: bool,
}

#[derive(Clone, Debug, Default)]
pub struct User {
    pub name: String,
    pub enabled: bool,
    pub no_password: bool,
    passwords: BTreeSet<PasswordHash>,
    /// Whether the command rules start from all commands or from none.
    from_all: bool,
    /// Each rule's sign and what it names, oldest first.
    command_rules: Vec<(bool, String)>,
    /// The ids of the commands that differ from `from_all`.
    exceptions: BTreeSet<usize>,
    all_keys: bool,
    keys: Vec<KeyPattern>,
    all_channels: bool,
    channels: Vec<Glob>,
}

/// Checking.
impl User {
    /// Disabled, and allowed nothing.
    pub fn new(name: &str) -> User {
        User { name: name.into(), ..User::default() }
    }

    pub fn unrestricted(name: &str) -> User {
        User {
            enabled: true,
            no_password: true,
            from_all: true,
            all_keys: true,
            all_channels: true,
            ..User::new(name)
        }
    }

    pub fn is_unrestricted(&self) -> bool {
        self.from_all && self.exceptions.is_empty() && self.all_keys && self.all_channels
    }

    pub fn accepts(&self, hash: &PasswordHash) -> bool {
        let known =
            self.passwords.iter().fold(Choice::from(0), |found, password| found | password.ct_eq(hash));
        self.enabled && (self.no_password || known.into())
    }

    pub fn may_run(&self, command: usize) -> bool {
        self.from_all != self.exceptions.contains(&command)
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
impl User {
    /// Applies rules in order. The error names the rule, unless that is a password.
    pub fn apply(&mut self, commands: CommandIds, rules: &[impl AsRef<[u8]>]) -> Result<(), String> {
        rules.iter().map(AsRef::as_ref).try_for_each(|rule| {
            self.apply_one(commands, rule).map_err(|reason| {
                let shown = if matches!(rule, [b'>' | b'<' | b'#' | b'!', ..]) {
                    b"(redacted)"
                } else {
                    &rule[..rule.len().min(128)]
                };
                format!("Error in ACL SETUSER modifier '{}': {reason}", shown.escape_ascii())
            })
        })
    }

    fn apply_one(&mut self, commands: CommandIds, rule: &[u8]) -> Result<(), String> {
        match (&*rule.to_ascii_lowercase(), rule) {
            (b"" | b"sanitize-payload" | b"skip-sanitize-payload" | b"clearselectors", _) => {}
            (word @ (b"on" | b"off"), _) => self.enabled = word == b"on",
            (word @ (b"nopass" | b"resetpass"), _) => {
                (self.no_password, self.passwords) = (word == b"nopass", BTreeSet::new())
            }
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
            }
            (b"reset", _) => *self = User::new(&self.name),
            (_, [b'>', password @ ..]) => self.add_password(hash(password)),
            (_, [b'#', hex @ ..]) => self.add_password(parse_hash(hex)?),
            (_, [b'<', password @ ..]) => self.remove_password(hash(password))?,
            (_, [b'!', hex @ ..]) => self.remove_password(parse_hash(hex)?)?,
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
            (_, [b'(', ..]) => return Err("Selectors are not supported".into()),
            _ => return Err("Syntax error".into()),
        }
        Ok(())
    }

    /// Replaces all passwords with this one, or with none if it is empty.
    pub fn set_only_password(&mut self, password: &[u8]) {
        self.no_password = password.is_empty();
        self.passwords = (!self.no_password).then(|| hash(password)).into_iter().collect();
    }

    fn add_password(&mut self, hash: PasswordHash) {
        self.no_password = false;
        self.passwords.insert(hash);
    }

    fn remove_password(&mut self, hash: PasswordHash) -> Result<(), &'static str> {
        self.passwords
            .remove(&hash)
            .then_some(())
            .ok_or("The password you are trying to remove from the user does not exist")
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
        for id in commands(name).ok_or("Unknown command or category name in ACL")? {
            if allow == self.from_all {
                self.exceptions.remove(&id)
            } else {
                self.exceptions.insert(id)
            };
        }
        let name = String::from_utf8_lossy(name).into_owned();
        self.command_rules.retain(|(_, earlier)| *earlier != name);
        self.command_rules.push((allow, name));
        Ok(())
    }
}

fn after_star(flag: &str, remedy: &str) -> String {
    format!(
        "Adding a pattern after the * pattern (or the '{flag}' flag) is not valid and does not have any effect. Try {remedy}"
    )
}

/// A pattern that `ACL LIST` can show as one word.
fn pattern_of(pattern: &[u8]) -> Result<Glob, String> {
    if pattern.iter().any(|byte| byte.is_ascii_whitespace() || *byte == 0) {
        return Err("Syntax error".into());
    }
    Glob::new(pattern).map_err(|error| error.to_string())
}

fn parse_hash(hex: &[u8]) -> Result<PasswordHash, &'static str> {
    let digit =
        |byte: &u8| b"0123456789abcdef".iter().position(|known| known == byte).map(|value| value as u8);
    let bytes: Option<Vec<u8>> =
        hex.chunks(2).map(|pair| Some(digit(&pair[0])? << 4 | digit(pair.get(1)?)?)).collect();
    let hash = bytes.and_then(|bytes| bytes.try_into().ok());
    hash.ok_or(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters",
    )
}

/// Describing, in rules that rebuild the user.
impl User {
    pub fn flags(&self) -> Vec<&'static str> {
        [if self.enabled { "on" } else { "off" }]
            .into_iter()
            .chain(self.no_password.then_some("nopass"))
            .collect()
    }

    pub fn password_hashes(&self) -> Vec<String> {
        self.passwords.iter().map(|hash| hash.map(|byte| format!("{byte:02x}")).concat()).collect()
    }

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

    /// A line of `ACL LIST`.
    pub fn describe(&self) -> Vec<u8> {
        let mut words: Vec<Vec<u8>> =
            ["user", &self.name].into_iter().chain(self.flags()).map(Vec::from).collect();
        words.extend(self.password_hashes().into_iter().map(|hash| format!("#{hash}").into_bytes()));
        let reset = if self.all_channels { "" } else { "resetchannels" };
        words.extend([self.key_rules(), reset.into(), self.channel_rules(), self.command_rules().into()]);
        words.retain(|word| !word.is_empty());
        words.join(&b' ')
    }
}

/// Checks a user's name, which `CLIENT LIST` and errors show.
pub fn name_of(bytes: &[u8]) -> Result<&str, &'static str> {
    let name = str::from_utf8(bytes)
        .ok()
        .filter(|name| !name.contains(|letter: char| letter.is_whitespace() || letter.is_control()));
    name.ok_or("Usernames can't contain spaces or null characters")
}
