//! Applying what a file or the flags say, including Redis's directives that herdless does not have.

use super::{Settings, SettingsTable};

/// Redis's and Valkey's directives whose absence costs neither security nor durability.
const IGNORED: &str = include_str!("ignored.txt");

/// Directives that must not be lost in silence: the values that ask for nothing, and what to do instead.
const REFUSED: [(&str, &[&str], &str); 15] = [
    (
        "rename-command",
        &[],
        "take the command away with an ACL, such as `user default on nopass ~* &* +@all -flushall`",
    ),
    ("aclfile", &[""], "use `include` on that file instead"),
    ("replicaof", &["", "no one"], "there is no replication"),
    ("slaveof", &["", "no one"], "there is no replication"),
    ("min-replicas-to-write", &["0"], "there is no replication"),
    ("min-slaves-to-write", &["0"], "there is no replication"),
    ("cluster-enabled", &["no"], "use cluster-nodes or cluster-etcd"),
    ("tls-cluster", &["no"], "nodes do not speak TLS to each other"),
    ("tls-ciphers", &[""], "only suites with forward secrecy and authenticated encryption are offered"),
    ("tls-ciphersuites", &[""], "only suites with forward secrecy and authenticated encryption are offered"),
    ("tls-ca-cert-dir", &[""], "put the certificates in one file for tls-ca-cert-file"),
    ("tls-key-file-pass", &[""], "decrypt the key first"),
    ("tls-auth-clients-user", &["off"], "clients log in with AUTH"),
    ("unixsocketgroup", &[""], "run the server in that group"),
    ("maxmemory-clients", &["0"], "use client-query-buffer-limit and client-output-buffer-limit"),
];

/// One line of a file, or one flag.
pub struct Directive {
    /// In lower case.
    pub name: String,
    pub words: Vec<String>,
    /// Where it stands, for an error.
    pub place: String,
}

/// The names that are known, but are not settings.
pub fn foreign_names(table: SettingsTable) -> impl Iterator<Item = &'static str> {
    IGNORED
        .split_whitespace()
        .chain(REFUSED.iter().map(|(name, ..)| *name))
        .filter(move |name| table.find(name).is_none())
}

impl Settings {
    /// Applies the directives of one source in order.
    pub(super) fn apply(&mut self, table: SettingsTable, directives: &[Directive]) -> Result<(), String> {
        let mut save_points = Vec::new();
        for Directive { name, words, place } in directives {
            let applied = match table.find(name) {
                // Within one source, `save` adds up until an empty one starts over.
                Some(setting) if name == "save" => {
                    save_points = if words.concat().is_empty() {
                        Vec::new()
                    } else {
                        [&save_points[..], words].concat()
                    };
                    setting.apply(self, &[save_points.join(" ")])
                }
                Some(setting) => setting.apply(self, words),
                None => self.pass_over(table, name, words),
            };
            applied.map_err(|reason| format!("{place}: {reason}"))?;
        }
        Ok(())
    }

    fn pass_over(&mut self, table: SettingsTable, name: &str, words: &[String]) -> Result<(), String> {
        match REFUSED.iter().find(|(refused, ..)| *refused == name) {
            Some((_, harmless, _)) if harmless.contains(&&*words.join(" ").to_lowercase()) => {}
            Some((.., advice)) => return Err(format!("not supported, and not safe to ignore: {advice}")),
            None if foreign_names(table).any(|known| known == name) => drop(self.ignored.insert(name.into())),
            None => return Err("unknown directive".into()),
        }
        Ok(())
    }
}
