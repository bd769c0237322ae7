//! A large collection as a series of the journal's records, each of which is quick to make and to apply.

use herdless_collections::Collection;
use herdless_protocol::format_double;
use herdless_store::{Entry, Mutation, ReplayCommand, Value};

use crate::replication::journal::{Cause, encode};

const PIECE_BYTES: usize = 4 << 10;

/// The records that make `key` hold `view`, with no expiry. A stream, or a hash whose fields expire, is one piece.
pub fn pieces<'a>(key: &'a [u8], view: &'a Collection, unix_ms: i64) -> impl Iterator<Item = Vec<u8>> {
    let (name, items): (&str, Box<dyn Iterator<Item = Vec<Vec<u8>>>>) = match view {
        Collection::Hash(hash) if hash.next_expiry().is_none() => {
            ("hset", Box::new(hash.iter().map(|(field, value)| vec![field.into(), value.into()])))
        }
        Collection::Set(set) => ("sadd", Box::new(set.iter().map(|member| vec![member.to_vec()]))),
        Collection::SortedSet(set) => (
            "zadd",
            Box::new(set.iter().map(|(member, score)| vec![format_double(score).into(), member.into()])),
        ),
        Collection::List(list) => ("rpush", Box::new(list.iter().map(|element| vec![element.into()]))),
        Collection::Hash(_) | Collection::Stream(_) => ("", Box::new(std::iter::empty())),
    };
    let (mut first, mut items, mut length) = (Vec::new(), items.peekable(), 0);
    let whole = name.is_empty().then(|| Entry::new(key, Value::Collection(view.view()), None, None));
    encode::whole(&mut first, 0, key, Cause::Unspoken, whole.as_ref());
    let next = move || {
        items.peek()?;
        let (mut words, mut bytes, mut record) = (vec![key.to_vec()], 0, Vec::new());
        while let Some(item) = items.next_if(|_| bytes < PIECE_BYTES) {
            (bytes, length) = (bytes + item.iter().map(|word| 4 + word.len()).sum::<usize>(), length + 1);
            words.extend(item);
        }
        let (name, arguments) = (name.as_bytes(), &Vec::from_iter(words.iter().map(Vec::as_slice)));
        // The digest of one key is its length and 1.
        let command = ReplayCommand {
            db: 0,
            name,
            arguments,
            keys: &[(0, key)],
            unix_ms,
            is_foreign: false,
            length_digest: length + 1,
        };
        encode::mutation(&mut record, Mutation::ReplayCommand(command));
        Some(record)
    };
    [first].into_iter().chain(std::iter::from_fn(next))
}
