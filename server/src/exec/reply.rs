//! What several families of commands need for their replies.

use std::borrow::Cow;
use std::collections::HashSet;

use herdless_protocol::Output;
use herdless_store::Entry;

use super::batch::MAX_UNSENT_BYTES;
use super::{Args, Error, Outcome};
use crate::config::Settings;

/// Past this much unsent, compressed strings stay so until they are about to be sent.
const MAX_DECOMPRESSED_BYTES: usize = 1 << 20;

/// Replies with an entry's string, or with nil if there is none.
#[inline(always)]
pub fn write_string(out: &mut Output, entry: Option<&Entry>) {
    match entry.and_then(Entry::shared) {
        Some(shared) => out.bulk_shared(shared),
        None if entry.is_some_and(|entry| entry.is_compressed() && write_deferred(out, entry)) => {}
        None => out.bulk_or_nil(entry.and_then(Entry::string)),
    }
}

/// Leaves a string compressed if the client has much to read first, and says whether it has.
#[cold]
fn write_deferred(out: &mut Output, entry: &Entry) -> bool {
    let deferred =
        (out.len() > MAX_DECOMPRESSED_BYTES).then(|| entry.string_len().zip(entry.deferred_string()));
    deferred.flatten().map(|(len, string)| out.bulk_deferred(len, string)).is_some()
}

/// Like [`write_string`], for what `derive` makes of the string.
pub fn write_derived(
    out: &mut Output,
    entry: &Entry,
    derive: impl Fn(&[u8]) -> Cow<'_, [u8]> + Send + 'static,
) {
    let reply = derive(entry.string().unwrap_or_default());
    let is_too_much = out.len() > MAX_DECOMPRESSED_BYTES && reply.len() > entry.memory();
    match is_too_much.then(|| entry.deferred_string()).flatten() {
        Some(string) => out.bulk_deferred(reply.len(), move || derive(&string()).into_owned()),
        None => out.bulk(reply),
    }
}

/// Stops a reply that repeats values, as `MGET k k k ...` does, from outgrowing memory.
/// Distinct values are never refused: they are in memory already.
pub struct Repeats<'a> {
    names: Args<'a>,
    limit: usize,
    /// Kept once the reply is past `limit`: the names so far, the reply's length, and the bytes repeated since.
    past_limit: Option<(HashSet<&'a [u8]>, usize, usize)>,
}

impl<'a> Repeats<'a> {
    /// For a reply with a value for each of `names`.
    #[inline]
    pub fn new(settings: &Settings, names: Args<'a>) -> Repeats<'a> {
        Repeats { names, limit: 2 * settings.max_bulk_bytes as usize, past_limit: None }
    }

    /// Call it after writing the value of `names[index]`.
    #[inline]
    pub fn check(&mut self, out: &Output, index: usize) -> Outcome {
        if out.len() > self.limit { self.count(out.len(), index) } else { Ok(()) }
    }

    #[cold]
    fn count(&mut self, length: usize, index: usize) -> Outcome {
        let (seen, length_before, repeated) =
            self.past_limit.get_or_insert_with(|| (self.names[..index].iter().copied().collect(), length, 0));
        let added = length - std::mem::replace(length_before, length);
        *repeated += if seen.insert(self.names[index]) { 0 } else { added };
        if *repeated > MAX_UNSENT_BYTES { Err(Error::REPLY_TOO_LARGE) } else { Ok(()) }
    }
}
