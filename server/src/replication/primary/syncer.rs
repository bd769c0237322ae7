//! The thread that sends snapshots. Those who wait for the same kind share one, at the pace of the slowest.
//! There is one snapshot at a time, so once a save or another reader is waiting, the rest of it goes through a file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use herdless_store::Keyspace;
use parking_lot::MutexGuard;

use super::history::{History, Piece, Purpose, Source, Stage};
use crate::persistence::Contents;
use crate::platform::text::random_id;
use crate::replication::journal::FORMAT;
use crate::replication::{Replication, saved_journal};
use crate::shared::keyspace_lock::Permit;
use crate::shared::outbox::Outbox;

const PIECE_BYTES: usize = 128 * 1024;
/// With this many pieces unsent to a reader, the snapshot waits.
pub const MAX_PENDING_PIECES: usize = 8;
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub fn run(replication: &Arc<Replication>) {
    let (mut keyspace, outbox) = replication.keyspace(None);
    let (bell, ringer) = (replication.history.lock().bell.clone(), replication.clone());
    replication.shared.stopped.when_set(move || _ = ringer.history.lock().bell.notify_all());
    let first_queued = |history: &History| {
        history.readers.iter().find(|reader| reader.stage == Stage::Queued).map(|reader| reader.purpose)
    };
    while !replication.shared.stopped.is_set() {
        let mut history = replication.history.lock();
        bell.wait_while(&mut history, |history| {
            first_queued(history).is_none() && !replication.shared.keyspace_lock.is_closed()
        });
        let purpose = first_queued(&history);
        drop(history);
        if purpose.and_then(|purpose| sync(replication, &mut keyspace, &outbox, purpose)).is_none() {
            replication.shared.stopped.wait_for(CHECK_INTERVAL);
        }
    }
}

/// `None` if a save or a script is in the way.
fn sync(
    replication: &Replication,
    keyspace: &mut Keyspace<'_>,
    outbox: &Outbox,
    purpose: Purpose,
) -> Option<()> {
    let persistence = &replication.persistence;
    let permit = (!persistence.is_saving()).then(|| replication.shared.keyspace_lock.enter_alone())??;
    let contents = Contents {
        has_overdue: purpose != Purpose::Dump,
        has_all_rules: purpose == Purpose::Replica,
        dialect: if let Purpose::Foreign(dialect) = purpose { dialect } else { Default::default() },
    };
    let (export, mark) = (persistence.begin_export(keyspace, contents, &permit)?, random_id());
    let mut history = replication.history.lock();
    // Replicas that lag are to find the backlog in the process that takes over.
    let journal = (purpose == Purpose::Successor).then(|| saved_journal::encode(&history, None)).flatten();
    begin(replication, &mut history, purpose, &mark, &permit);
    drop(history);
    drop(permit);
    let (started_us, mut sink) =
        (replication.shared.clock.monotonic_us(), Fanout { replication, outbox, spill: None });
    let written = persistence.finish_export(
        export,
        journal,
        keyspace,
        BufWriter::with_capacity(PIECE_BYTES, &mut sink),
    );
    let written = written.and_then(|keys| sink.write_all(mark.as_bytes()).map(|()| keys));
    let mut history = replication.history.lock();
    match written {
        Ok(keys) => {
            tracing::info!(
                keys,
                ms = (replication.shared.clock.monotonic_us() - started_us) / 1000,
                "sent a snapshot"
            );
            let synced = history.readers.iter_mut().filter(|reader| reader.stage == Stage::Syncing);
            synced.for_each(|reader| reader.stage = Stage::Streaming);
            history.wake_readers(outbox);
        }
        Err(error) => {
            tracing::warn!(%error, "cannot send a snapshot");
            history.drop_readers(|reader| (reader.stage == Stage::Syncing).then_some("its snapshot failed"));
        }
    }
    drop(history);
    outbox.flush();
    Some(())
}

/// Ties the cut to its place in the journal.
fn begin(replication: &Replication, history: &mut History, purpose: Purpose, mark: &str, _: &Permit) {
    let now = replication.shared.clock.now();
    if purpose != Purpose::Dump && history.source == Source::Nothing {
        (history.source, history.read_us) = (Source::Own, now.monotonic_us);
        replication.shared.store.keep_journal(true);
        replication.shared.store.count_tokens_from(now.unix_us.max(0) as u64);
    }
    let (offset, mut greeting) = (history.backlog.end(), format!("$EOF:{mark}\r\n"));
    if purpose.is_foreign() {
        // Its offsets are not the journal's, so it must never offer to go on with that.
        greeting.insert_str(0, &format!("+FULLRESYNC {} 0\r\n", random_id()));
    } else if purpose != Purpose::Dump {
        let last_token = replication.shared.store.last_token();
        greeting.insert_str(0, &format!("+FULLRESYNC {} {offset} {FORMAT} {last_token}\r\n", history.id));
    }
    for reader in
        history.readers.iter_mut().filter(|reader| (reader.stage, reader.purpose) == (Stage::Queued, purpose))
    {
        (reader.stage, reader.sent, reader.heard_us) = (Stage::Syncing, offset, now.monotonic_us);
        reader.milestones.extend(purpose.is_foreign().then_some((0, offset)));
        reader.pending.push_back(Piece::Bytes(greeting.clone().into()));
    }
}

/// Writes to all readers that are syncing, and fails once there is none.
struct Fanout<'a> {
    replication: &'a Replication,
    outbox: &'a Outbox,
    /// A file without a name, and its length.
    spill: Option<(Arc<File>, u64)>,
}

impl Fanout<'_> {
    /// Waits until the readers have room for another piece, or begins to spill.
    fn await_room(&mut self) -> io::Result<()> {
        let Replication { shared, persistence, history, .. } = self.replication;
        let mut history = history.lock();
        let bell = history.bell.clone();
        loop {
            let syncing = history.readers.iter().filter(|reader| reader.stage == Stage::Syncing);
            match syncing.map(|reader| reader.pending.len()).max() {
                _ if persistence.is_cancelled() => return Err(io::Error::other("the server is stopping")),
                None => return Err(io::Error::other("its readers have gone")),
                Some(pieces) if pieces < MAX_PENDING_PIECES || self.spill.is_some() => return Ok(()),
                Some(_) => drop(bell.wait_for(&mut history, CHECK_INTERVAL)),
            }
            if persistence.is_save_due() || history.readers.iter().any(|reader| reader.stage == Stage::Queued)
            {
                // A directory that takes no file takes no dump either.
                let file = MutexGuard::unlocked(&mut history, || {
                    tempfile::tempfile_in(&shared.settings().persistence.dir)
                });
                self.spill = file.ok().map(|file| (Arc::new(file), 0));
            }
        }
    }
}

impl Write for Fanout<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.await_room()?;
        let bytes = &bytes[..bytes.len().min(PIECE_BYTES)];
        let piece = match &mut self.spill {
            None => Piece::Bytes(Bytes::copy_from_slice(bytes)),
            Some((file, length)) => {
                file.write_all(bytes)?;
                Piece::Spilled(
                    file.clone(),
                    std::mem::replace(length, *length + bytes.len() as u64),
                    bytes.len(),
                )
            }
        };
        let mut history = self.replication.history.lock();
        for reader in history.readers.iter_mut().filter(|reader| reader.stage == Stage::Syncing) {
            reader.pending.push_back(piece.clone());
            reader.wake(self.outbox);
        }
        drop(history);
        self.outbox.flush();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
