//! From changes to records. Each function adds one record to the body of a frame.

use std::sync::Arc;

use bytes::BufMut;
use herdless_rdb::write::Source;
use herdless_store::{Change, Entry, Invalidation, Mutation, Rule, Tag, Token};

use super::record::{Cause, Farewell, Traits, code};
use crate::config::rule_words;

#[inline]
fn word(out: &mut Vec<u8>, bytes: &[u8]) {
    // The store keeps no longer key or string.
    out.put_u32_le(bytes.len() as u32);
    out.extend_from_slice(bytes);
}

fn words<W: AsRef<[u8]>>(out: &mut Vec<u8>, count: usize, words: impl IntoIterator<Item = W>) {
    out.put_u32_le(count as u32);
    words.into_iter().for_each(|each| word(out, each.as_ref()));
}

#[inline]
fn start(out: &mut Vec<u8>, code: u8, db: usize) {
    let [low, high] = (db as u16).to_le_bytes();
    out.extend_from_slice(&[code, low, high]);
}

#[inline]
fn life(out: &mut Vec<u8>, cause: Cause, entry: &Entry) {
    let refresh = entry.refresh().filter(|_| entry.collection().is_none());
    let (expiry, mut traits) = (entry.expiry(), Traits::empty());
    traits.set(Traits::EXPIRES, expiry.is_some());
    traits.set(Traits::HAS_REFRESH, refresh.is_some());
    traits.set(Traits::STALE, entry.is_stale());
    traits.set(Traits::TAGGED, !entry.tags().is_empty());
    traits.set(Traits::NOT_FOUND, entry.is_not_found());
    traits.set(Traits::COLLECTION, entry.collection().is_some());
    out.extend_from_slice(&[cause as u8, traits.bits()]);
    expiry.into_iter().for_each(|expiry| out.extend_from_slice(&expiry.to_le_bytes()));
    if let Some(refresh) = refresh {
        [refresh.written_at, refresh.grace, refresh.if_error].into_iter().for_each(|ms| out.put_i64_le(ms));
        [refresh.delta, refresh.reads].into_iter().for_each(|count| out.put_u32_le(count));
    }
}

/// A hash's grace is this server's alone, so to others a stale one is gone.
#[inline]
pub fn is_passed_on(entry: &Entry) -> bool {
    !entry.is_stale() || entry.collection().is_none()
}

/// All that a key holds, or that it holds nothing.
#[inline]
pub fn whole(out: &mut Vec<u8>, db: usize, key: &[u8], cause: Cause, entry: Option<&Entry>) {
    let entry = entry.filter(|entry| is_passed_on(entry));
    start(out, if entry.is_some() { code::PUT } else { code::DELETE }, db);
    word(out, key);
    let Some(entry) = entry else { return out.push(cause as u8) };
    life(out, cause, entry);
    if !entry.tags().is_empty() {
        words(out, entry.tags().len(), entry.tags().iter().map(Tag::name));
    }
    if let Some(string) = entry.string() {
        word(out, string);
    } else if let Some(collection) = entry.collection() {
        let payload = herdless_rdb::dump(Source::Collection(collection));
        out.put_u64_le(payload.len() as u64);
        out.extend_from_slice(&payload);
    }
}

#[inline]
pub fn mutation(out: &mut Vec<u8>, mutation: Mutation<'_>) {
    use Change::{Expired, FieldsExpired, MadeStale, NewExpiry};
    match mutation {
        Mutation::Key { db, key, change: change @ (NewExpiry | MadeStale | Expired), entry: Some(entry) }
            if is_passed_on(entry) =>
        {
            start(out, code::LIFE, db);
            word(out, key);
            life(out, Cause::of(change), entry);
        }
        Mutation::Key { db, key, change: FieldsExpired, entry: Some(entry) } => {
            start(out, code::EXPIRE_FIELDS, db);
            word(out, key);
            out.put_u64_le(entry.as_collection().map_or(0, herdless_collections::Hash::stored_len) as u64);
        }
        Mutation::Key { db, key, change, entry } => whole(out, db, key, Cause::of(change), entry),

        Mutation::ReplayCommand(command) => {
            start(out, code::REPLAY_COMMAND, command.db);
            words(out, 1 + command.arguments.len(), [&command.name].into_iter().chain(command.arguments));
            out.put_i64_le(command.unix_ms);
            out.push(command.is_foreign.into());
            out.put_u64_le(command.length_digest);
        }
        Mutation::Flush { db, .. } => start(out, code::FLUSH, db),
        Mutation::Swap([first, second]) => {
            start(out, code::SWAP, first);
            out.put_u16_le(second as u16);
        }
        Mutation::Tags { db, how, tags, unix_ms, .. } => {
            start(out, code::TAGS, db);
            out.push((how == Invalidation::Stale).into());
            out.put_i64_le(unix_ms);
            words(out, tags.len(), tags);
        }
    }
}

pub fn rules(out: &mut Vec<u8>, rules: &[Arc<Rule>]) {
    out.push(code::RULES);
    out.put_u32_le(rules.len() as u32);
    for rule in rules {
        let terms = rule_words::spell(rule);
        words(
            out,
            1 + terms.len(),
            [rule.pattern.as_bytes()].into_iter().chain(terms.iter().map(String::as_bytes)),
        );
    }
}

pub fn lessons(out: &mut Vec<u8>, lessons: &str) {
    out.push(code::LESSONS);
    word(out, lessons.as_bytes());
}

pub fn pulse(out: &mut Vec<u8>, last_token: Token, max_memory: u64) {
    out.push(code::PULSE);
    out.put_u64_le(last_token);
    out.put_u64_le(max_memory);
}

pub const ASK_ACK: &[u8] = &[code::ASK_ACK];

pub fn farewell(out: &mut Vec<u8>, farewell: &Farewell) {
    out.push(code::FAREWELL);
    out.put_u64_le(farewell.last_token);
    out.extend(
        [farewell.keeps_journal, farewell.primary.is_some(), farewell.foreign.is_some()].map(u8::from),
    );
    if let Some(primary) = &farewell.primary {
        word(out, primary.host.as_bytes());
        out.put_u16_le(primary.port);
    }
    if let Some(foreign) = &farewell.foreign {
        word(out, foreign.id.as_bytes());
        out.put_u64_le(foreign.offset);
        out.put_u16_le(foreign.db as u16);
    }
}

/// What goes before `body` to make it a frame.
#[inline]
pub fn frame_head(body: &[u8]) -> [u8; super::FRAME_HEAD_BYTES] {
    (body.len() as u64).to_le_bytes()
}
