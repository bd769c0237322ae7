//! A cut of the keyspace as the bytes of a dump.
//!
//! Each step encodes a few entries under one shard's lock, and writes them once that is released.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use herdless_rdb::write::{self, Source};
use herdless_rdb::{Checksum, Dialect};
use herdless_store::{Entry, Keyspace, Rule, Snapshot, Visit};

use super::extras;
use super::extras::Format;

/// How much a step encodes: some tens of microseconds' work.
const STEP_BYTES: usize = 16 * 1024;

/// What a dump says besides its entries.
pub struct Preface {
    pub unix_ms: i64,
    pub has_overdue: bool,
    pub dialect: Dialect,
    pub max_memory: u64,
    pub journal: Option<Vec<u8>>,
    pub last_token: herdless_store::Token,
    pub cluster_stamp: String,
    pub rules: Vec<Arc<Rule>>,
    pub lessons: String,
}

struct Sink<W> {
    out: W,
    sum: Checksum,
}

impl<W: Write> Sink<W> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.sum.update(bytes);
        self.out.write_all(bytes)
    }

    /// Writes an AUX field whose value is `head` and then `tail`, unless that is empty.
    fn aux(&mut self, name: &str, head: &[u8], tail: &[u8]) -> io::Result<()> {
        if head.is_empty() {
            return Ok(());
        }
        let mut start = Vec::new();
        write::aux(&mut start, name);
        write::length(&mut start, (head.len() + tail.len()) as u64);
        [&start, head, tail].into_iter().try_for_each(|bytes| self.put(bytes))
    }
}

/// Bytes, and perhaps a large string after them that was not worth copying.
#[derive(Default)]
struct Part {
    bytes: Vec<u8>,
    tail: Option<Arc<Vec<u8>>>,
}

impl Part {
    fn push_string(&mut self, entry: &Entry) {
        match entry.shared().filter(|shared| shared.len() >= STEP_BYTES) {
            Some(shared) => {
                write::length(&mut self.bytes, shared.len() as u64);
                self.tail = Some(shared.clone());
            }
            None => write::string(&mut self.bytes, entry.string().unwrap_or_default()),
        }
    }

    fn tail(&self) -> &[u8] {
        self.tail.as_deref().map_or(&[], Vec::as_slice)
    }

    fn len(&self) -> usize {
        self.bytes.len() + self.tail().len()
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.tail = None;
    }
}

#[derive(Default)]
struct Encoder {
    /// What ended before this Unix millisecond is left out.
    horizon_ms: i64,
    format: Format,
    dialect: Dialect,
    db: Option<usize>,
    keys: Part,
    hidden: Part,
    /// The refresh data of `keys`.
    refresh: Vec<u8>,
    /// The keys of this step since the last one with refresh data.
    plain_keys: u64,
    /// The item with which a collection goes on.
    next_item: Option<usize>,
    total_keys: u64,
}

impl Encoder {
    fn visit(&mut self, db: usize, entry: &Entry) -> Visit {
        let resumed = self.next_item.is_some();
        let is_past = |unix_ms: i64| unix_ms < self.horizon_ms;
        if entry.is_hidden() || entry.expiry().is_some_and(is_past) {
            if !entry.last_servable().or(entry.expiry()).is_some_and(is_past) && entry.collection().is_none()
            {
                extras::write_hidden(&mut self.hidden.bytes, self.format, db, entry);
                self.hidden.push_string(entry);
            }
        } else if let Some(collection) = entry.collection() {
            if !resumed {
                self.start_key(db, entry, Source::Collection(collection));
            }
            self.next_item = write::items(
                &mut self.keys.bytes,
                collection,
                self.next_item.unwrap_or(0),
                STEP_BYTES,
                self.dialect,
            );
        } else {
            self.start_key(db, entry, Source::String(entry.string().unwrap_or_default()));
            self.keys.push_string(entry);
        }
        match self.next_item {
            Some(_) => Visit::Again,
            // A step's AUX fields go before its keys, so they must not share it with the rest of a collection.
            None if resumed || self.keys.len() + self.hidden.len() + self.refresh.len() >= STEP_BYTES => {
                Visit::Pause
            }
            None => Visit::Next,
        }
    }

    fn start_key(&mut self, db: usize, entry: &Entry, value: Source<'_>) {
        if self.db.replace(db) != Some(db) {
            write::select(&mut self.keys.bytes, db);
        }
        write::key(&mut self.keys.bytes, entry.key(), entry.expiry(), value, self.dialect);
        self.total_keys += 1;
        match entry.refresh().filter(|_| entry.collection().is_none()) {
            Some(_) => {
                write::length(&mut self.refresh, std::mem::take(&mut self.plain_keys));
                extras::write_refresh(&mut self.refresh, self.format, entry);
            }
            None => self.plain_keys += 1,
        }
    }

    fn drain(&mut self, sink: &mut Sink<impl Write>) -> io::Result<()> {
        sink.aux(extras::HIDDEN, &self.hidden.bytes, self.hidden.tail())?;
        sink.aux(extras::REFRESH, &self.refresh, &[])?;
        sink.put(&self.keys.bytes)?;
        sink.put(self.keys.tail())?;
        self.hidden.clear();
        self.refresh.clear();
        self.keys.clear();
        self.plain_keys = 0;
        Ok(())
    }
}

/// The oldest that will do, so that an older herdless can read the dump if it can read what is in it.
fn format_for(snapshot: &Snapshot) -> Format {
    if snapshot.has_tags() { Format::Tagged } else { Format::Untagged }
}

fn write_preface(sink: &mut Sink<impl Write>, preface: &Preface, snapshot: &Snapshot) -> io::Result<()> {
    let mut bytes = Vec::new();
    write::header(&mut bytes, snapshot.has_field_expiries(), preface.dialect);
    sink.put(&bytes)?;
    let fields = [
        ("ctime", (preface.unix_ms / 1000).to_string()),
        (extras::FORMAT, format_for(snapshot).number().into()),
        (extras::MAX_MEMORY, preface.max_memory.to_string()),
        (extras::TOKENS, extras::spell_tokens(preface.last_token, preface.unix_ms * 1000)),
    ];
    fields.iter().try_for_each(|(name, value)| sink.aux(name, value.as_bytes(), &[]))?;
    sink.aux(extras::JOURNAL, preface.journal.as_deref().unwrap_or_default(), &[])?;
    sink.aux(extras::CLUSTER, preface.cluster_stamp.as_bytes(), &[])?;
    sink.aux(extras::LEARNED, preface.lessons.as_bytes(), &[])?;
    preface.rules.iter().try_for_each(|rule| {
        bytes.clear();
        extras::write_rule(&mut bytes, rule);
        sink.aux(extras::RULE, &bytes, &[])
    })
}

/// Writes a whole dump, unless `cancelled` is set first, and returns the number of its keys.
pub fn write_dump(
    out: impl Write,
    keyspace: &mut Keyspace<'_>,
    snapshot: &mut Snapshot,
    preface: &Preface,
    cancelled: &AtomicBool,
) -> io::Result<u64> {
    let mut sink = Sink { out, sum: Checksum::default() };
    write_preface(&mut sink, preface, snapshot)?;
    let horizon_ms = if preface.has_overdue { i64::MIN } else { preface.unix_ms };
    let (mut encoder, mut more) = (
        Encoder { horizon_ms, format: format_for(snapshot), dialect: preface.dialect, ..Encoder::default() },
        true,
    );
    while more {
        if cancelled.load(Relaxed) {
            return Err(io::Error::other("it was cancelled by a shutdown"));
        }
        more = snapshot.step(keyspace, |db, entry| encoder.visit(db, entry));
        encoder.drain(&mut sink)?;
    }
    sink.put(&[write::END])?;
    sink.out.write_all(&sink.sum.finish(&[]))?;
    sink.out.flush()?;
    Ok(encoder.total_keys)
}
