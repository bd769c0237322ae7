//! From a dump's items to entries and rules.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use herdless_collections::Collection;
use herdless_protocol::parse_integer;
use herdless_rdb::{Error, Foreign, Input, Item, Key};
use herdless_store::{Authority, Entry, Keyspace, Now, Refresh, Value};

use super::extras;
use super::extras::{Fields, Format, SavedTags};
use super::omissions::{Cause, Omissions};
use crate::config::Settings;
use crate::config::rule_words::parse_rule;
use crate::platform::clock::Clock;

/// The clock is read once per this many bytes.
const TICK_BYTES: u64 = 256 * 1024;

/// What the stream that follows a dump of Redis's takes for granted. A replica of Redis passes its primary's stream on
/// as it is, so nothing in that says so again.
#[derive(Default)]
pub struct StreamState {
    pub db: usize,
    /// The sources of those that Redis 6 may name in `EVALSHA`.
    pub scripts: Vec<Vec<u8>>,
}

/// What a dump has brought, beside its rules.
#[derive(Default)]
pub struct Findings {
    pub loaded: u64,
    pub expired: u64,
    pub omissions: Omissions,
    /// Whether it was saved within the same `maxmemory` or less.
    pub is_known_to_fit: bool,
    /// The journal that the keys are in step with, so that none may be left out unnoticed.
    pub journal: Option<Vec<u8>>,
    pub cluster_stamp: String,
    pub lessons: Vec<u8>,
    pub stream_state: StreamState,
}

pub struct Loader<'a> {
    keyspace: &'a mut Keyspace<'static>,
    /// The server's, with the dump's rules added.
    pub settings: Settings,
    pub found: Findings,
    /// That of herdless's fields, if the dump has them in one that this version reads.
    format: Option<Format>,
    /// Once there is no room, nothing makes any.
    is_full: bool,
    /// A replica drops nothing by its own clock, and evicts nothing.
    is_for_replica: bool,
    next_tick: u64,
    keys_seen: u64,
    /// The refresh data and tags of coming keys, by their number.
    refresh: VecDeque<(u64, (Refresh, SavedTags))>,
}

impl<'a> Loader<'a> {
    pub fn new(keyspace: &'a mut Keyspace<'static>, settings: Settings, is_for_replica: bool) -> Loader<'a> {
        Loader {
            keyspace,
            settings,
            found: Findings::default(),
            format: None,
            is_full: false,
            is_for_replica,
            next_tick: TICK_BYTES,
            keys_seen: 0,
            refresh: VecDeque::new(),
        }
    }

    pub fn take(&mut self, item: Item<'_>) -> Result<(), Error> {
        match item {
            Item::Key(key) => self.key(key),
            Item::Aux { name, value } => self.aux(name, value)?,
            // Redis Stack writes one even if the module has never been used.
            Item::Foreign(Foreign::Module(module)) => {
                tracing::warn!(module, "passing over a module's own record, such as its search indexes")
            }
            Item::Foreign(foreign) => self.found.omissions.add(Cause::Foreign(foreign), None),
        }
        Ok(())
    }

    /// Reads the clock now and then, given how many bytes have been read.
    pub fn keep_time(&mut self, clock: &Clock, position: u64) -> Option<Now> {
        let now = (position >= self.next_tick).then(|| clock.now())?;
        self.next_tick = position + TICK_BYTES;
        self.keyspace.set_time(now);
        Some(now)
    }

    /// What ended before this Unix millisecond is left out.
    fn horizon_ms(&self) -> i64 {
        if self.is_for_replica || self.found.journal.is_some() { i64::MIN } else { self.keyspace.unix_ms() }
    }

    fn has_room(&mut self) -> bool {
        self.found.is_known_to_fit
            || if self.is_for_replica {
                !self.keyspace.is_full()
            } else {
                herdless_store::make_room(self.keyspace).is_ok()
            }
    }

    fn key(&mut self, mut key: Key<'_>) {
        let saved = self.refresh.pop_front_if(|(number, _)| *number == self.keys_seen);
        let (refresh, tags) = saved.map(|(_, saved)| saved).unzip();
        self.keys_seen += 1;
        if let herdless_rdb::Value::Collection(Collection::Hash(hash)) = &mut key.value {
            hash.remove_expired(self.horizon_ms(), usize::MAX);
        }
        let entry = with_stored(key.value, |value| match value {
            Value::Collection(collection) if collection.is_vacant() => None,
            Value::Collection(_) => Some(Entry::new(key.name, value, key.expiry, None)),
            _ => {
                let by_rule = || {
                    key.expiry.and_then(|_| {
                        self.settings.store.rule_for(key.name)?.windows(self.keyspace.unix_ms())
                    })
                };
                Some(Entry::new(key.name, value, key.expiry, refresh.or_else(by_rule)))
            }
        });
        match entry {
            Ok(Some(entry)) => {
                let tags = tags.filter(|_| entry.collection().is_none()).unwrap_or_default();
                self.store(key.db, key.name, (entry, tags), false, (key.idle_seconds, key.frequency));
            }
            Err(foreign) if key.expiry.is_none_or(|expiry| expiry >= self.keyspace.unix_ms()) => {
                self.found.omissions.add(Cause::Foreign(foreign), Some(key.name))
            }
            _ => self.found.expired += 1,
        }
    }

    fn store(
        &mut self,
        db: u64,
        key: &[u8],
        (entry, tags): (Entry, SavedTags),
        is_stale: bool,
        usage: (Option<u64>, Option<u8>),
    ) {
        if entry.last_servable().or(entry.expiry()).is_some_and(|last| last < self.horizon_ms()) {
            self.found.expired += 1;
            return;
        }
        if db >= self.settings.databases as u64 {
            return self.found.omissions.add(Cause::Database(self.settings.databases - 1), Some(key));
        }
        self.is_full = self.is_full || !self.has_room();
        if self.is_full {
            return self
                .found
                .omissions
                .add(if self.is_for_replica { Cause::ReplicaMemory } else { Cause::Memory }, Some(key));
        }
        let entry = herdless_store::compressed_under(self.keyspace, &self.settings.store, entry);
        let mut locked = self.keyspace.key_in(db as usize, key);
        self.found.loaded += u64::from(locked.load(entry, is_stale, &tags.list()));
        locked.set_use(usage.0, usage.1);
        self.keyspace.unlock();
    }

    fn aux(&mut self, name: &[u8], value: &[u8]) -> Result<(), Error> {
        let fields = &mut Input::new(value);
        if name.eq_ignore_ascii_case(b"repl-stream-db") {
            let db = parse_integer(value).ok_or(Error::Corrupt("repl-stream-db is no number"))?;
            self.found.stream_state.db = db.clamp(0, u16::MAX.into()) as usize;
        } else if name.eq_ignore_ascii_case(b"lua") && self.is_for_replica {
            self.found.stream_state.scripts.push(value.to_vec());
        } else if name == extras::FORMAT.as_bytes() {
            self.format = Format::numbered(value);
            if self.format.is_none() {
                self.found.omissions.add(Cause::Format, Some(value));
            }
        }
        let Some(format) = self.format else { return Ok(()) };
        match str::from_utf8(name).unwrap_or_default() {
            extras::MAX_MEMORY => {
                let limit = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
                self.found.is_known_to_fit =
                    limit.is_some_and(|limit| (1..=self.settings.store.max_memory).contains(&limit));
            }
            extras::JOURNAL if !self.settings.cluster.is_enabled() => {
                if self.settings.replication.primary.is_some() {
                    // A replica's rules are its primary's, and follow in the dump.
                    self.settings.store.rules.clear();
                }
                self.found.journal = Some(value.to_vec());
                self.keyspace.set_authority(Authority::Journal);
            }
            extras::TOKENS => {
                let last = extras::read_tokens(value, self.keyspace.now().unix_us);
                self.keyspace
                    .skip_tokens_through(last.ok_or(Error::Corrupt("the last token is out of range"))?);
            }
            extras::CLUSTER if !self.settings.cluster.nodes.is_empty() => {
                self.found.cluster_stamp = String::from_utf8_lossy(value).into()
            }
            extras::LEARNED => self.found.lessons = value.to_vec(),
            extras::RULE => self.rule(&extras::read_rule(fields)?),
            extras::REFRESH => self.expect_refresh(fields, format)?,
            extras::HIDDEN => {
                while !fields.is_at_end()? {
                    let hidden = extras::read_hidden(fields, format)?;
                    self.store(
                        hidden.db,
                        &hidden.key,
                        (hidden.entry, hidden.tags),
                        hidden.is_stale,
                        (None, None),
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn expect_refresh(&mut self, fields: &mut Fields<'_>, format: Format) -> Result<(), Error> {
        self.refresh.clear();
        let mut next = self.keys_seen;
        while !fields.is_at_end()? {
            let number = next.saturating_add(fields.length()?);
            self.refresh.push_back((number, extras::read_refresh(fields, format)?));
            next = number.saturating_add(1);
        }
        Ok(())
    }

    fn rule(&mut self, words: &[Vec<u8>]) {
        let added = parse_rule(words).and_then(|rule| {
            if self.settings.store.rules.iter().any(|configured| configured.pattern == rule.pattern) {
                let pattern = rule.pattern.as_bytes().escape_ascii();
                tracing::info!(%pattern, "a rule in the settings takes the place of a saved one");
                return Ok(());
            }
            self.settings.set_rule(rule)?;
            self.settings
                .check()
                .inspect_err(|_| self.settings.store.rules.retain(|rule| rule.pattern.as_bytes() != words[0]))
        });
        if let Err(reason) = added {
            self.found.omissions.add(Cause::Rule(reason), words.first().map(Vec::as_slice));
        }
    }
}

/// Makes a decoded value one to store, and hands it to `then`.
pub fn with_stored<T>(
    decoded: herdless_rdb::Value<'_>,
    then: impl FnOnce(Value<'_>) -> T,
) -> Result<T, Foreign> {
    /// A string of this size is not worth copying.
    const MIN_MOVED_BYTES: usize = 64 * 1024;
    Ok(match decoded {
        herdless_rdb::Value::String(Cow::Owned(bytes)) if bytes.len() >= MIN_MOVED_BYTES => {
            then(Value::Shared(Arc::new(bytes)))
        }
        herdless_rdb::Value::String(bytes) => then(Value::Bytes(&bytes)),
        herdless_rdb::Value::Collection(collection) => then(Value::Collection(collection)),
        herdless_rdb::Value::Foreign(foreign) => return Err(foreign),
    })
}
