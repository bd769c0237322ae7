//! Applying what a file or the flags say, including Redis's directives that herdless does not have.

use std::collections::BTreeSet;

use super::{Settings, SettingsTable};

/// Redis's and Valkey's directives whose absence costs neither security nor durability.
const IGNORED: &str = include_str!("ignored.txt");

/// Directives that must not be lost in silence: the values that ask for nothing, and what to do instead.
const REFUSED: [(&str, &[&str], &str); 8] = [
    ("cluster-enabled", &["no"], "use cluster-nodes or cluster-etcd"),
    ("tls-ciphers", &[""], "only suites with forward secrecy and authenticated encryption are offered"),
    ("tls-ciphersuites", &[""], "only suites with forward secrecy and authenticated encryption are offered"),
    ("tls-ca-cert-dir", &[""], "put the certificates in one file for tls-ca-cert-file"),
    ("tls-key-file-pass", &[""], "decrypt the key first"),
    ("tls-auth-clients-user", &["off"], "clients log in with AUTH"),
    ("unixsocketgroup", &[""], "run the server in that group"),
    ("maxmemory-clients", &["0"], "use client-query-buffer-limit and client-output-buffer-limit"),
];

/// One line of a file, or one flag.
#[derive(Clone, Debug)]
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

pub fn is_foreign(table: SettingsTable, name: &str) -> bool {
    foreign_names(table).any(|known| known == name)
}

/// What to do instead, if a directive that is no setting must not be ignored.
fn refusal(name: &str, words: &[String]) -> Option<&'static str> {
    let (_, harmless, advice) = REFUSED.iter().find(|(refused, ..)| *refused == name)?;
    (!harmless.contains(&&*words.join(" ").to_lowercase())).then_some(advice)
}

pub(super) fn is_refused(directive: &Directive) -> bool {
    refusal(&directive.name, &directive.words).is_some()
}

/// Drops the directives that may be refused and that a later one, here or in `later`, overrides.
pub(super) fn drop_overridden(directives: &mut Vec<Directive>, later: &[Directive]) {
    let may_be_refused =
        |name: &str| name == "appendonly" || REFUSED.iter().any(|(refused, ..)| *refused == name);
    let mut overridden: BTreeSet<String> = later.iter().map(|directive| directive.name.clone()).collect();
    directives.reverse();
    directives
        .retain(|directive| overridden.insert(directive.name.clone()) || !may_be_refused(&directive.name));
    directives.reverse();
}

impl Settings {
    /// Applies the directives of each source in order.
    pub(super) fn apply(&mut self, table: SettingsTable, sources: &[&[Directive]]) -> Result<(), String> {
        // It shapes the users wherever it stands.
        let is_early = |directive: &&Directive| directive.name == "acl-pubsub-default";
        self.apply_source(table, sources.iter().copied().flatten().filter(is_early))?;
        sources
            .iter()
            .try_for_each(|source| self.apply_source(table, source.iter().filter(|it| !is_early(it))))
    }

    fn apply_source<'a>(
        &mut self,
        table: SettingsTable,
        directives: impl Iterator<Item = &'a Directive>,
    ) -> Result<(), String> {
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

    /// Notes a directive that is no setting, unless it may not be ignored.
    pub(crate) fn pass_over(
        &mut self,
        table: SettingsTable,
        name: &str,
        words: &[String],
    ) -> Result<(), String> {
        if let Some(advice) = refusal(name, words) {
            return Err(format!("not supported, and not safe to ignore: {advice}"));
        }
        if !is_foreign(table, name) {
            return Err("unknown directive".into());
        }
        if IGNORED.split_whitespace().any(|ignored| ignored == name) {
            self.ignored.insert(name.into());
        }
        self.ignored_values.insert(name.into(), words.join(" "));
        Ok(())
    }
}
