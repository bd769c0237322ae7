//! The warm start.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use herdless_rdb::{Error, Reader};
use herdless_store::{Counter, Keyspace};

use super::loader::{Findings, Loader};
use super::saver::Persistence;
use crate::config::Settings;
use crate::platform::clock::Clock;

const PROGRESS_INTERVAL_US: u64 = 1_000_000;

pub struct Loaded {
    /// With the dump's rules.
    pub settings: Settings,
    /// Only if all keys were loaded.
    pub journal: Option<Vec<u8>>,
    pub has_keys: bool,
}

impl Persistence {
    /// Loads the dump. Called after the sockets are bound, before the workers start.
    pub fn warm_start(&self, keyspace: &mut Keyspace<'static>) -> Result<Loaded, String> {
        let settings = self.shared.settings();
        let dir = &settings.persistence.dir;
        let loaded = if settings.take_over { None } else { load(self, keyspace, &settings)? };
        let mut state = self.state.lock();
        (state.saved_at, state.saved_changes) = (self.shared.clock.now(), self.changes_so_far());
        if let Err(error) = tempfile::tempfile_in(dir) {
            tracing::warn!(?dir, %error, "the directory cannot be written, so a stop will lose the keys");
            state.is_read_only = true;
        }
        Ok(loaded.unwrap_or_else(|| Loaded {
            settings: Settings::clone(&settings),
            journal: None,
            has_keys: false,
        }))
    }
}

fn load(
    persistence: &Persistence,
    keyspace: &mut Keyspace<'static>,
    settings: &Settings,
) -> Result<Option<Loaded>, String> {
    let (options, file) = (&settings.persistence, settings.persistence.path());
    let shared = &*persistence.shared;
    let (mut loader, started_us) =
        (Loader::new(keyspace, settings.clone(), false), shared.clock.monotonic_us());
    let outcome = read(&mut loader, &shared.clock, &file);
    let Loader { settings: with_rules, found, .. } = loader;
    let Findings { omissions, loaded, expired, journal, cluster_stamp, lessons, .. } = found;
    let mut state = persistence.state.lock();
    match outcome {
        Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => {}
        Err(error) if options.skip_bad_dump => {
            tracing::warn!(?file, %error, "cannot load the dump; starting empty");
            shared.store.databases().for_each(|db| keyspace.flush(db));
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
            let evicted = shared.store.counters.lifetime(Counter::EvictedKeys as usize);
            if evicted > 0 {
                tracing::warn!(?file, evicted, "the dump is larger than maxmemory");
            }
            state.dump_was_skipped = !omissions.is_empty() || evicted > 0;
            (state.loaded_keys, state.expired_keys, state.cluster_stamp) = (loaded, expired, cluster_stamp);
            tracing::info!(
                keys = loaded,
                expired,
                ms = (shared.clock.monotonic_us() - started_us) / 1000,
                "loaded"
            );
            shared.learn(&lessons, false);
            let journal = journal.filter(|_| !state.dump_was_skipped);
            return Ok(Some(Loaded { settings: with_rules, journal, has_keys: loaded > 0 }));
        }
    }
    Ok(None)
}

fn read(loader: &mut Loader<'_>, clock: &Clock, path: &Path) -> Result<(), Error> {
    let file = File::open(path)?;
    let bytes = file.metadata()?.len();
    tracing::info!(file = ?path, bytes, "loading");
    let (mut reader, mut logged_us) = (Reader::new(file)?, clock.monotonic_us());
    while let Some(item) = reader.next_item()? {
        loader.take(item)?;
        if let Some(now) = loader.keep_time(clock, reader.position())
            && now.monotonic_us - logged_us >= PROGRESS_INTERVAL_US
        {
            logged_us = now.monotonic_us;
            tracing::info!(
                percent = reader.position() * 100 / bytes.max(1),
                keys = loader.found.loaded,
                "loading"
            );
        }
    }
    Ok(())
}
