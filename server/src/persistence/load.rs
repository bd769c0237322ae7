//! The warm start.

use std::collections::VecDeque;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use herdless_collections::Collection;
use herdless_rdb::{Error, Input, Item, Key, Reader};
use herdless_store::{Counter, Entry, Keyspace, Refresh, Value};

use super::Options;
use super::extras::{self, Fields, Format, SavedTags};
use super::omissions::{Cause, Omissions};
use super::restore::with_stored;
use super::saver::{Persistence, changes_so_far};
use crate::config::Settings;
use crate::engine::Core;
use crate::features::leases::rule_words::parse_rule;
use crate::platform::StartError;
use crate::platform::threads::Threads;

/// The clock is read once per this many bytes.
const TICK_BYTES: u64 = 256 * 1024;
const PROGRESS_INTERVAL_US: u64 = 1_000_000;

struct Loader<'a> {
    keyspace: &'a mut Keyspace<'static>,
    /// The server's, with the dump's rules added.
    settings: Settings,
    /// That of herdless's fields, if the dump has them in one that this version reads.
    format: Option<Format>,
    /// Whether the dump was saved within the same `maxmemory` or less.
    is_known_to_fit: bool,
    /// Once there is no room, nothing makes any.
    is_full: bool,
    keys_seen: u64,
    /// The refresh data and tags of coming keys, by their number.
    refresh: VecDeque<(u64, (Refresh, SavedTags))>,
    loaded: u64,
    expired: u64,
    omissions: Omissions,
}

impl<'a> Loader<'a> {
    fn new(keyspace: &'a mut Keyspace<'static>, settings: &Settings) -> Loader<'a> {
        Loader {
            keyspace,
            settings: settings.clone(),
            format: None,
            is_known_to_fit: false,
            is_full: false,
            keys_seen: 0,
            refresh: VecDeque::new(),
            loaded: 0,
            expired: 0,
            omissions: Omissions::default(),
        }
    }

    fn read(&mut self, server: &Core, path: &Path) -> Result<(), Error> {
        let file = File::open(path)?;
        let bytes = file.metadata()?.len();
        tracing::info!(file = ?path, bytes, "loading");
        let mut reader = Reader::new(file)?;
        let (mut next_tick, mut logged_us) = (TICK_BYTES, server.clock.monotonic_us());
        while let Some(item) = reader.next_item()? {
            match item {
                Item::Key(key) => self.key(key),
                Item::Aux { name, value } => self.aux(name, value)?,
                Item::Foreign(foreign) => self.omissions.add(Cause::Foreign(foreign), None),
            }
            if reader.position() >= next_tick {
                next_tick = reader.position() + TICK_BYTES;
                let now = server.clock.now();
                self.keyspace.set_time(now);
                if now.monotonic_us - logged_us >= PROGRESS_INTERVAL_US {
                    logged_us = now.monotonic_us;
                    tracing::info!(
                        percent = reader.position() * 100 / bytes.max(1),
                        keys = self.loaded,
                        "loading"
                    );
                }
            }
        }
        Ok(())
    }

    fn key(&mut self, mut key: Key<'_>) {
        let saved = self.refresh.pop_front_if(|(number, _)| *number == self.keys_seen);
        let (refresh, tags) = saved.map(|(_, saved)| saved).unzip();
        self.keys_seen += 1;
        if let herdless_rdb::Value::Collection(Collection::Hash(hash)) = &mut key.value {
            hash.remove_expired(self.keyspace.unix_ms(), usize::MAX);
        }
        let entry = with_stored(key.value, |value| match value {
            Value::Collection(collection) if collection.is_vacant() => None,
            Value::Collection(_) => Some(Entry::new(key.name, value, key.expiry, None)),
            _ => {
                let by_rule = || key.expiry.and_then(|_| self.settings.store.rule_for(key.name)?.windows());
                Some(Entry::new(key.name, value, key.expiry, refresh.or_else(by_rule)))
            }
        });
        match entry {
            Ok(Some(entry)) => {
                let tags = tags.filter(|_| entry.collection().is_none()).unwrap_or_default();
                self.store(key.db, key.name, (entry, tags), false, (key.idle_seconds, key.frequency));
            }
            Err(foreign) if key.expiry.is_none_or(|expiry| expiry >= self.keyspace.unix_ms()) => {
                self.omissions.add(Cause::Foreign(foreign), Some(key.name))
            }
            _ => self.expired += 1,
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
        if entry.last_servable().or(entry.expiry()).is_some_and(|last| last < self.keyspace.unix_ms()) {
            self.expired += 1;
            return;
        }
        if db >= self.settings.databases as u64 {
            return self.omissions.add(Cause::Database(self.settings.databases - 1), Some(key));
        }
        self.is_full = self.is_full || !self.is_known_to_fit && self.keyspace.make_room().is_err();
        if self.is_full {
            return self.omissions.add(Cause::Memory, Some(key));
        }
        let entry = self.keyspace.compressed_under(&self.settings.store, entry);
        let mut locked = self.keyspace.key_in(db as usize, key);
        self.loaded += u64::from(locked.load_tagged(entry, is_stale, &tags.list()));
        locked.set_use(usage.0, usage.1);
        self.keyspace.unlock();
    }

    fn aux(&mut self, name: &[u8], value: &[u8]) -> Result<(), Error> {
        let fields = &mut Input::new(value);
        if name == extras::FORMAT.as_bytes() {
            self.format = Format::numbered(value);
            if self.format.is_none() {
                self.omissions.add(Cause::Format, Some(value));
            }
        }
        let Some(format) = self.format else { return Ok(()) };
        match str::from_utf8(name).unwrap_or_default() {
            extras::MAX_MEMORY => {
                let limit = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
                self.is_known_to_fit =
                    limit.is_some_and(|limit| (1..=self.settings.store.max_memory).contains(&limit));
            }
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
            self.omissions.add(Cause::Rule(reason), words.first().map(Vec::as_slice));
        }
    }
}

/// Loads the dump, and starts the saver. Called after the sockets are bound, before the workers start.
pub fn warm_start(server: &Arc<Core>, threads: &mut Threads) -> Result<(), StartError> {
    let settings = server.settings();
    let dir = &Options::of(&settings).dir;
    if !dir.is_dir() {
        return Err(format!("dir {dir:?} is not a directory").into());
    }
    load(server, &settings)?;
    let mut state = server.part::<Persistence>().state.lock();
    (state.saved_at, state.saved_changes) = (server.clock.now(), changes_so_far(server));
    state.configured_rules.clone_from(&settings.store.rules);
    let server = server.clone();
    Ok(threads.spawn("saver", move || server.part::<Persistence>().run_saver(&server))?)
}

fn load(server: &Arc<Core>, settings: &Settings) -> Result<(), String> {
    let (options, file) = (Options::of(settings), Options::of(settings).path());
    let (mut keyspace, _) = server.keyspace(None);
    let (mut loader, started_us) = (Loader::new(&mut keyspace, settings), server.clock.monotonic_us());
    let outcome = loader.read(server, &file);
    let Loader { settings: with_rules, omissions, loaded, expired, .. } = loader;
    let mut state = server.part::<Persistence>().state.lock();
    match outcome {
        Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => {}
        Err(error) if options.skip_bad_dump => {
            tracing::warn!(?file, %error, "cannot load the dump; starting empty");
            server.store.databases().for_each(|db| keyspace.flush(db));
            state.dump_was_skipped = true;
        }
        Err(error) => {
            return Err(format!(
                "cannot load {file:?}: {error}; --skip-bad-dump yes starts empty, and keeps the file"
            ));
        }
        Ok(()) if !omissions.is_empty() && !options.skip_unloadable => {
            let advice = "--skip-unloadable-keys yes loads the rest, and keeps the file";
            return Err(format!("cannot load all of {file:?}: it holds {omissions}; {advice}"));
        }
        Ok(()) => {
            if !omissions.is_empty() {
                tracing::warn!(?file, skipped = %omissions, "the dump is not wholly loaded");
            }
            let evicted = server.store.counters.lifetime(Counter::EvictedKeys as usize);
            if evicted > 0 {
                tracing::warn!(?file, evicted, "the dump is larger than maxmemory");
            }
            state.dump_was_skipped = !omissions.is_empty() || evicted > 0;
            (state.loaded_keys, state.expired_keys) = (loaded, expired);
            server.replace_settings(with_rules, &mut keyspace);
            tracing::info!(
                keys = loaded,
                expired,
                ms = (server.clock.monotonic_us() - started_us) / 1000,
                "loaded"
            );
        }
    }
    Ok(())
}
