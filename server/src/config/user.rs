//! An ACL user, and the rules that shape it.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

pub use super::selector::CommandIds;
use super::selector::Selector;

pub type PasswordHash = [u8; 32];

pub fn hash(password: &[u8]) -> PasswordHash {
    Sha256::digest(password).into()
}

#[derive(Clone, Debug, Default)]
pub struct User {
    pub name: String,
    pub enabled: bool,
    pub no_password: bool,
    passwords: BTreeSet<PasswordHash>,
    /// What the rules outside parentheses allow.
    pub root: Selector,
    pub selectors: Vec<Selector>,
}

/// Checking.
impl User {
    /// Disabled, and allowed no command. `all_channels` is what `acl-pubsub-default` says, here and below.
    pub fn new(name: &str, all_channels: bool) -> User {
        User { name: name.into(), root: Selector::new(all_channels), ..User::default() }
    }

    pub fn unrestricted(name: &str) -> User {
        User { enabled: true, no_password: true, root: Selector::unrestricted(), ..User::new(name, true) }
    }

    /// A command may run if one of these allows all of it.
    pub fn permissions(&self) -> impl Iterator<Item = &Selector> {
        [&self.root].into_iter().chain(&self.selectors)
    }

    pub fn accepts(&self, hash: &PasswordHash) -> bool {
        let known =
            self.passwords.iter().fold(Choice::from(0), |found, password| found | password.ct_eq(hash));
        self.enabled && (self.no_password || known.into())
    }
}

/// Changing.
impl User {
    /// Applies rules in order. A selector may be spread over several. The error names the rule, unless that is a password.
    pub fn apply(
        &mut self,
        commands: CommandIds,
        all_channels: bool,
        rules: &[impl AsRef<[u8]>],
    ) -> Result<(), String> {
        let mut rules = rules.iter().map(AsRef::as_ref);
        while let Some(first) = rules.next() {
            let mut rule = first.to_vec();
            while rule.starts_with(b"(") && !rule.ends_with(b")") {
                let unmatched =
                    || format!("Unmatched parenthesis in acl selector starting at '{}'.", shown(first));
                rule.extend([b" ", rules.next().ok_or_else(unmatched)?].concat());
            }
            self.apply_one(commands, all_channels, &rule)
                .map_err(|reason| format!("Error in ACL SETUSER modifier '{}': {reason}", shown(&rule)))?;
        }
        Ok(())
    }

    fn apply_one(&mut self, commands: CommandIds, all_channels: bool, rule: &[u8]) -> Result<(), String> {
        match (&*rule.to_ascii_lowercase(), rule) {
            (b"" | b"sanitize-payload" | b"skip-sanitize-payload", _) => {}
            (b"clearselectors", _) => self.selectors.clear(),
            (word @ (b"on" | b"off"), _) => self.enabled = word == b"on",
            (word @ (b"nopass" | b"resetpass"), _) => {
                (self.no_password, self.passwords) = (word == b"nopass", BTreeSet::new())
            }
            (b"reset", _) => *self = User::new(&self.name, all_channels),
            (_, [b'>', password @ ..]) => self.add_password(hash(password)),
            (_, [b'#', hex @ ..]) => self.add_password(parse_hash(hex)?),
            (_, [b'<', password @ ..]) => self.remove_password(hash(password))?,
            (_, [b'!', hex @ ..]) => self.remove_password(parse_hash(hex)?)?,
            (_, [b'(', inside @ .., b')']) => {
                let mut selector = Selector::new(all_channels);
                for rule in words(inside) {
                    if rule.ends_with(b")") {
                        // Read back from a file, it would end the selector.
                        return Err("Syntax error".into());
                    }
                    selector.apply(commands, rule)?;
                }
                self.selectors.push(selector);
            }
            _ => self.root.apply(commands, rule)?,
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
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// A rule as an error may quote it.
fn shown(rule: &[u8]) -> String {
    let has_password = words(rule.strip_prefix(b"(").unwrap_or(rule)).any(|word| b"><#!".contains(&word[0]));
    if has_password { "(redacted)".into() } else { rule[..rule.len().min(128)].escape_ascii().to_string() }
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

    /// A line of `ACL LIST`.
    pub fn describe(&self) -> Vec<u8> {
        let mut words: Vec<Vec<u8>> =
            ["user", &self.name].into_iter().chain(self.flags()).map(Vec::from).collect();
        words.extend(self.password_hashes().into_iter().map(|hash| format!("#{hash}").into_bytes()));
        words.push(self.root.describe());
        words.extend(self.selectors.iter().map(|selector| [b"(", &*selector.describe(), b")"].concat()));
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
