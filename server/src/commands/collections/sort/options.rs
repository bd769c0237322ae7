//! The options of `SORT`, and its patterns.

use std::ops::Range;

use herdless_cluster::key_slot;
use herdless_collections::Hash;
use herdless_store::{Entry, Keyspace};

use crate::exec::args::{integer, is, keyword};
use crate::exec::{Args, Context, Error, Outcome, access};

/// Where to find a value for each element.
#[derive(Default)]
pub enum Pattern<'a> {
    /// `#`
    #[default]
    Element,
    /// `before*after`, or `before*after->field`.
    Key { before: &'a [u8], after: &'a [u8], field: Option<&'a [u8]> },
    /// Without `*`, it names nothing.
    Nothing,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a [u8]) -> Pattern<'a> {
        let Some(star) = text.iter().position(|byte| *byte == b'*') else {
            return if text == b"#" { Pattern::Element } else { Pattern::Nothing };
        };
        let (before, rest) = (&text[..star], &text[star + 1..]);
        match rest.windows(2).position(|pair| pair == b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(arrow) => Pattern::Key { before, after: &rest[..arrow], field: Some(&rest[arrow + 2..]) },
            None => Pattern::Key { before, after: rest, field: None },
        }
    }

    /// `name` is room for a key's name. A key of the wrong type counts as missing.
    pub fn look_up<'v>(
        &self,
        keyspace: &'v mut Keyspace<'_>,
        element: &'v [u8],
        name: &'v mut Vec<u8>,
    ) -> Option<&'v [u8]> {
        match *self {
            Pattern::Element => Some(element),
            Pattern::Key { field: Some(field), .. } => {
                self.entry(keyspace, element, name)?.as_collection::<Hash>().ok()?.get(field)
            }
            _ => self.entry(keyspace, element, name)?.string(),
        }
    }

    pub fn entry<'v>(
        &self,
        keyspace: &'v mut Keyspace<'_>,
        element: &[u8],
        name: &'v mut Vec<u8>,
    ) -> Option<&'v Entry> {
        let Pattern::Key { before, after, .. } = *self else { return None };
        name.clear();
        [before, element, after].into_iter().for_each(|part| name.extend_from_slice(part));
        // Such a pattern has all other threads kept out, so no shard need stay locked.
        keyspace.unlock();
        keyspace.key(name).into_read()
    }
}

#[derive(Default)]
pub struct Options<'a> {
    pub by: Pattern<'a>,
    /// False after a `BY` without `*`.
    pub sorts: bool,
    pub descending: bool,
    pub by_bytes: bool,
    offset: usize,
    count: usize,
    pub gets: Vec<Pattern<'a>>,
    pub destination: Option<&'a [u8]>,
}

impl<'a> Options<'a> {
    pub fn parse(cx: &Context<'_>, args: Args<'a>, may_store: bool) -> Outcome<Options<'a>> {
        let mut options = Options { sorts: true, count: usize::MAX, ..Options::default() };
        for words in split(args).map(|words| &args[words]) {
            match (&*keyword(words[0]), &words[1..]) {
                (word @ (b"ASC" | b"DESC"), []) => options.descending = word == b"DESC",
                (b"ALPHA", []) => options.by_bytes = true,
                (b"LIMIT", [offset, count]) => {
                    options.offset = integer(offset)?.try_into().unwrap_or(0);
                    options.count = integer(count)?.try_into().unwrap_or(usize::MAX);
                }
                (b"BY", [pattern]) if !pattern.contains(&b'*') => options.sorts = false,
                (b"BY", [pattern]) => options.by = permitted(cx, "BY", pattern, args)?,
                (b"GET", [pattern]) => options.gets.push(permitted(cx, "GET", pattern, args)?),
                (b"STORE", [key]) if may_store => options.destination = Some(key),
                _ => return Err(Error::SYNTAX),
            }
        }
        if options.gets.is_empty() {
            options.gets.push(Pattern::Element);
        }
        Ok(options)
    }

    /// What `LIMIT` keeps of `len` elements.
    pub fn window(&self, len: usize) -> Range<usize> {
        self.offset.min(len)..self.offset.saturating_add(self.count).min(len)
    }
}

/// Where each option is, with its values.
fn split(args: Args<'_>) -> impl Iterator<Item = Range<usize>> {
    let option_at = |at: usize| {
        let values = match &*keyword(args.get(at)?) {
            b"LIMIT" => 2,
            b"BY" | b"GET" | b"STORE" => 1,
            _ => 0,
        };
        Some(at..args.len().min(at + 1 + values))
    };
    std::iter::successors(option_at(2), move |before| option_at(before.end))
}

/// The key after the last `STORE`.
pub fn destination(args: Args<'_>) -> Range<usize> {
    let stores = split(args).filter(|words| words.len() == 2 && is(args[words.start], "STORE"));
    stores.last().map_or(0..0, |words| words.start + 1..words.end)
}

/// The keys of a pattern are not known beforehand, so it must be safe whatever they turn out to be.
fn permitted<'a>(cx: &Context<'_>, option: &str, pattern: &'a [u8], args: Args<'_>) -> Outcome<Pattern<'a>> {
    let denied = |reason: &str| Err(format!("ERR {option} option of SORT denied {reason}.").into());
    if cx.server.cluster.get().is_some() && pattern != b"#" && !keeps_to_slot_of(args[1], pattern) {
        denied("in Cluster mode when keys formed by the pattern may be in different slots")
    } else if !access::may_read_all_keys(cx, args) {
        denied("due to insufficient ACL permissions")
    } else {
        Ok(Pattern::parse(pattern))
    }
}

/// It does if it has that key's hash tag before its `*`.
fn keeps_to_slot_of(key: &[u8], pattern: &[u8]) -> bool {
    let fixed = pattern.split(|byte| *byte == b'*').next().unwrap_or(pattern);
    let tag = fixed.splitn(2, |byte| *byte == b'{').nth(1).unwrap_or_default();
    let has_tag = tag.iter().position(|byte| *byte == b'}').is_some_and(|length| length > 0);
    (has_tag || fixed == pattern) && key_slot(fixed) == key_slot(key)
}
