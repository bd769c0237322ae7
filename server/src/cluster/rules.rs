//! The cluster's rules: one book of the changes that commands have made, which each node lays over its settings.
//!
//! With etcd the book is there. The nodes of a fixed list send it to each other, and keep the greater one.

use std::sync::Arc;
use std::time::Duration;

use herdless_cluster::{RuleBook, RuleEdit};
use herdless_protocol::split_words;
use herdless_store::{Keyspace, Rule};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::member::Member;
use super::peers::{CATCH_UP_PAUSE, CONFIRMATION_TIMEOUT, Peers};
use crate::config::Settings;
use crate::config::rule_words::{parse_rule, spell};
use crate::platform::text::quoted_if_need_be;
use crate::replication::Replication;
use crate::shared::keyspace_lock::Permit;

const ETCD_PATIENCE: Duration = Duration::from_secs(2);

pub struct Rules {
    /// Those with which this node started.
    configured: Vec<Arc<Rule>>,
    pub book: Mutex<RuleBook>,
    /// Has this node's edits reach etcd in their order.
    turn: tokio::sync::Mutex<()>,
}

impl Rules {
    pub fn new(settings: &Settings) -> Rules {
        Rules { configured: settings.store.rules.to_vec(), book: Mutex::default(), turn: Default::default() }
    }

    /// Makes this node's rules those of the book.
    pub fn adopt(
        &self,
        replication: &Replication,
        keyspace: &mut Keyspace<'_>,
        permit: &Permit,
        book: RuleBook,
    ) {
        *self.book.lock() = book;
        let mut settings = Settings::clone(&replication.shared.settings());
        let present = std::mem::replace(&mut settings.store.rules, self.configured.clone().into());
        for edit in &self.book.lock().edits {
            if let Err(reason) = make(edit, &mut settings) {
                tracing::warn!(
                    pattern = edit.pattern,
                    reason,
                    "this node goes without one of the cluster's rules"
                );
            }
        }
        for rule in settings.store.rules.iter_mut() {
            let Some(old) = present.iter().find(|old| old.pattern == rule.pattern) else { continue };
            *rule = if spell(old) == spell(rule) {
                old.clone()
            } else {
                Arc::new(Rule { pattern: rule.pattern.clone(), counts: old.counts.clone(), ..**rule })
            };
        }
        replication.replace_settings(settings, keyspace, permit);
    }

    /// Gives every node a moment to read this version from etcd. One that is slower will still get it.
    async fn await_readers(&self, version: u64, peers: &Arc<Peers>) {
        let deadline = Instant::now() + CONFIRMATION_TIMEOUT;
        while self.book.lock().version < version && Instant::now() < deadline {
            sleep(CATCH_UP_PAUSE).await;
        }
        let _ = peers.tell_all(&["CLUSTER", "RULES", &version.to_string()], true).await;
    }

    /// Shows the book to the other nodes of a fixed list. One that has a greater book answers with that.
    pub fn announce(&self, peers: &Arc<Peers>) {
        peers.control.0.spawn(send(&self.book.lock(), peers));
    }
}

impl Member {
    /// Brings a command's change to the others: the rule's new `words`, or `None` for its removal.
    pub fn spread_rule(
        &self,
        pattern: &[u8],
        words: Option<Vec<String>>,
        then: impl FnOnce(Result<(), String>) + Send + 'static,
    ) {
        let Member { rules, peers, membership, .. } = self;
        let is_configured = rules.configured.iter().any(|rule| rule.pattern.as_bytes() == pattern);
        let edit = RuleEdit { pattern: quoted_if_need_be(pattern), words };
        let edited = move |book: &RuleBook| book.with(edit.clone(), is_configured);
        let Some(membership) = membership.get().cloned() else {
            let mut book = rules.book.lock();
            *book = edited(&book).unwrap_or_else(|| book.clone());
            let sent = send(&book, peers);
            peers.control.0.spawn(async move { then(sent.await) });
            return;
        };
        let (rules, others) = (rules.clone(), peers.clone());
        peers.control.0.spawn(async move {
            let written = timeout(ETCD_PATIENCE, async {
                let _turn = rules.turn.lock().await;
                membership.edit_rules(edited).await.map_err(|error| error.to_string())
            });
            let written = written.await.unwrap_or_else(|_| Err("etcd has not answered in time".into()));
            if let Ok(book) = &written {
                rules.await_readers(book.version, &others).await;
            }
            then(written.map(drop));
        });
    }
}

fn send(book: &RuleBook, peers: &Arc<Peers>) -> impl Future<Output = Result<(), String>> + use<> {
    peers.tell_all(&["CLUSTER", "RULES", &book.version.to_string(), &book.to_json()], false)
}

fn make(edit: &RuleEdit, settings: &mut Settings) -> Result<(), String> {
    let mut words = split_words(edit.pattern.as_bytes())
        .filter(|words| words.len() == 1)
        .ok_or("its pattern is not one word")?;
    let Some(terms) = &edit.words else {
        settings.store.rules.retain(|rule| rule.pattern.as_bytes() != words[0]);
        return Ok(());
    };
    words.extend(terms.iter().map(|term| term.clone().into_bytes()));
    let before = settings.store.rules.clone();
    settings
        .set_rule(parse_rule(&words)?)
        .and_then(|()| settings.check())
        .inspect_err(|_| settings.store.rules = before)
}
