//! `HSCAN`, `SSCAN` and `ZSCAN`.

use herdless_collections::Collection;
use herdless_protocol::{Output, format_double};

use crate::commands::scan_options::ScanOptions;
use crate::exec::args::cursor;
use crate::exec::{Args, Context, Error, Outcome};

fn write_page(
    out: &mut Output,
    options: &ScanOptions<'_>,
    next: u64,
    items: impl Iterator<Item = (impl AsRef<[u8]>, Option<impl AsRef<[u8]>>)>,
) {
    out.array(2);
    out.bulk_number(next);
    let (mark, mut written) = (out.mark(), 0);
    for (name, value) in items.filter(|(name, _)| options.matches(name.as_ref())) {
        out.bulk(name);
        written += 1;
        if let Some(value) = value.filter(|_| options.with_values) {
            out.bulk(value);
            written += 1;
        }
    }
    out.insert_header(mark, |out| out.array(written));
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
    let collection = entry.collection().filter(|collection| collection.type_name() == type_name);
    let collection = collection.ok_or(Error::WRONG_TYPE)?;
    let options = &ScanOptions::parse(&args[3..], Some(type_name))?;
    match collection {
        Collection::Hash(hash) => {
            let (next, pairs) = hash.scan(cursor, options.count);
            write_page(cx.out, options, next, pairs.map(|(field, value)| (field, Some(value))));
        }
        Collection::Set(set) => {
            let (next, members) = set.scan(cursor, options.count);
            write_page(cx.out, options, next, members.map(|member| (member, None::<&[u8]>)));
        }
        Collection::SortedSet(set) => {
            let (next, pairs) = set.scan(cursor, options.count);
            write_page(
                cx.out,
                options,
                next,
                pairs.map(|(member, score)| (member, Some(format_double(score)))),
            );
        }
        Collection::List(_) | Collection::Stream(_) => return Err(Error::WRONG_TYPE),
    }
    Ok(())
}
