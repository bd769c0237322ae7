//! `aclfile`: users in a file of their own, which `ACL LOAD` reads again and `ACL SAVE` writes.

use std::path::Path;

use super::Settings;
use super::security::{define_user, set_password};
use super::user::CommandIds;
use super::users::Users;
use crate::config;

/// Replaces all users with those of the file, if one is set. Unless that names it, the default user keeps `requirepass`.
pub fn load(settings: &mut Settings, commands: CommandIds) -> Result<(), String> {
    let Some(path) = settings.security.acl_file.clone() else { return Ok(()) };
    if settings.security.has_user_lines {
        return Err("aclfile and user exclude each other: move the user lines into that file".into());
    }
    let text = std::fs::read(&path).map_err(|error| format!("cannot read aclfile {path:?}: {error}"))?;
    settings.security.users = Users::default();
    let password = settings.security.requirepass.clone();
    set_password(settings, &[password])?;
    let mut defined = std::collections::BTreeSet::new();
    for config::Directive { name, words, place } in
        config::parse_with(&text, &path.display().to_string(), words_of)?
    {
        let outcome = match &*name {
            "user" if !defined.insert(words.first().cloned()) => Err("this user is defined twice".into()),
            "user" => define_user(settings, commands, &words),
            _ => Err("a line should start with the word user".into()),
        };
        outcome.map_err(|reason| format!("{place}: {reason}"))?;
    }
    Ok(())
}

/// As in Redis, a quote in this file is a character like any other.
fn words_of(line: &[u8]) -> Result<Vec<String>, String> {
    let line = str::from_utf8(line).map_err(|_| "the line is not UTF-8")?;
    Ok(line.split_ascii_whitespace().map(str::to_owned).collect())
}

pub fn save(settings: &Settings, path: &Path) -> Result<(), String> {
    let lines: Vec<u8> = settings
        .security
        .users
        .0
        .values()
        .flat_map(|user| [user.describe(), b"\n".into()])
        .flatten()
        .collect();
    let lines = String::from_utf8(lines).map_err(|_| "a user has a pattern that is not UTF-8")?;
    config::replace_file(path, lines.as_bytes()).map_err(|error| format!("cannot write {path:?}: {error}"))
}
