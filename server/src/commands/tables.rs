//! The table of all commands, and that of all settings.

use std::sync::LazyLock;

use super::*;
use crate::config::{self, Setting, Settings, SettingsTable, general, security};
use crate::exec::{Family, Table};

/// In the order of the reference.
const FAMILIES: &[&[Family]] = &[
    &[leases::FAMILY, tags::FAMILY, rules::FAMILY, advice::FAMILY],
    &[strings::FAMILY, substrings::FAMILY, counters::FAMILY, subsequence::FAMILY, hyperloglog::FAMILY],
    &[keys::FAMILY, expiry::FAMILY, databases::FAMILY, objects::FAMILY],
    collections::FAMILIES,
    &[scripting::FAMILY, transactions::FAMILY, pubsub::FAMILY],
    &[connection::FAMILY, clients::FAMILY, super::config::FAMILY, introspection::FAMILY],
    &[info::FAMILY, diagnostics::FAMILY, acl::FAMILY, saving::FAMILY, restore::FAMILY],
    &[replication::FAMILY, cluster::FAMILY],
];

pub static COMMANDS: LazyLock<Table> = LazyLock::new(|| Table::new(FAMILIES));

pub const SETTINGS: SettingsTable = SettingsTable(&[
    ("Network", general::NETWORK),
    ("The process", config::process::SETTINGS),
    ("Memory", general::MEMORY),
    ("Stampede protection", config::stampede::SETTINGS),
    ("Security", security::SETTINGS),
    ("Security", NAMING_COMMANDS),
    ("Limits", general::LIMITS),
    ("Scripts", config::scripting::SETTINGS),
    ("Snapshots", config::persistence::SETTINGS),
    ("Replication", config::replication::SETTINGS),
    ("Monitoring", config::monitoring::SETTINGS),
    ("Monitoring", config::events::SETTINGS),
    ("Metrics", config::monitoring::METRICS),
    ("Cluster", config::cluster::SETTINGS),
]);

/// These name commands, which `config` cannot know.
#[rustfmt::skip]
const NAMING_COMMANDS: &[Setting] = &[
    Setting::new("user", "name rule", "A user with its ACL rules. May be repeated.", |_| String::new(), set_user).words().lines(security::user_lines),
    Setting::new("rename-command", "old new", "Gives a command another name, or takes it away if that is `\"\"`. May be repeated.",
        |_| String::new(), rename_command).words(),
];

pub fn command_ids(name: &[u8]) -> Option<Vec<usize>> {
    COMMANDS.ids_named(name)
}

fn set_user(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    settings.security.has_user_lines = true;
    security::define_user(settings, command_ids, words)
}

fn rename_command(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    let [old, new] = words else { return Err("wrong number of arguments: it takes old new".into()) };
    settings.renamed_commands.push([old, new].map(|name| name.to_ascii_lowercase()));
    COMMANDS.renamed(&settings.renamed_commands).map(drop)
}

/// The command reference, in Markdown.
pub fn command_reference() -> String {
    crate::exec::table::command_reference(&COMMANDS)
}
