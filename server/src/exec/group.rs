//! Commands that are one plain read to the rules: `GET`, `MGET`, or a pipeline or transaction that only reads one key.

use herdless_advice::Read;
use herdless_store::View;

use super::{Args, Context, Effect, Flags, Spec};

/// What a group is after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    String,
    Hash,
    /// `MGET`.
    Batch,
}

/// That of the running command.
#[derive(Clone, Copy, Default)]
pub struct Group {
    /// `None` unless a rule could protect it.
    pub reads: Option<Reads>,
    /// Decided for its first command, and kept for the others.
    pub view: Option<View>,
    /// What the watcher has been told of its miss.
    pub miss: Option<Read>,
}

/// Its key, if the request can be part of a group.
#[inline]
pub fn key_of<'a>(spec: &Spec, args: Args<'a>) -> Option<&'a [u8]> {
    let only_reads = spec.flags.contains(Flags::READONLY) && spec.flags.effect() == Effect::None;
    let position = || spec.only_key.or((args.len() == 2 && spec.name == "exists").then_some(1));
    args.get(only_reads.then(position)??).copied()
}

/// What a command of a group makes that group after.
#[inline]
pub fn reads_of(spec: &Spec) -> Option<Reads> {
    spec.flags.contains(Flags::AWAITS_LOAD | Flags::READONLY).then_some(match spec.only_key {
        None => Reads::Batch,
        Some(_) if spec.shortcut.is_some() => Reads::String,
        Some(_) => Reads::Hash,
    })
}

/// What the queued commands are after, and their key, if they are a group. With `WATCH` they are part of an update.
pub fn of_transaction(cx: &Context<'_>) -> Option<(Reads, Box<[u8]>)> {
    let (mut reads, mut key) = (None, None::<Box<[u8]>>);
    for (spec, args) in cx.queued() {
        let own = key_of(spec, &args)?;
        if **key.get_or_insert_with(|| Box::from(own)) != *own {
            return None;
        }
        reads = reads.or(reads_of(spec));
    }
    reads.zip(key).filter(|_| cx.session.watches.is_empty())
}
