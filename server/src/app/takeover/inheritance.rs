//! What a process hands over besides its keys: settings, users, rules and scripts as they are now.

use std::io::{self, BufRead, Write};
use std::sync::Arc;

use herdless_protocol::split_words;
use serde::{Deserialize, Serialize};

use crate::commands::tables::{SETTINGS, command_ids};
use crate::config::rule_words::parse_rule;
use crate::config::user::{User, name_of};
use crate::config::users::Users;
use crate::config::{Lines, Settings, live_lines};
use crate::exec::Server;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inheritance {
    as_read: Lines,
    live: Lines,
    /// Each source, and whether it came by `SCRIPT LOAD`.
    scripts: Vec<(Vec<u8>, bool)>,
    unsaved_changes: u64,
    /// About what a copy will take.
    pub bytes: u64,
}

/// One line of JSON on the side channel.
#[derive(Serialize, Deserialize)]
pub enum Message {
    Inheritance(Inheritance),
    /// Why the old process has given up, and goes on serving.
    Failure(String),
}

impl Message {
    pub fn send(&self, mut channel: impl Write) -> io::Result<()> {
        channel.write_all((serde_json::to_string(self)? + "\n").as_bytes())
    }

    /// `None` once the other side has closed the channel.
    pub fn receive(channel: impl BufRead) -> io::Result<Option<Message>> {
        channel.lines().next().map(|line| Ok(serde_json::from_str(&line?)?)).transpose()
    }
}

impl Inheritance {
    pub fn of(server: &Server) -> Inheritance {
        let backlog = server.replication.history.lock().backlog.memory() as u64;
        Inheritance {
            as_read: server.settings_as_read.lock().clone(),
            live: live_lines(SETTINGS, &server.settings()),
            scripts: server
                .scripts
                .cache
                .lock()
                .all()
                .map(|(script, is_loaded)| (script.source.to_vec(), is_loaded))
                .collect(),
            unsaved_changes: server
                .persistence
                .changes_so_far()
                .wrapping_sub(server.persistence.state.lock().saved_changes),
            bytes: server.store.used_memory() / 8 * 9 + 2 * backlog,
        }
    }

    /// Lays what was changed at run time over `own`, but for what the file or a flag has changed as well.
    pub fn settings(&self, own: &Settings) -> Result<Settings, String> {
        let mut settings = own.clone();
        for (name, own_lines) in live_lines(SETTINGS, own) {
            let (Some(as_read), Some(live)) = (self.as_read.get(&name), self.live.get(&name)) else {
                continue;
            };
            // A password is also a part of the default user, so the users are set whatever has changed. They come last.
            if live != as_read || name == "user" {
                let lines = merge(
                    as_read,
                    live,
                    &own_lines,
                    matches!(&*name, "rule" | "user" | "client-output-buffer-limit"),
                );
                apply(&mut settings, &name, &lines)
                    .map_err(|reason| format!("{name} of the running server: {reason}"))?;
            }
        }
        settings.check().map(|()| settings)
    }

    /// Takes on the scripts, and the count of changes that no dump has.
    pub fn install(&self, server: &Server) {
        for (source, is_loaded) in &self.scripts {
            match server.scripts.by_source(source) {
                Ok(script) if *is_loaded => server.scripts.cache.lock().add_loaded(script),
                Ok(_) => {}
                Err(_) => tracing::warn!("going on without a script that this version cannot compile"),
            }
        }
        server.persistence.state.lock().saved_changes =
            server.persistence.changes_so_far().wrapping_sub(self.unsaved_changes);
    }
}

/// The `live` lines, with the differences between `as_read` and `own`. Lines that `have_names` are each judged alone.
fn merge(as_read: &[String], live: &[String], own: &[String], have_names: bool) -> Vec<String> {
    let name = |line: &String| {
        split_words(line.as_bytes()).and_then(|words| words.into_iter().next()).filter(|_| have_names)
    };
    let [as_read, live, own] =
        [as_read, live, own].map(|lines| Vec::from_iter(lines.iter().map(|line| (name(line), line))));
    let find = |lines: &[(_, &String)], name: &_| {
        lines.iter().find(|(its, _)| its == name).map(|(_, line)| String::clone(line))
    };
    let (first, second) = if own == as_read { (&live, &own) } else { (&own, &live) };
    let others = second.iter().filter(|(name, _)| find(first, name).is_none());
    let winner =
        |(name, _): &(_, _)| find(if find(&own, name) == find(&as_read, name) { &live } else { &own }, name);
    first.iter().chain(others).filter_map(winner).collect()
}

fn apply(settings: &mut Settings, name: &str, lines: &[String]) -> Result<(), String> {
    match name {
        "rule" => settings.store.rules.clear(),
        "user" => Users::change(settings, |users| users.clear()),
        _ => {}
    }
    lines.iter().try_for_each(|line| {
        // Patterns need not be UTF-8, as a file's words must.
        let words =
            split_words(line.as_bytes()).filter(|words| !words.is_empty()).ok_or("a line is malformed")?;
        match name {
            "rule" => settings.set_rule(parse_rule(&words)?),
            "user" => {
                let mut user = User::new(name_of(&words[0])?, false);
                user.apply(command_ids, false, &words[1..])?;
                Users::change(settings, |users| users.insert(user.name.clone(), Arc::new(user)));
                Ok(())
            }
            _ => {
                let words: Vec<String> =
                    words.iter().map(|word| String::from_utf8_lossy(word).into()).collect();
                SETTINGS.find(name).expect("a name from the table").apply(settings, &words)
            }
        }
    })
}
