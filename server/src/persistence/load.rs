//! The warm start.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use herdless_rdb::{Error, Reader};
use herdless_store::Counter;

use super::Options;
use super::loader::Loader;
use super::saver::{Persistence, changes_so_far};
use crate::config::Settings;
use crate::exec::Server;
use crate::platform::StartError;
use crate::platform::threads::Threads;

const PROGRESS_INTERVAL_US: u64 = 1_000_000;

/// Loads the dump, and starts the saver. Called after the sockets are bound, before the workers start.
pub fn warm_start(server: &Arc<Server>, threads: &mut Threads) -> Result<(), StartError> {
    let settings = server.settings();
    let dir = &Options::of(&settings).dir;
    if !dir.is_dir() {
        return Err(format!("dir {dir:?} is not a directory").into());
    }
    if !settings.take_over {
        load(server, &settings)?;
    }
    let mut state = server.part::<Persistence>().state.lock();
    (state.saved_at, state.saved_changes) = (server.clock.now(), changes_so_far(server));
    state.configured_rules.clone_from(&settings.store.rules);
    let server = server.clone();
    Ok(threads.spawn("saver", move || server.part::<Persistence>().run_saver(&server))?)
}

fn load(server: &Arc<Server>, settings: &Settings) -> Result<(), String> {
    let (options, file) = (Options::of(settings), Options::of(settings).path());
    let (mut keyspace, _) = server.keyspace(None);
    let (mut loader, started_us) =
        (Loader::new(&mut keyspace, settings.clone(), false), server.clock.monotonic_us());
    let outcome = read(&mut loader, server, &file);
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

fn read(loader: &mut Loader<'_>, server: &Server, path: &Path) -> Result<(), Error> {
    let file = File::open(path)?;
    let bytes = file.metadata()?.len();
    tracing::info!(file = ?path, bytes, "loading");
    let (mut reader, mut logged_us) = (Reader::new(file)?, server.clock.monotonic_us());
    while let Some(item) = reader.next_item()? {
        loader.take(item)?;
        if let Some(now) = loader.keep_time(server, reader.position())
            && now.monotonic_us - logged_us >= PROGRESS_INTERVAL_US
        {
            logged_us = now.monotonic_us;
            tracing::info!(percent = reader.position() * 100 / bytes.max(1), keys = loader.loaded, "loading");
        }
    }
    Ok(())
}
