//! One reader's way through its dump and the journal.

use std::collections::VecDeque;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use herdless_protocol::Output;
use parking_lot::MutexGuard;

use super::history::{History, Piece, Purpose, Reader, Stage};
use crate::config::replication::Address;
use crate::replication::Replication;
use crate::replication::journal::FORMAT;
use crate::shared::client::Client;

/// How much may wait in a connection's output. The rest stays in the backlog, which all readers share.
const MAX_UNSENT_BYTES: usize = 128 * 1024;

/// What is left after a pull.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    More,
    /// Mail will say when there is more.
    Idle,
    Ended,
}

/// Dropping it takes the reader off the list.
pub struct Subscription {
    replication: Arc<Replication>,
    number: u64,
}

impl Subscription {
    /// A reader that has had `position` goes on from there if it can. Any other waits for a snapshot.
    pub fn new(
        replication: &Arc<Replication>,
        purpose: Purpose,
        (client, address): (Option<Arc<Client>>, Address),
        position: Option<(&[u8], u64)>,
    ) -> Subscription {
        let mut history = replication.history.lock();
        let resumed =
            position.filter(|(id, offset)| history.can_continue(id, *offset)).map(|(_, offset)| offset);
        tracing::info!(replica = %address, ?purpose, partial = resumed.is_some(), "a sync is asked for");
        history.counts.partial_syncs += u64::from(resumed.is_some());
        history.counts.full_syncs += u64::from(resumed.is_none());
        history.counts.refused_partial_syncs += u64::from(resumed.is_none() && position.is_some());
        history.last_reader += 1;
        let greeting = resumed.map(|_| Piece::Bytes(format!("+CONTINUE {} {FORMAT}\r\n", history.id).into()));
        let reader = Reader {
            number: history.last_reader,
            purpose,
            stage: if resumed.is_some() { Stage::Streaming } else { Stage::Queued },
            client,
            address,
            name: None,
            pending: VecDeque::from_iter(greeting),
            sent: resumed.unwrap_or(0),
            acked: None,
            milestones: VecDeque::new(),
            is_in_sync: false,
            goal: None,
            heard_us: replication.shared.clock.monotonic_us(),
            is_asleep: false,
            over_soft_limit_since_us: None,
        };
        history.readers.push(reader);
        history.bell.notify_all();
        Subscription { replication: replication.clone(), number: history.last_reader }
    }

    /// What an earlier connection of that name has acknowledged no longer counts.
    pub fn take_name(&self, name: String) {
        for reader in &mut self.replication.history.lock().readers {
            reader.name.take_if(|other| *other == name);
            if reader.number == self.number {
                reader.name = Some(name.clone());
            }
        }
    }

    pub fn has_had_its_dump(&self) -> bool {
        self.replication
            .history
            .lock()
            .readers
            .iter()
            .any(|reader| reader.number == self.number && reader.has_had(0))
    }

    /// Adds the next bytes to `out`, unless that holds enough already.
    pub fn pull(&mut self, out: &mut Output) -> Flow {
        let mut history = self.replication.history.lock();
        while out.len() < MAX_UNSENT_BYTES {
            let History { readers, backlog, counts, bell, .. } = &mut *history;
            let Some(reader) = readers.iter_mut().find(|reader| reader.number == self.number) else {
                return Flow::Ended;
            };
            if let Some(piece) = reader.pending.pop_front() {
                if reader.acked.is_none() {
                    reader.heard_us = self.replication.shared.clock.monotonic_us();
                }
                bell.notify_all();
                // Writes must not wait for the disk.
                let Ok(bytes) = MutexGuard::unlocked(&mut history, || read(piece)) else {
                    return Flow::Ended;
                };
                out.raw(&bytes);
                history.counts.bytes_sent += bytes.len() as u64;
                continue;
            }
            let bytes = match (reader.stage, reader.purpose) {
                (Stage::Queued | Stage::Syncing, _) | (_, Purpose::Foreign(_)) => &[],
                (Stage::Streaming, Purpose::Dump) => return Flow::Ended,
                (Stage::Streaming, _) => match backlog.read(reader.sent) {
                    Some(bytes) => bytes,
                    None => {
                        tracing::warn!(replica = %reader.address, "dropping a replica that has fallen behind the backlog");
                        return Flow::Ended;
                    }
                },
            };
            if bytes.is_empty() {
                reader.is_asleep = true;
                return Flow::Idle;
            }
            out.raw(bytes);
            counts.bytes_sent += bytes.len() as u64;
            reader.sent += bytes.len() as u64;
        }
        Flow::More
    }
}

fn read(piece: Piece) -> io::Result<Bytes> {
    match piece {
        Piece::Bytes(bytes) => Ok(bytes),
        Piece::Spilled(file, offset, length) => {
            let mut bytes = vec![0; length];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes.into())
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut history = self.replication.history.lock();
        history.readers.retain(|reader| reader.number != self.number);
        history.judge_replicas(self.replication.shared.clock.monotonic_us());
        history.release_waiters(&self.replication.shared.outbox());
        history.bell.notify_all();
    }
}
