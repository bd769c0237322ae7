//! The journal so far, and who reads it. One lock guards it all; a write takes it once.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use herdless_rdb::Dialect;
use herdless_store::ClientId;
use parking_lot::Condvar;

use super::acks::Quorum;
use super::roster::Roster;
use crate::config::replication::{Address, Options};
use crate::config::{OutputLimit, Settings};
use crate::platform::text::random_id;
use crate::replication::journal::{Backlog, encode};
use crate::shared::Shared;
use crate::shared::client::{Client, Mail};
use crate::shared::outbox::Outbox;
use crate::shared::replication_flags::ReplicationFlags;

pub const TOO_FAR_BEHIND: &str =
    "it is further behind the writes than the hard limit of client-output-buffer-limit replica";

/// Where the journal's bytes come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// There is no journal, and writes pay nothing for one.
    Nothing,
    /// This server's store.
    Own,
    /// A herdless primary's, byte for byte, so that offsets mean the same on both.
    Relayed,
    /// Another process is to go on with it.
    Frozen,
}

/// What a reader is after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Replica,
    /// Redis or Valkey as a replica. It gets the journal translated into commands.
    Foreign(Dialect),
    /// `redis-cli --rdb`.
    Dump,
    /// `--take-over`.
    Successor,
}

impl Purpose {
    #[inline]
    pub fn is_foreign(self) -> bool {
        matches!(self, Purpose::Foreign(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It waits for a snapshot.
    Queued,
    Syncing,
    /// Once it has had what is pending, it reads the journal.
    Streaming,
}

#[derive(Clone)]
pub enum Piece {
    Bytes(Bytes),
    /// A part of a snapshot that could not wait for its readers: its file, offset and length.
    Spilled(Arc<File>, u64, usize),
}

pub struct Reader {
    pub number: u64,
    pub purpose: Purpose,
    pub stage: Stage,
    /// Its connection, unless a thread feeds it.
    pub client: Option<Arc<Client>>,
    /// Where it listens.
    pub address: Address,
    /// Its id in the [`Roster`].
    pub name: Option<String>,
    /// What goes ahead of the journal, or in its place.
    pub pending: VecDeque<Piece>,
    pub sent: u64,
    pub acked: Option<u64>,
    /// Redis acknowledges bytes of commands. These are counts of them, each with the offset that it stands for.
    pub milestones: VecDeque<(u64, u64)>,
    /// Whether `write-acks auto` waits for it.
    pub is_in_sync: bool,
    /// Until it is, the end of the journal as of an earlier acknowledgement, and the time of that.
    pub goal: Option<(u64, u64)>,
    /// When it last took a part of its dump, or acknowledged.
    pub heard_us: u64,
    /// It has had all there is, and needs mail when there is more.
    pub is_asleep: bool,
    pub over_soft_limit_since_us: Option<u64>,
}

impl Reader {
    pub fn has_had(&self, offset: u64) -> bool {
        self.stage == Stage::Streaming && self.pending.is_empty() && offset <= self.sent
    }

    #[inline]
    pub fn wake(&mut self, outbox: &Outbox) {
        if std::mem::take(&mut self.is_asleep)
            && let Some(client) = &self.client
        {
            outbox.post(client, Mail::Wake);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub full_syncs: u64,
    pub partial_syncs: u64,
    pub refused_partial_syncs: u64,
    pub bytes_sent: u64,
}

pub struct History {
    pub id: String,
    /// The id that it had before, and up to which offset.
    pub earlier: Option<(String, u64)>,
    /// Rises whenever offsets from before may stand for other writes.
    pub era: u64,
    pub source: Source,
    pub backlog: Backlog,
    /// The end of the last frame that changed something, and of the last that asked for acknowledgements.
    pub changed_through: u64,
    pub asked_through: u64,
    pub readers: Vec<Reader>,
    pub last_reader: u64,
    /// The connections that get mail once their quorum is met.
    pub waiters: HashMap<ClientId, (Arc<Client>, Quorum)>,
    /// How many replicas were in sync with the process before this one, and have yet to come back.
    pub expected: usize,
    /// Until then no write is answered as made, because Sentinel has promoted a replica in this server's place.
    pub replaced_until_us: u64,
    /// Set in an elastic cluster.
    pub roster: Option<Roster>,
    /// How far writes have been confirmed by the rosters so far.
    pub confirmed_through: Option<u64>,
    /// Rung when the syncer may be able to go on.
    pub bell: Arc<Condvar>,
    pub pulsed_us: u64,
    /// Of the lessons that were last written.
    pub lessons_version: u64,
    /// When there last was a reader.
    pub read_us: u64,
    pub counts: Counts,
    pub successor_dropped_for: Option<&'static str>,
    pub options: Options,
    pub limit: OutputLimit,
    /// The record of the present rules.
    rules: Vec<u8>,
    pub(super) shared: Arc<Shared>,
}

impl History {
    pub fn new(shared: Arc<Shared>) -> History {
        let settings = shared.settings();
        let mut history = History {
            id: random_id(),
            earlier: None,
            era: 0,
            source: Source::Nothing,
            backlog: Backlog::default(),
            changed_through: 0,
            asked_through: 0,
            readers: Vec::new(),
            last_reader: 0,
            waiters: HashMap::new(),
            expected: 0,
            replaced_until_us: 0,
            roster: None,
            confirmed_through: None,
            bell: Arc::default(),
            pulsed_us: 0,
            lessons_version: shared.advice.with(|watcher| watcher.lessons_version()),
            read_us: 0,
            counts: Counts::default(),
            successor_dropped_for: None,
            options: Options::default(),
            limit: OutputLimit::default(),
            rules: Vec::new(),
            shared,
        };
        history.take_settings(&settings);
        history
    }

    pub fn take_settings(&mut self, settings: &Settings) {
        (self.options, self.limit) = (settings.replication.clone(), settings.output_limits.of_replicas());
        self.judge_replicas(self.pulsed_us);
        let mut rules = Vec::new();
        encode::rules(&mut rules, &settings.store.rules);
        if rules != self.rules {
            // The next tick wakes the readers.
            self.write_frame(&rules);
            self.changed_through = self.backlog.end();
            self.rules = rules;
        }
    }

    /// Has the next change of settings send the rules, whether or not they have changed.
    pub fn forget_rules(&mut self) {
        self.rules.clear();
    }

    /// Adds a frame with this body, if this server is the one that writes the journal.
    #[inline]
    pub fn write_frame(&mut self, body: &[u8]) {
        if self.source == Source::Own {
            self.append(&encode::frame_head(body));
            self.append(body);
        }
    }

    /// Adds a frame of the primary's.
    #[inline]
    pub fn relay(&mut self, frame: &[u8], outbox: &Outbox) {
        if self.source == Source::Relayed {
            self.append(frame);
            self.wake_readers(outbox);
        }
    }

    #[inline]
    fn append(&mut self, bytes: &[u8]) {
        if self.backlog.append(bytes) {
            self.trim();
        }
    }

    /// Keeps `repl-backlog-size` bytes, and what readers that are within their hard limit have yet to be sent.
    pub fn trim(&mut self) {
        let (end, limit) = (self.backlog.end(), self.hard_limit());
        let reading = self
            .readers
            .iter()
            .filter(|reader| reader.stage != Stage::Queued && reader.purpose != Purpose::Dump);
        let needed = reading.map(|reader| reader.sent).filter(|sent| end - sent <= limit);
        self.backlog.drop_before(needed.fold(end.saturating_sub(self.options.backlog_bytes), u64::min));
    }

    /// How far a reader may fall behind.
    pub fn hard_limit(&self) -> u64 {
        if self.limit.hard == 0 { u64::MAX } else { self.limit.hard.max(self.options.backlog_bytes) }
    }

    #[inline]
    pub fn wake_readers(&mut self, outbox: &Outbox) {
        self.readers
            .iter_mut()
            .filter(|reader| reader.stage == Stage::Streaming && !reader.purpose.is_foreign())
            .for_each(|reader| reader.wake(outbox));
    }

    pub fn replicas(&self) -> impl Iterator<Item = &Reader> {
        self.readers.iter().filter(|reader| reader.purpose == Purpose::Replica || reader.purpose.is_foreign())
    }

    /// The replicas that could go on with this journal as its primary.
    pub fn herdless_replicas(&self) -> impl Iterator<Item = &Reader> {
        self.replicas().filter(|replica| !replica.purpose.is_foreign())
    }

    /// How many replicas have acknowledged `offset`.
    pub fn count_at(&self, offset: u64) -> usize {
        self.replicas().filter(|replica| replica.acked >= Some(offset)).count()
    }

    /// Those that have acknowledged within `min-replicas-max-lag`.
    pub fn good_replicas(&self, now_us: u64) -> usize {
        let lag_seconds = |replica: &Reader| now_us.saturating_sub(replica.heard_us) / 1_000_000;
        self.replicas()
            .filter(|replica| replica.acked.is_some() && lag_seconds(replica) <= self.options.max_lag_seconds)
            .count()
    }

    /// Has writes refused or let in again, by `min-replicas-to-write` or for being replaced.
    pub fn judge_replicas(&self, now_us: u64) {
        let is_short =
            self.options.max_lag_seconds > 0 && self.good_replicas(now_us) < self.options.min_replicas;
        self.shared.flags.set(ReplicationFlags::TOO_FEW_REPLICAS, is_short || self.is_replaced());
        self.publish_awaiting();
    }

    /// Tells the workers whether a write's reply may have to wait.
    pub fn publish_awaiting(&self) {
        let awaits = match (self.options.write_acks, &self.roster) {
            (Some(count), _) => count > 0,
            (None, Some(roster)) => !roster.awaited.is_empty(),
            (None, None) => self.count_in_sync() > 0,
        };
        self.shared.flags.set(ReplicationFlags::AWAITS_REPLICAS, awaits || self.is_replaced());
    }

    pub fn count_in_sync(&self) -> usize {
        self.replicas().filter(|replica| replica.is_in_sync).count() + self.expected
    }

    /// Closes the connections of the readers for which `reason` gives one.
    pub fn drop_readers(&mut self, mut reason: impl FnMut(&mut Reader) -> Option<&'static str>) {
        let outbox = self.shared.outbox();
        self.readers.retain_mut(|reader| {
            let Some(reason) = reason(reader) else { return true };
            tracing::warn!(replica = %reader.address, reason, "dropping a replica");
            reader.client.iter().for_each(|client| outbox.post(client, Mail::Kill));
            self.bell.notify_all();
            if reader.purpose == Purpose::Successor {
                self.successor_dropped_for = Some(reason);
            }
            false
        });
        self.release_waiters(&outbox);
    }

    /// Goes on from the same offset under another id. Readers come back to learn it.
    pub fn rename(&mut self, id: String) {
        self.earlier = Some((std::mem::replace(&mut self.id, id), self.backlog.end()));
        self.drop_readers(|_| Some("the history goes on under another id"));
    }

    /// Ends this server's own part of the history, which a new primary may go on with.
    pub fn stop_writing(&mut self) {
        if self.source == Source::Own {
            self.shared.store.keep_journal(false);
            self.source = Source::Relayed;
        }
    }

    /// Forgets the history, and begins another.
    pub fn restart(&mut self, (id, offset): (String, u64), source: Source) {
        self.drop_readers(|_| Some("the history has ended"));
        (self.id, self.earlier, self.source, self.backlog) = (id, None, source, Backlog::starting_at(offset));
        (self.changed_through, self.asked_through, self.confirmed_through) = (offset, offset, None);
        (self.era, self.expected) = (self.era + 1, 0);
    }

    /// Whether a replica that has had `offset` bytes of the history `id` can go on from there.
    pub fn can_continue(&self, id: &[u8], offset: u64) -> bool {
        let was_ours = |(earlier, through): &(String, u64)| earlier.as_bytes() == id && offset <= *through;
        self.source != Source::Nothing
            && (self.id.as_bytes() == id || self.earlier.as_ref().is_some_and(was_ours))
            && self.backlog.read(offset).is_some()
    }
}
