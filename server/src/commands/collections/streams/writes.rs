//! Adding and removing entries.

use herdless_collections::stream::{History, Keep, References, Removal, StreamId, Trim};
use herdless_collections::{Collection, Stream};
use herdless_store::Entry;

use super::ids::NewId;
use super::{ids, unsupported};
use crate::commands::collections::{or_unlimited, removing};
use crate::exec::args::{at_least, is, keyword, not_below, one_of};
use crate::exec::{Args, Context, Error, Outcome};

/// What a dump's listpack can hold.
const MAX_ENTRY_BYTES: usize = 1 << 30;

const REFERENCES: [(&str, References); 3] =
    [("KEEPREF", References::Keep), ("DELREF", References::Delete), ("ACKED", References::Respect)];

fn syntax(fault: &str) -> Error {
    format!("ERR syntax error, {fault}").into()
}

/// How many entries `~` removes at most, unless `LIMIT` says otherwise: a hundred blocks, within Redis's bounds.
fn default_limit(cx: &Context<'_>) -> usize {
    match cx.worker.settings.stream_blocks.entries {
        0 => 10_000,
        entries => entries.saturating_mul(100).min(1_000_000) as usize,
    }
}

/// The options that `XADD` and `XTRIM` share.
#[derive(Default)]
struct TrimOptions {
    keep: Option<Keep>,
    is_rough: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// Reads options up to the first word that is none, and returns the rest.
    fn read<'a>(&mut self, mut args: Args<'a>) -> Outcome<Args<'a>> {
        while let [word, rest @ ..] = args {
            args = match (&*keyword(word), rest) {
                (b"MAXLEN" | b"MINID", [_, ..]) if self.keep.is_some() => {
                    return Err(syntax("MAXLEN and MINID options at the same time are not compatible"));
                }
                (kind @ (b"MAXLEN" | b"MINID"), [first, ..]) => {
                    let has_sign = rest.len() > 1 && matches!(*first, b"~" | b"=");
                    let threshold = rest[usize::from(has_sign)];
                    self.is_rough = has_sign && *first == b"~";
                    self.keep = Some(match kind {
                        b"MAXLEN" => {
                            Keep::Newest(not_below(0, threshold, "ERR The MAXLEN argument must be >= 0.")?)
                        }
                        _ => Keep::From(ids::exact(threshold)?),
                    });
                    &rest[1 + usize::from(has_sign)..]
                }
                (b"LIMIT", [limit, rest @ ..]) => {
                    self.limit = Some(not_below(0, limit, "ERR The LIMIT argument must be >= 0.")?);
                    rest
                }
                _ if self.references.is_none()
                    && let Ok(references) = one_of(word, &REFERENCES) =>
                {
                    self.references = Some(references);
                    rest
                }
                _ => break,
            };
        }
        Ok(args)
    }

    fn finish(self, cx: &Context<'_>, is_required: bool) -> Outcome<Option<Trim>> {
        let fault = match (self.keep, self.limit) {
            (None, Some(1..)) => "LIMIT cannot be used without specifying a trimming strategy",
            (None, _) if is_required => "XTRIM must be called with a trimming strategy",
            // Redis tells its replicas `=` in place of `~`, and leaves the limit standing.
            (_, Some(_)) if !self.is_rough && !cx.session.is_primary => {
                "LIMIT cannot be used without the special ~ option"
            }
            (keep, limit) => {
                let rough_limit = self.is_rough.then(|| limit.map_or(default_limit(cx), or_unlimited));
                let references = self.references.unwrap_or_default();
                return Ok(keep.map(|keep| Trim { keep, rough_limit, references }));
            }
        };
        Err(syntax(fault))
    }
}

pub fn xadd(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (mut options, mut creates, mut rest) = (TrimOptions::default(), true, &args[2..]);
    let id = loop {
        rest = options.read(rest)?;
        match rest.split_off_first() {
            Some(word) if is(word, "NOMKSTREAM") => creates = false,
            Some(word) if is(word, "IDMP") || is(word, "IDMPAUTO") => return Err(unsupported("XADD IDMP")),
            word => break word.map(|word| NewId::parse(word)).transpose()?,
        }
    };
    let trim = options.finish(cx, false)?;
    let (Some(id), (pairs @ [_, ..], [])) = (id, rest.as_chunks()) else {
        return Err(Error::wrong_arity("xadd"));
    };
    if id == NewId::Exact(StreamId::MIN) {
        return Err("ERR The ID specified in XADD must be greater than 0-0".into());
    }
    if rest.iter().map(|arg| arg.len()).sum::<usize>() > MAX_ENTRY_BYTES {
        return Err("ERR Elements are too large to be stored".into());
    }
    let (now, key) = (cx.keyspace.unix_ms(), cx.keyspace.key(args[1]));
    if !creates && !key.exists() {
        cx.out.nil();
        return Ok(());
    }
    let mut stream = key.edit_or_create::<Stream>()?;
    let free = stream.log().history().last_id.next();
    let free = free.ok_or("ERR The stream has exhausted the last possible ID, unable to add more items")?;
    let id = id.resolve(free, now);
    if !stream.push_within(cx.worker.settings.stream_blocks, id, pairs) {
        return Err("ERR The ID specified in XADD is equal or smaller than the target stream top item".into());
    }
    stream.changed("xadd");
    if trim.is_some_and(|trim| stream.trim(trim) > 0) {
        stream.changed("xtrim");
    }
    cx.out.bulk(id.text());
    drop(stream);
    journal_exactly(cx, "xadd", args[1], trim, &[&[id.text().as_ref()], rest]);
    Ok(())
}

/// What `~` removes depends on how the entries lie in blocks, and `*` on the clock, so replicas are told the outcome.
fn journal_exactly(cx: &mut Context<'_>, name: &str, key: &[u8], trim: Option<Trim>, rest: &[Args<'_>]) {
    if !cx.keyspace.owes_command() {
        return;
    }
    let length = cx.keyspace.peek(key).and_then(Entry::collection).map_or(0, Collection::len).to_string();
    let mut words = vec![key];
    if let Some(trim) = trim {
        let named = REFERENCES.iter().find(|(_, it)| *it == trim.references && *it != References::Keep);
        words.extend(named.map(|(name, _)| name.as_bytes()));
        words.extend([b"MAXLEN", length.as_bytes()]);
    }
    words.extend(rest.iter().copied().flatten());
    cx.journal_instead(name, &words);
}

pub fn xtrim(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut options = TrimOptions::default();
    let [] = options.read(&args[2..])? else { return Err(Error::SYNTAX) };
    let trim = options.finish(cx, true)?;
    removing::<Stream>(cx, args[1], "xtrim", |stream| Ok(trim.map_or(0, |trim| stream.trim(trim))))?;
    journal_exactly(cx, "xtrim", args[1], trim, &[]);
    Ok(())
}

pub fn xdel(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    removing::<Stream>(cx, args[1], "xdel", |stream| {
        let ids = ids::all_exact(&args[2..])?;
        Ok(ids.into_iter().filter(|id| stream.remove(*id, References::Keep) == Removal::Removed).count())
    })
}

/// Reads `[KEEPREF | DELREF | ACKED] IDS numids id...`, in any order.
fn counted_ids(mut args: Args<'_>) -> Outcome<(References, Args<'_>)> {
    let (mut chosen, mut ids) = (None, None);
    while let Some(word) = args.split_off_first() {
        if is(word, "IDS")
            && let Some(count) = args.split_off_first()
        {
            let count = at_least(1, count, "ERR Number of IDs must be a positive integer")?;
            let mismatch = "ERR The `numids` parameter must match the number of arguments";
            ids = Some(args.split_off(..count).ok_or(mismatch)?);
        } else {
            chosen = Some(one_of(word, &REFERENCES).ok().filter(|_| chosen.is_none()).ok_or(Error::SYNTAX)?);
        }
    }
    Ok((chosen.unwrap_or_default(), ids.ok_or("ERR IDS option is required")?))
}

/// Removes entries. With a group, it takes only those that it can acknowledge there.
pub fn remove_counted(cx: &mut Context<'_>, key: &[u8], group: Option<&[u8]>, rest: Args<'_>) -> Outcome {
    const NOT_FOUND: i64 = -1;
    let stream = cx.keyspace.key(key).edit::<Stream>()?;
    let (references, ids) = counted_ids(rest)?;
    cx.out.array(ids.len());
    let Some(mut stream) = stream.filter(|stream| group.is_none_or(|name| stream.group(name).is_some()))
    else {
        ids.iter().for_each(|_| cx.out.int(NOT_FOUND));
        return Ok(());
    };
    let len = stream.len();
    for id in ids::all_exact(ids)? {
        let acknowledged = group.and_then(|name| stream.with_group(name, |_, group| group.acknowledge(id)));
        if acknowledged == Some(false) {
            cx.out.int(NOT_FOUND);
            continue;
        }
        stream.changed_quietly(None);
        cx.out.int(match stream.remove(id, references) {
            Removal::Absent if group.is_none() => NOT_FOUND,
            Removal::Removed | Removal::Absent => 1,
            Removal::Spared => 2,
        });
    }
    if stream.len() < len {
        stream.changed("xdel");
    }
    Ok(())
}

pub fn xsetid(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let too_small =
        |than: &str| Error::from(format!("ERR The ID specified in XSETID is smaller than {than}"));
    let (last_id, mut added, mut max_deleted) = (ids::exact(args[2])?, None, StreamId::MIN);
    for option in args[3..].chunks(2) {
        match (&*keyword(option[0]), option.get(1)) {
            (b"ENTRIESADDED", Some(count)) => {
                added = Some(not_below(0, count, "ERR entries_added must be positive")? as u64);
            }
            (b"MAXDELETEDID", Some(id)) => {
                let id = Some(ids::exact(id)?).filter(|id| *id <= last_id);
                max_deleted = id.ok_or_else(|| too_small("the provided max_deleted_entry_id"))?;
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let mut stream = cx.keyspace.key(args[1]).edit::<Stream>()?.ok_or(Error::NO_SUCH_KEY)?;
    let old = stream.log().history();
    if last_id < old.max_deleted_id {
        return Err(too_small("current max_deleted_entry_id"));
    }
    if stream.log().newest() <= Some(last_id) && added.is_some_and(|added| added < stream.len() as u64) {
        return Err(
            "ERR The entries_added specified in XSETID is smaller than the target stream length".into()
        );
    }
    let max_deleted_id = if max_deleted == StreamId::MIN { old.max_deleted_id } else { max_deleted };
    let entries_added = added.unwrap_or(old.entries_added);
    if !stream.set_history(History { last_id, max_deleted_id, entries_added }) {
        return Err(too_small("the target stream top item"));
    }
    stream.changed_quietly(Some("xsetid"));
    cx.out.ok();
    Ok(())
}
