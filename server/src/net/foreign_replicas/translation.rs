//! From the journal's records to commands for Redis, which is to have what plain reads see here.
//!
//! An edit that Redis might make differently, or not know, leaves its key *owed*. Records for such a key are passed
//! over, until a round sends all that it holds.

use std::collections::{HashMap, HashSet};

use herdless_rdb::Dialect;
use herdless_rdb::write::Source;
use herdless_store::Entry;

use crate::commands::keys::keys_across_databases;
use crate::exec::{Args, Flags, KeyFlags, Spec, Table};
use crate::platform::peer_connection::encode;
use crate::replication::journal::record::Payload;
use crate::replication::journal::{Malformed, Record, first_frame, read_frame};

/// These give the same result in Redis 7.2 and Valkey, whatever the time.
const PORTABLE: &str = "append setrange setbit bitfield pfadd pfcount publish spublish \
    lpush rpush lpushx rpushx lset linsert lrem ltrim lpop rpop blpop brpop lmpop blmpop lmove blmove rpoplpush brpoplpush \
    sadd srem smove hset hmset hsetnx hdel hincrby geoadd \
    zadd zincrby zrem zremrangebyrank zremrangebyscore zpopmin zpopmax bzpopmin bzpopmax zmpop bzmpop \
    xadd xtrim xdel xsetid xack xreadgroup xgroup|create xgroup|setid xgroup|destroy xgroup|createconsumer xgroup|delconsumer";

/// A database and a key there.
pub type KeyIn = (usize, Vec<u8>);

/// What the commands so far lack.
#[derive(Clone, Copy)]
struct Debt {
    /// They are complete up to this offset.
    since: u64,
    /// A tag was invalidated, and its values go only as the sweep finds them.
    has_tags: bool,
}

pub struct Translation {
    pub out: Vec<u8>,
    dialect: Dialect,
    /// By their own names, each with whether it is portable.
    commands: HashMap<&'static [u8], (&'static Spec, bool)>,
    /// Of the next frame.
    offset: u64,
    db: Option<usize>,
    owed: HashSet<KeyIn>,
    /// What the round under way will settle, and what is left for the next.
    settling: Option<Debt>,
    debt: Option<Debt>,
    /// Up to where an acknowledgement is awaited.
    asked_through: Option<u64>,
}

impl Translation {
    pub fn new(commands: &Table, dialect: Dialect, offset: u64) -> Translation {
        let is_portable = |spec: &Spec| PORTABLE.split_whitespace().any(|name| name == spec.name);
        Translation {
            out: Vec::new(),
            dialect,
            commands: commands.all().map(|spec| (spec.name.as_bytes(), (spec, is_portable(spec)))).collect(),
            offset,
            db: None,
            owed: HashSet::new(),
            settling: None,
            debt: None,
            asked_through: None,
        }
    }

    /// The offset of the journal that a replica has once it has run all commands so far.
    pub fn complete_through(&self) -> u64 {
        [self.settling, self.debt].into_iter().flatten().map(|debt| debt.since).fold(self.offset, u64::min)
    }

    /// The keys to [`resend`](Self::resend), and whether values with an invalidated tag are to be deleted.
    pub fn begin_round(&mut self) -> Option<(Vec<KeyIn>, bool)> {
        self.settling = self.debt.take();
        self.settling.map(|debt| (self.owed.iter().cloned().collect(), debt.has_tags))
    }

    pub fn end_round(&mut self) {
        self.settling = None;
    }

    /// Passes on a request to acknowledge, again and again until what it was about is complete.
    pub fn ask_if_asked(&mut self) {
        if self.asked_through.is_some() {
            self.command(&[b"REPLCONF", b"GETACK", b"*"]);
            self.asked_through = self.asked_through.filter(|asked| *asked > self.complete_through());
        }
    }

    /// Translates the whole frames that `input` starts with, and gives their length.
    pub fn take_frames(&mut self, input: &[u8]) -> Result<usize, Malformed> {
        let (mut used, mut records) = (0, Vec::new());
        while let Some(frame) = first_frame(&input[used..]) {
            records.clear();
            read_frame(frame, &mut records)?;
            // In a transaction, no command blocks.
            let is_transaction = match &records[..] {
                [Record::ReplayCommand { words, .. }] => self.find(words)?.0.flags.contains(Flags::BLOCKING),
                all => all.len() > 1,
            };
            if is_transaction {
                self.command(&[b"MULTI"]);
            }
            records.iter().try_for_each(|record| self.take(record))?;
            if is_transaction {
                self.command(&[b"EXEC"]);
            }
            (used, self.offset) = (used + frame.len(), self.offset + frame.len() as u64);
        }
        Ok(used)
    }

    fn take(&mut self, record: &Record<'_>) -> Result<(), Malformed> {
        match *record {
            Record::Put { db, key, life, value: Payload::String(value), .. } if !life.is_stale => {
                self.forget(db, key);
                self.set(db, key, value, life.expiry);
            }
            Record::Put { db, key, value: Payload::Collection(_), .. }
            | Record::ExpireFields { db, key, .. } => self.owe(db, key),
            Record::Life { db, key, life, .. } if !life.is_stale => match life.expiry {
                Some(expiry) => self.command_in(db, &[b"PEXPIREAT", key, spell(expiry).as_bytes()]),
                None => self.command_in(db, &[b"PERSIST", key]),
            },
            Record::Put { db, key, .. } | Record::Life { db, key, .. } | Record::Delete { db, key, .. } => {
                self.delete(db, key)
            }
            Record::ReplayCommand { db, ref words, .. } => self.replay(db, words)?,
            Record::Flush(db) => {
                self.owed.retain(|(its, _)| *its != db);
                self.command_in(db, &[b"FLUSHDB", b"ASYNC"]);
            }
            Record::Swap(both) => self.swap(both),
            Record::Tags { .. } => self.incur(Debt { since: self.offset, has_tags: true }),
            Record::Pulse { .. } => self.command(&[b"PING"]),
            Record::AskAck => self.asked_through = Some(self.offset),
            Record::Rules(_) | Record::Lessons(_) | Record::Farewell(_) => {}
        }
        Ok(())
    }

    fn find(&self, words: Args<'_>) -> Result<(&'static Spec, bool), Malformed> {
        self.commands.get(words[0]).copied().ok_or(Malformed("a command to replay is unknown"))
    }

    fn replay(&mut self, db: usize, words: Args<'_>) -> Result<(), Malformed> {
        if let Some(both) = keys_across_databases(db, words) {
            both.into_iter().for_each(|(db, key)| self.owe(db, key));
            return Ok(());
        }
        let name = words[0];
        let (spec, may_be_portable) = self.find(words)?;
        let is_portable = may_be_portable
            && !matches!(words, [b"xadd" | b"xtrim", _, b"DELREF" | b"ACKED", ..])
            && !spec.keys_of(words).any(|key| self.is_owed(db, key));
        if is_portable {
            // A subcommand's own name is its first argument.
            let container = name.split(|byte| *byte == b'|').next().unwrap_or(name);
            self.command_in(db, &[&[container], &words[1..]].concat());
        } else {
            // The group of `XREADGROUP` changes, though its keys count as read.
            let is_written = |flags: KeyFlags| !flags.contains(KeyFlags::RO) || name == b"xreadgroup";
            let written = spec.keys_with_flags(words).filter(|(_, flags)| is_written(*flags));
            written.for_each(|(key, _)| self.owe(db, key));
        }
        Ok(())
    }

    fn swap(&mut self, [first, second]: [usize; 2]) {
        let swapped = |db| {
            if db == first {
                second
            } else if db == second {
                first
            } else {
                db
            }
        };
        self.owed = self.owed.drain().map(|(db, key)| (swapped(db), key)).collect();
        // The round under way looks in the old places.
        self.settling.into_iter().for_each(|debt| self.incur(debt));
        self.command(&[b"SWAPDB", first.to_string().as_bytes(), second.to_string().as_bytes()]);
    }

    /// Sends what a key holds as of the last frame, if it is still owed.
    pub fn resend(&mut self, db: usize, key: &[u8], entry: Option<&Entry>) {
        if !self.forget(db, key) {
            return;
        }
        let Some(entry) = entry else { return self.delete(db, key) };
        let Some(collection) = entry.collection() else {
            return self.set(db, key, entry.string().unwrap_or_default(), entry.expiry());
        };
        if collection.next_expiry().is_some() {
            // A server without field expiries refuses the payload, and must not keep the old value then.
            self.delete(db, key);
        }
        let payload = herdless_rdb::dump_in(self.dialect, Source::Collection(collection));
        let expiry = entry.expiry().map_or("0".into(), spell);
        self.command_in(db, &[b"RESTORE", key, expiry.as_bytes(), &payload, b"REPLACE", b"ABSTTL"]);
    }

    pub fn delete(&mut self, db: usize, key: &[u8]) {
        self.forget(db, key);
        self.command_in(db, &[b"UNLINK", key]);
    }

    fn set(&mut self, db: usize, key: &[u8], value: &[u8], expiry: Option<i64>) {
        match expiry {
            Some(expiry) => self.command_in(db, &[b"SET", key, value, b"PXAT", spell(expiry).as_bytes()]),
            None => self.command_in(db, &[b"SET", key, value]),
        }
    }

    fn incur(&mut self, more: Debt) {
        let old = self.debt.unwrap_or(more);
        self.debt = Some(Debt { since: old.since.min(more.since), has_tags: old.has_tags || more.has_tags });
    }

    fn owe(&mut self, db: usize, key: &[u8]) {
        self.owed.insert((db, key.into()));
        self.incur(Debt { since: self.offset, has_tags: false });
    }

    fn is_owed(&self, db: usize, key: &[u8]) -> bool {
        !self.owed.is_empty() && self.owed.contains(&(db, key.into()))
    }

    /// Says whether the key was owed.
    fn forget(&mut self, db: usize, key: &[u8]) -> bool {
        !self.owed.is_empty() && self.owed.remove(&(db, key.into()))
    }

    fn command_in(&mut self, db: usize, words: Args<'_>) {
        if self.db.replace(db) != Some(db) {
            self.command(&[b"SELECT", db.to_string().as_bytes()]);
        }
        self.command(words);
    }

    fn command(&mut self, words: Args<'_>) {
        self.out.extend_from_slice(&encode(words));
    }
}

/// Redis takes no expiry below 1.
fn spell(expiry: i64) -> String {
    expiry.max(1).to_string()
}
