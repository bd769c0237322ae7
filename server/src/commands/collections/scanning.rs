//! `HSCAN`, `SSCAN` and `ZSCAN`.

use herdless_collections::Collection;
use herdless_protocol::{Output, format_double};
use herdless_store::Glob;

use super::{integer, is};
use crate::exec::args::cursor;
use crate::exec::{Args, Context, Error, Outcome};

struct Options {
    pattern: Option<Glob>,
    count: usize,
    with_values: bool,
}

impl Options {
    fn parse(mut args: Args<'_>, is_hash: bool) -> Outcome<Options> {
        let mut options = Options { pattern: None, count: 10, with_values: true };
        loop {
            args = match args {
                [] => return Ok(options),
                [word, count, rest @ ..] if is(word, "COUNT") => {
                    options.count = usize::try_from(integer(count)?)
                        .ok()
                        .filter(|&count| count > 0)
                        .ok_or(Error::SYNTAX)?;
                    rest
                }
                [word, pattern, rest @ ..] if is(word, "MATCH") => {
                    // In Redis, a lone star is the one pattern that matches the empty string too.
                    options.pattern = (*pattern != b"*").then(|| Glob::new(pattern)).transpose()?;
                    rest
                }
                [word, ..] if is(word, "NOVALUES") && !is_hash => {
                    return Err("ERR NOVALUES option can only be used in HSCAN".into());
                }
                [word, rest @ ..] if is(word, "NOVALUES") => {
                    options.with_values = false;
                    rest
                }
                _ => return Err(Error::SYNTAX),
            };
        }
    }

    fn write_page(
        &self,
        out: &mut Output,
        next: u64,
        items: impl Iterator<Item = (impl AsRef<[u8]>, Option<impl AsRef<[u8]>>)>,
    ) {
        out.array(2);
        out.bulk_number(next);
        let (mark, mut written) = (out.mark(), 0);
        for (name, value) in
            items.filter(|(name, _)| self.pattern.as_ref().is_none_or(|glob| glob.matches(name.as_ref())))
        {
            out.bulk(name);
            written += 1;
            if let Some(value) = value.filter(|_| self.with_values) {
                out.bulk(value);
                written += 1;
            }
        }
        out.insert_header(mark, |out| out.array(written));
    }
}

/// Scans the collection at the first key, which must be a `type_name`.
pub fn scan(cx: &mut Context<'_>, args: Args<'_>, type_name: &str) -> Outcome {
    let cursor = cursor(args[2])?;
    let Some(entry) = cx.keyspace.key(args[1]).into_read() else {
        cx.out.array(2);
        cx.out.bulk("0");
        cx.out.array(0);
        return Ok(());
    };
    let collection = entry
        .collection()
        .filter(|collection| collection.type_name() == type_name)
        .ok_or(Error::WRONG_TYPE)?;
    let options = Options::parse(&args[3..], matches!(collection, Collection::Hash(_)))?;
    match collection {
        Collection::Hash(hash) => {
            let (next, pairs) = hash.scan(cursor, options.count);
            options.write_page(cx.out, next, pairs.map(|(field, value)| (field, Some(value))));
        }
        Collection::Set(set) => {
            let (next, members) = set.scan(cursor, options.count);
            options.write_page(cx.out, next, members.map(|member| (member, None::<&[u8]>)));
        }
        Collection::SortedSet(set) => {
            let (next, pairs) = set.scan(cursor, options.count);
            options.write_page(
                cx.out,
                next,
                pairs.map(|(member, score)| (member, Some(format_double(score)))),
            );
        }
        Collection::List(_) | Collection::Stream(_) => return Err(Error::WRONG_TYPE),
    }
    Ok(())
}
