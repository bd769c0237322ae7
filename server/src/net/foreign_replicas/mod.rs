//! The thread that feeds Redis and Valkey as replicas, once the syncer has sent their dumps.
//!
//! ```text
//! the journal -> translation: commands, and what has none -> here: those keys as they are now -> the connection
//! ```

mod translation;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use herdless_store::Keyspace;

use self::translation::{KeyIn, Translation};
use crate::exec::Server;
use crate::replication::primary::history::{History, Piece, Purpose, Reader};
use crate::replication::primary::syncer::MAX_PENDING_PIECES;
use crate::shared::outbox::Outbox;

/// Writes wake nobody for this thread, so it looks this often while it has a replica.
const PAUSE: Duration = Duration::from_millis(2);
/// About how much of the journal is read, and how much is sent, in one step.
const STEP_BYTES: usize = 128 * 1024;
/// A round is followed by a rest so many times as long, lest a large key that keeps changing keep its shard locked.
const REST_FACTOR: u32 = 4;
const MAX_REST: Duration = Duration::from_secs(2);
const MAX_MILESTONES: usize = 4096;

/// Redis would miss the end of its dump if commands came right after it, so these wait for its first word.
fn is_ready(reader: &Reader) -> bool {
    reader.purpose.is_foreign() && reader.acked.is_some()
}

pub fn run(server: &Server) {
    let (mut keyspace, outbox) = server.replication.keyspace(None);
    // Its reads only hide what is overdue.
    keyspace.set_paused(true);
    let (bell, mut feeds) = (server.replication.history.lock().bell.clone(), HashMap::new());
    while !server.keyspace_lock.is_closed() {
        let mut history = server.replication.history.lock();
        feeds.retain(|number, _| history.readers.iter().any(|reader| reader.number == *number));
        bell.wait_while(&mut history, |history| {
            !history.readers.iter().any(is_ready) && !server.keyspace_lock.is_closed()
        });
        let mut with_room = Vec::new();
        for reader in history.readers.iter().filter(|reader| is_ready(reader)) {
            if let (Purpose::Foreign(dialect), ..MAX_PENDING_PIECES) = (reader.purpose, reader.pending.len())
            {
                let translation = || Translation::new(&server.commands, dialect, reader.sent);
                feeds.entry(reader.number).or_insert_with(|| Feed::new(reader.number, translation()));
                with_room.push(reader.number);
            }
        }
        drop(history);
        let mut is_busy = false;
        for feed in feeds.values_mut().filter(|feed| with_room.contains(&feed.number)) {
            match feed.step(server, &mut keyspace) {
                Some(has_more) => is_busy |= feed.send(server, &outbox).is_some() && has_more,
                None => server.replication.history.lock().drop_readers(|reader| {
                    (reader.number == feed.number)
                        .then_some("the journal cannot be translated for it any more")
                }),
            }
            outbox.flush();
        }
        if !is_busy {
            server.stopped.wait_for(PAUSE);
        }
    }
}

/// One pass over what the translation has left owing.
struct Round {
    keys: Vec<KeyIn>,
    /// Where the search for values with an invalidated tag goes on, if there is one.
    next_shard: Option<usize>,
    started: Instant,
}

struct Feed {
    /// Its reader's.
    number: u64,
    translation: Translation,
    /// The start of a frame.
    input: Vec<u8>,
    round: Option<Round>,
    rests_until: Instant,
    bytes_sent: u64,
    /// The offset of the last milestone.
    reached: u64,
}

impl Feed {
    fn new(number: u64, translation: Translation) -> Feed {
        let (reached, rests_until) = (translation.complete_through(), Instant::now());
        Feed { number, translation, input: Vec::new(), round: None, rests_until, bytes_sent: 0, reached }
    }

    /// Says whether there is more to do at once. `None` if the link must end.
    fn step(&mut self, server: &Server, keyspace: &mut Keyspace<'_>) -> Option<bool> {
        if !self.translate(server, STEP_BYTES)? {
            return Some(true);
        }
        if self.round.is_none() && Instant::now() >= self.rests_until {
            self.round = self.translation.begin_round().map(|(keys, has_tags)| Round {
                keys,
                next_shard: has_tags.then_some(0),
                started: Instant::now(),
            });
        }
        while self.round.is_some() && self.translation.out.len() < STEP_BYTES {
            let _share = server.keyspace_lock.outwait_shared()?;
            keyspace.set_time(server.clock.now());
            let outcome = self.advance_round(server, keyspace);
            keyspace.finish();
            outcome?;
        }
        Some(self.round.is_some())
    }

    /// A shard's changes are in the journal before it is unlocked. So once it is held, and the journal is translated to
    /// its end, what it holds is what later records build on.
    fn advance_round(&mut self, server: &Server, keyspace: &mut Keyspace<'_>) -> Option<()> {
        let round = self.round.as_mut()?;
        if let Some((db, key)) = round.keys.pop() {
            let locked = keyspace.key_in(db, &key);
            self.translate(server, usize::MAX)?;
            self.translation.resend(db, &key, locked.get());
        } else if let Some((shard, db, keys)) =
            round.next_shard.and_then(|from| keyspace.next_invalidated(from))
        {
            round.next_shard = Some(shard + 1);
            self.translate(server, usize::MAX)?;
            keys.iter().for_each(|key| self.translation.delete(db, key));
        } else {
            self.rests_until = Instant::now() + (round.started.elapsed() * REST_FACTOR).min(MAX_REST);
            self.round = None;
            // The sweep may have got to some shards first.
            self.translate(server, usize::MAX)?;
            self.translation.end_round();
        }
        Some(())
    }

    /// Reads about `most` bytes of the journal, and says whether that came to its end.
    fn translate(&mut self, server: &Server, most: usize) -> Option<bool> {
        let mut history = server.replication.history.lock();
        let History { readers, backlog, .. } = &mut *history;
        let (reader, before) =
            (readers.iter_mut().find(|reader| reader.number == self.number)?, self.input.len());
        while reader.sent < backlog.end() && self.input.len() - before < most {
            let bytes = backlog.read(reader.sent)?;
            self.input.extend_from_slice(bytes);
            reader.sent += bytes.len() as u64;
        }
        let is_at_end = reader.sent == backlog.end();
        drop(history);
        let used = self.translation.take_frames(&self.input).ok()?;
        self.input.drain(..used);
        if self.input.is_empty() {
            self.input.shrink_to(2 * STEP_BYTES);
        }
        Some(is_at_end)
    }

    fn send(&mut self, server: &Server, outbox: &Outbox) -> Option<()> {
        let through = self.translation.complete_through();
        let milestone = (self.bytes_sent + self.translation.out.len() as u64, through);
        let has_advanced = std::mem::replace(&mut self.reached, through) < through;
        if has_advanced {
            self.translation.ask_if_asked();
        }
        let commands = std::mem::take(&mut self.translation.out);
        self.bytes_sent += commands.len() as u64;
        let mut history = server.replication.history.lock();
        let reader = history.readers.iter_mut().find(|reader| reader.number == self.number)?;
        if has_advanced {
            reader.milestones.truncate(MAX_MILESTONES);
            reader.milestones.push_back(milestone);
        }
        if !commands.is_empty() {
            reader.pending.push_back(Piece::Bytes(commands.into()));
            reader.wake(outbox);
        }
        Some(())
    }
}
