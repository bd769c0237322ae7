//! A full sync. It needs no room for a second copy of the keys: those that are here stay until the dump is whole in a
//! file, and a replica without any loads it as it comes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::time::{Duration, Instant};

use herdless_rdb::Error;
use herdless_store::{Authority, Token};
use memchr::memmem;

use super::applier::{Applier, check_generation};
use crate::config::Settings;
use crate::persistence;
use crate::persistence::Findings;
use crate::platform::peer_connection::PeerConnection;
use crate::replication::journal::ForeignPosition;
use crate::replication::link::Fault;
use crate::replication::primary::history::Source;
use crate::replication::role;
use crate::replication::role::LinkState;
use crate::shared::replication_flags::ReplicationFlags;

const MARK_BYTES: usize = 40;
const SPOOL_BYTES: usize = 256 * 1024;

/// How the end of a dump is known.
enum Extent {
    /// So many bytes are left.
    Length(u64),
    Mark(String),
}

/// The part of a link that is a dump.
struct Dump<'a> {
    link: &'a mut PeerConnection,
    extent: Extent,
}

impl<'a> Dump<'a> {
    fn begin(link: &'a mut PeerConnection) -> Result<Dump<'a>, Fault> {
        let line = link.line()?.trim_ascii().escape_ascii().to_string();
        let extent = match line.strip_prefix("$EOF:") {
            Some(mark) => (mark.len() == MARK_BYTES).then(|| Extent::Mark(mark.into())),
            None => line.strip_prefix('$').and_then(|length| length.parse().ok()).map(Extent::Length),
        };
        Ok(Dump {
            link,
            extent: extent.ok_or_else(|| Fault::Broken(format!("it sends '{line}' in place of a dump")))?,
        })
    }
}

impl Read for Dump<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let buffered = self.link.buffered();
            let count = match &mut self.extent {
                Extent::Length(0) => return Ok(0),
                Extent::Length(left) => {
                    let count = (*left).min(buffered.len().min(into.len()) as u64);
                    *left -= count;
                    count as usize
                }
                Extent::Mark(mark) => {
                    let window = &buffered[..buffered.len().min(into.len() + MARK_BYTES - 1)];
                    match memmem::find(window, mark.as_bytes()) {
                        Some(0) => {
                            self.link.consume(MARK_BYTES);
                            self.extent = Extent::Length(0);
                            continue;
                        }
                        Some(before) => before,
                        // The last bytes may be the start of the mark.
                        None => window.len().saturating_sub(MARK_BYTES - 1),
                    }
                }
            };
            if count > 0 {
                into[..count].copy_from_slice(&buffered[..count]);
                self.link.consume(count);
                return Ok(count);
            }
            self.link.fill()?;
        }
    }
}

/// A dump that has come whole. While it is read, the primary hears that this replica is alive.
struct Spooled<'a> {
    file: File,
    link: &'a mut PeerConnection,
    shown_alive: Instant,
}

impl Read for Spooled<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.shown_alive.elapsed() >= Duration::from_secs(1) {
            self.shown_alive = Instant::now();
            // The keys are worth having even if the primary has gone.
            let _ = self.link.send(&["REPLCONF", "ACK", "-1"]);
        }
        self.file.read(into)
    }
}

impl Applier {
    /// Replaces all keys with those of the dump that comes next. Only a herdless has a `last_token`.
    /// Gives the journal, if the dump brings one.
    pub fn load(
        &mut self,
        link: &mut PeerConnection,
        (id, offset): (String, u64),
        last_token: Option<Token>,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let (server, generation) = (self.server.clone(), self.generation);
        let replication = &server.replication;
        replication
            .role
            .update(&server, generation, |role| (role.link, role.skipped) = (LinkState::Syncing, 0));
        last_token.into_iter().for_each(|last_token| self.hear_of_tokens(last_token));
        let mut dump = Dump::begin(link)?;
        let spooled = self.spool(&mut dump)?;
        let dump: Box<dyn Read> = match spooled {
            Some(file) => Box::new(Spooled { file, link, shown_alive: Instant::now() }),
            None => Box::new(dump),
        };
        self.enter(true)?;
        server.flags.set(ReplicationFlags::LOADING, true);
        role::forget_keys(replication, &mut self.keyspace, self.worker.permit());
        self.leave();
        let started_us = server.clock.monotonic_us();
        let imported = self.import(dump, last_token.is_some() && !self.is_successor);
        self.enter(true)?;
        server.flags.set(ReplicationFlags::LOADING, false);
        let (imported, settings) = imported
            .inspect_err(|_| role::forget_keys(replication, &mut self.keyspace, self.worker.permit()))?;
        tracing::info!(
            keys = imported.loaded,
            ms = (server.clock.monotonic_us() - started_us) / 1000,
            "loaded the primary's keys"
        );
        let (db, scripts) = (imported.stream_state.db, &imported.stream_state.scripts);
        // One that does not compile here is missed if the stream names it.
        for script in scripts.iter().filter_map(|source| server.scripts.by_source(source).ok()) {
            server.scripts.cache.lock().add_loaded(script);
        }
        let mut role = replication.role.lock();
        role.is_known_to_fit = imported.is_known_to_fit;
        role.skipped += u64::from(!imported.omissions.is_empty());
        role.foreign = last_token.is_none().then(|| ForeignPosition { id: id.clone(), offset, db });
        drop(role);
        if last_token.is_some() {
            self.replace_rules(settings.store.rules.to_vec());
            server.learn(&imported.lessons, true);
            replication.history.lock().restart((id, offset), Source::Relayed);
        }
        self.leave();
        Ok(imported.journal)
    }

    /// Takes the whole dump into a file without a name, if there are keys to keep meanwhile.
    fn spool(&mut self, dump: &mut Dump<'_>) -> Result<Option<File>, Fault> {
        self.enter(true)?;
        let mut sizes = self.server.store.databases().map(|db| self.keyspace.size(db));
        let has_keys = sizes.any(|size| size.keys + size.hidden > 0);
        drop(sizes);
        self.leave();
        let create = || {
            tempfile::tempfile_in(&self.server.settings().persistence.dir).or_else(|_| tempfile::tempfile())
        };
        let Some(Ok(mut file)) = has_keys.then(create) else { return Ok(None) };
        // Whatever the primary has answered since the link was lost, these keys lack.
        self.server.replication.role.lock().trusted_from_us = u64::MAX;
        let copied =
            io::copy(&mut BufReader::with_capacity(SPOOL_BYTES, dump), &mut file).and_then(|_| file.rewind());
        if copied.as_ref().is_err_and(|error| error.raw_os_error().is_some()) {
            // The disk has no room for it, so the next attempt is to do without.
            self.enter(true)?;
            role::forget_keys(&self.server.replication, &mut self.keyspace, self.worker.permit());
            self.leave();
        }
        Ok(copied.map(|()| Some(file))?)
    }

    fn import(&mut self, dump: impl Read, replaces_rules: bool) -> Result<(Findings, Settings), Fault> {
        let (server, generation) = (&self.server, self.generation);
        let mut settings = Settings::clone(&server.settings());
        let skips = settings.persistence.skip_unloadable;
        if replaces_rules {
            settings.store.rules.clear();
        }
        let enter = || {
            let share = server.keyspace_lock.outwait_shared();
            let share = share
                .ok_or(Fault::Cancelled)
                .and_then(|share| check_generation(server, generation).map(|()| share));
            share.map_err(io::Error::other)
        };
        self.keyspace.set_authority(Authority::Journal);
        let (found, settings) = persistence::import(&server.clock, &mut self.keyspace, settings, dump, enter)
            .map_err(|error| match error {
                Error::Io(error) => Fault::from(error),
                Error::Version(_) | Error::UnknownType(_) | Error::TooLarge => {
                    Fault::Unreadable(error.to_string())
                }
                _ => Fault::Broken(format!("cannot load its dump: {error}")),
            })?;
        if !found.omissions.is_empty() {
            let omissions = found.omissions.to_string();
            if !skips {
                return Err(Fault::Unholdable(omissions));
            }
            tracing::warn!(skipped = omissions, "the primary's dump is not wholly loaded");
        }
        Ok((found, settings))
    }
}
