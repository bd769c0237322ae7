//! Making the changes of a herdless journal.

use std::sync::Arc;

use herdless_store::{Authority, Event, Invalidation, Now, Rule, TagList, check_tag, journal};
use smallvec::SmallVec;

use super::applier::{Applier, Progress};
use crate::commands::keys::keys_across_databases;
use crate::config::Settings;
use crate::config::rule_words::parse_rule;
use crate::exec::{Args, Effect, Flags, Spec};
use crate::replication::journal::{Malformed, Record, entry_of, first_frame, read_frame};
use crate::replication::link::Fault;

/// As many as a worker's batch has requests, for the same reason.
const BATCH_FRAMES: usize = 64;

/// What a frame must hold to be seen in one piece.
enum Scope<'a> {
    /// No more than one key.
    Single,
    Keys(usize, SmallVec<[&'a [u8]; 8]>),
    Everything,
}

impl Applier {
    /// Makes the changes of the whole frames that `input` starts with.
    pub fn apply_journal(&mut self, input: &[u8]) -> Result<Progress, Fault> {
        let (mut progress, mut records) = (Progress::default(), Vec::new());
        self.keyspace.set_authority(Authority::Journal);
        loop {
            let (mut frames, mut rest) = (SmallVec::<[_; BATCH_FRAMES]>::new(), &input[progress.used..]);
            records.clear();
            while let Some(frame) = first_frame(rest).filter(|_| frames.len() < BATCH_FRAMES) {
                let first = records.len();
                read_frame(frame, &mut records)?;
                frames.push((frame, first..records.len()));
                rest = &rest[frame.len()..];
            }
            if frames.is_empty() {
                return Ok(progress);
            }
            self.prefetch(&records);
            for (frame, range) in frames {
                progress.used += frame.len();
                if let ([Record::Farewell(farewell)], true) = (&records[range.clone()], self.is_successor) {
                    self.leave();
                    return Ok(Progress { farewell: Some(farewell.clone()), ..progress });
                }
                progress.is_asked |= self.apply_frame(&records[range])?;
                // Under the permit, so that a snapshot here finds the keys and the offset in step.
                self.server.replication.history.lock().relay(frame, &self.worker.outbox);
            }
            self.leave();
        }
    }

    fn prefetch(&mut self, records: &[Record<'_>]) {
        let db = self.keyspace.db();
        let keys = records.iter().filter_map(Record::key).filter(|(of, _)| *of == db).take(BATCH_FRAMES);
        let hashes: SmallVec<[_; BATCH_FRAMES]> =
            keys.map(|(_, key)| self.keyspace.prefetch_bucket(key)).collect();
        self.keyspace.prefetch_entries(hashes);
    }

    /// A command to replay edits keys or sends a message.
    fn command_of(&self, words: Args<'_>) -> Result<&'static Spec, Malformed> {
        let is_replayed = |spec: &&Spec| {
            matches!(spec.flags.effect(), Effect::Write | Effect::Possible)
                && !spec.flags.intersects(Flags::OWN_LOCKS | Flags::WHOLE_KEYSPACE)
                || keys_across_databases(0, words).is_some()
        };
        self.find(words).filter(is_replayed).ok_or(Malformed("a command to replay is unknown here"))
    }

    fn scope<'a>(&self, records: &'a [Record<'_>]) -> Result<Scope<'a>, Fault> {
        if matches!(records, [only] if only.key().is_some() || matches!(only, Record::Pulse { .. } | Record::Lessons(_) | Record::AskAck))
        {
            return Ok(Scope::Single);
        }
        let (mut only_db, mut keys) = (None, SmallVec::new());
        for record in records {
            let db = match (record, record.key()) {
                (_, Some((db, key))) => {
                    keys.push(key);
                    db
                }
                (Record::ReplayCommand { db, words, .. }, _) => {
                    let spec = self.command_of(words)?;
                    // Subscribers hear a transaction in one piece.
                    let is_heard = spec.flags.contains(Flags::PUBSUB) && records.len() > 1;
                    if is_heard
                        || spec.runs_alone(words)
                        || keys_across_databases(*db, words).is_some_and(|keys| keys[1].0 != *db)
                    {
                        return Ok(Scope::Everything);
                    }
                    keys.extend(spec.keys_of(words));
                    *db
                }
                _ => return Ok(Scope::Everything),
            };
            if *only_db.get_or_insert(db) != db || db >= self.worker.settings.databases {
                return Ok(Scope::Everything);
            }
        }
        Ok(Scope::Keys(only_db.unwrap_or(0), keys))
    }

    /// Says whether it asks for an acknowledgement.
    #[inline]
    fn apply_frame(&mut self, records: &[Record<'_>]) -> Result<bool, Fault> {
        let scope = self.scope(records)?;
        self.enter(matches!(scope, Scope::Everything))?;
        if let Scope::Keys(db, keys) = scope {
            self.select(db);
            self.keyspace.lock(keys);
        }
        records.iter().try_for_each(|record| self.apply(record))?;
        self.finish();
        Ok(matches!(records, [Record::AskAck]))
    }

    #[inline]
    fn apply(&mut self, record: &Record<'_>) -> Result<(), Fault> {
        if let Some((db, _)) = record.key()
            && !self.has_database(db)?
        {
            return Ok(());
        }
        let databases = self.worker.settings.databases;
        match *record {
            Record::Put { db, key, cause, life, ref tags, value } => {
                self.select(db);
                if !self.has_room()? {
                    return self.drop_keys([(db, key)]);
                }
                let tags =
                    TagList::new(tags).map_err(|_| Malformed("a value's tags are too many or too long"))?;
                let (entry, write) = entry_of(key, value, life)?;
                self.keyspace.key(key).mirror(
                    entry,
                    life.is_stale,
                    &tags,
                    cause.event(write, life.expiry.is_some()),
                );
            }
            Record::Life { db, key, cause, life } => {
                let event = cause.event(Event::EXPIRE, life.expiry.is_some());
                self.select(db);
                if !self.keyspace.key(key).mirror_lifetime((life.expiry, life.refresh), life.is_stale, event)
                {
                    return self.differs([(db, key)], "an expiry");
                }
            }
            Record::Delete { db, key, cause } => {
                let event = cause.event(Event::DEL, false).unwrap_or(Event::NONE);
                self.keyspace.key_in(db, key).delete(event);
            }
            Record::ExpireFields { db, key, left } => {
                self.select(db);
                if !self.keyspace.mirror_expired_fields(key, left as usize) {
                    return self.differs([(db, key)], "the expiry of fields");
                }
            }
            Record::ReplayCommand { db, ref words, unix_ms, is_foreign, length_digest }
                if self.has_database(db)? =>
            {
                self.select(db);
                self.at(unix_ms, |applier| applier.replay(words, is_foreign, length_digest))?;
            }
            Record::Flush(db) if db < databases => {
                self.keyspace.flush(db);
                self.server.trackers.invalidate_all(&self.worker.outbox);
            }
            Record::Swap(both) => {
                if self.has_database(both[0].max(both[1]))? {
                    self.keyspace.swap(both);
                } else {
                    both.into_iter().filter(|db| *db < databases).for_each(|db| self.keyspace.flush(db));
                }
                self.server.trackers.invalidate_all(&self.worker.outbox);
            }
            Record::Tags { db, how, unix_ms, ref tags } if db < databases => {
                self.invalidate(db, how, unix_ms, tags)?
            }
            Record::Rules(ref rules) => self.mirror_rules(rules)?,
            Record::Lessons(lessons) => self.server.learn(lessons, true),
            Record::Pulse { last_token, max_memory } => {
                self.hear_of_tokens(last_token);
                let is_within = (1..=self.worker.settings.store.max_memory).contains(&max_memory);
                self.server.replication.role.lock().is_known_to_fit = is_within;
            }
            Record::Farewell(_) => return Err(Malformed("a farewell is out of place").into()),
            Record::AskAck | Record::ReplayCommand { .. } | Record::Flush(_) | Record::Tags { .. } => {}
        }
        Ok(())
    }

    /// Runs `work` at the primary's time.
    fn at<T>(&mut self, unix_ms: i64, work: impl FnOnce(&mut Applier) -> T) -> T {
        let now = self.keyspace.now();
        self.keyspace.set_time(Now { unix_us: unix_ms * 1000, ..now });
        let result = work(self);
        self.keyspace.set_time(now);
        result
    }

    fn invalidate(
        &mut self,
        db: usize,
        how: Invalidation,
        unix_ms: i64,
        tags: Args<'_>,
    ) -> Result<(), Malformed> {
        tags.iter().try_for_each(|tag| check_tag(tag)).map_err(|_| Malformed("a tag is too long"))?;
        self.select(db);
        self.at(unix_ms, |applier| applier.keyspace.invalidate_tags(how, tags));
        Ok(())
    }

    fn replay(&mut self, words: Args<'_>, is_foreign: bool, length_digest: u64) -> Result<(), Fault> {
        let (spec, db) = (self.command_of(words)?, self.keyspace.db());
        let keys: SmallVec<[_; 8]> = match keys_across_databases(db, words) {
            Some(keys) => keys.into_iter().collect(),
            None => spec.keys_of(words).map(|key| (db, key)).collect(),
        };
        // The digest does not show whether a key that a pattern leads to was skipped.
        if !self.has_database(keys.last().map_or(db, |(db, _)| *db))?
            || spec.flags.contains(Flags::DENY_OOM) && !self.has_room()?
            || spec.runs_alone(words) && self.has_skipped()
        {
            return self.drop_keys(keys);
        }
        self.keyspace.set_authority(if is_foreign { Authority::ForeignStream } else { Authority::Journal });
        // A command can fail after it has edited, and then did so on the primary too.
        let _ = self.run(spec, words);
        self.keyspace.set_authority(Authority::Journal);
        if journal::length_digest(&mut self.keyspace, keys.iter().copied()) == length_digest {
            Ok(())
        } else {
            self.differs(keys, spec.name)
        }
    }

    fn has_skipped(&self) -> bool {
        self.server.replication.role.lock().skipped > 0
    }

    /// A change has not found what it was made on. That is to be expected only of a key that was skipped.
    fn differs<'k>(
        &mut self,
        keys: impl IntoIterator<Item = (usize, &'k [u8])>,
        change: &str,
    ) -> Result<(), Fault> {
        self.drop_keys(keys)?;
        if self.has_skipped() {
            return Ok(());
        }
        Err(Fault::Astray(format!("a key here differed from the primary's, as {change} showed")))
    }

    pub fn drop_keys<'k>(&mut self, keys: impl IntoIterator<Item = (usize, &'k [u8])>) -> Result<(), Fault> {
        keys.into_iter().for_each(|(db, key)| _ = self.keyspace.key_in(db, key).delete(Event::DEL));
        Ok(())
    }

    fn mirror_rules(&mut self, spelled: &[Vec<&[u8]>]) -> Result<(), Fault> {
        let (mut trial, mut rules) = (Settings::clone(&self.worker.settings), Vec::new());
        let old = std::mem::take(&mut trial.store.rules);
        for words in spelled {
            let checked = parse_rule(words).and_then(|rule| {
                let counts = old.iter().find(|old| old.pattern == rule.pattern).map(|old| old.counts.clone());
                *trial.store.rules = vec![Arc::new(Rule { counts: counts.unwrap_or(rule.counts), ..rule })];
                trial.check()
            });
            match checked {
                Ok(()) => rules.append(&mut trial.store.rules),
                Err(reason) => self.skip(format!("a rule that these settings refuse: {reason}"))?,
            }
        }
        self.replace_rules(rules);
        Ok(())
    }
}
