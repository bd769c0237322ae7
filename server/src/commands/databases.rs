//! Whole databases: listing, counting, flushing and swapping.

use herdless_store::Glob;

use super::scan_options::ScanOptions;
use crate::exec::args::{integer, is, keyword};
use crate::exec::wait::Awaited;
use crate::exec::{Args, Category, Command, Context, Error, Family, Origin, Outcome, args, routing};

const FLUSH_TIPS: &str = "request_policy:all_shards response_policy:all_succeeded";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", category: Category::KEYSPACE, commands: &[
    Command::new("keys", 2, keys, flags!(READONLY | WHOLE_KEYSPACE), &[]).category(Category::DANGEROUS)
        .doc("pattern", "Lists the keys that match, with stale ones and those being loaded.")
        .tips("request_policy:all_shards nondeterministic_output_order"),
    Command::new("scan", -2, scan, flags!(READONLY | OWN_LOCKS), &[])
        .doc("cursor [MATCH pattern] [COUNT count] [TYPE type]", "Lists keys a few at a time, with stale ones and those being loaded.")
        .tips("nondeterministic_output request_policy:special response_policy:special"),
    Command::new("randomkey", 1, randomkey, flags!(READONLY | OWN_LOCKS), &[])
        .doc("", "Gives a random key.").tips("request_policy:all_shards response_policy:special nondeterministic_output"),
    Command::new("dbsize", 1, dbsize, flags!(READONLY | FAST | WHOLE_KEYSPACE), &[])
        .doc("", "Counts the keys of this database.").tips("request_policy:all_shards response_policy:agg_sum"),
    Command::new("flushdb", -1, |cx, args| flush(cx, args, [cx.session.db]), flags!(WRITE | WHOLE_KEYSPACE), &[])
        .category(Category::DANGEROUS).doc("[ASYNC | SYNC]", "Empties this database.").tips(FLUSH_TIPS),
    Command::new("flushall", -1, flushall, flags!(WRITE | WHOLE_KEYSPACE), &[])
        .category(Category::DANGEROUS).doc("[ASYNC | SYNC]", "Empties all databases.").tips(FLUSH_TIPS),
    Command::new("swapdb", 3, swapdb, flags!(WRITE | FAST | WHOLE_KEYSPACE), &[])
        .category(Category::DANGEROUS).doc("index1 index2", "Exchanges the keys of two databases."),
]};

fn keys(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (pattern, mark, mut found) = (Glob::new(args[1])?, cx.out.mark(), 0);
    cx.keyspace.scan(0, usize::MAX, |key, _| {
        if pattern.matches(key) {
            cx.out.bulk(key);
            found += 1;
        }
    });
    cx.out.insert_header(mark, |out| out.array(found));
    Ok(())
}

fn scan(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let cursor = args::cursor(args[1])?;
    let options = ScanOptions::parse(&args[2..], None)?;
    let (mark, mut found) = (cx.out.mark(), 0);
    let next = cx.keyspace.scan(cursor, options.count, |key, type_name| {
        let has_type = options.wanted_type.is_none_or(|wanted| is(wanted, type_name));
        if has_type && options.matches(key) {
            cx.out.bulk(key);
            found += 1;
        }
    });
    cx.out.insert_header(mark, |out| {
        out.array(2);
        out.bulk_number(next);
        out.array(found);
    });
    Ok(())
}

fn randomkey(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    // A few milliseconds' work. Among very many dead keys, others get their turns in between.
    let patience = if cx.origin == Origin::Client { 8192 } else { usize::MAX };
    let number = cx.session.command_number;
    let from = cx.session.random_key_search.take().filter(|(for_command, _)| *for_command == number);
    match cx.keyspace.random_key(from.map(|(_, shard)| shard), patience) {
        Ok(key) => cx.out.bulk_or_nil(key),
        Err(shard) => {
            cx.session.random_key_search = Some((number + 1, shard));
            cx.session.begin_wait(Awaited::Admission, Some(cx.keyspace.now().monotonic_us));
        }
    }
    Ok(())
}

fn dbsize(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.count(cx.keyspace.size(cx.session.db).keys);
    Ok(())
}

fn swapdb(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    routing::check_single_database(cx, "SWAPDB")?;
    for (arg, refusal) in [(args[1], "ERR invalid first DB index"), (args[2], "ERR invalid second DB index")]
    {
        integer(arg).ok().and_then(|number| i32::try_from(number).ok()).ok_or(refusal)?;
    }
    let databases = cx.worker.settings.databases;
    cx.keyspace.swap([args::database(args[1], databases)?, args::database(args[2], databases)?]);
    cx.server.trackers.invalidate_all(&cx.worker.outbox);
    cx.ok()
}

/// Checks `[ASYNC | SYNC]`. Either way the data is gone at once, and freed in the background.
pub fn is_flush_mode(options: Args<'_>) -> bool {
    options.len() <= 1 && options.iter().all(|mode| matches!(&*keyword(mode), b"ASYNC" | b"SYNC"))
}

fn flushall(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    flush(cx, args, cx.server.store.databases())?;
    cx.server.persistence.set_dump_aside();
    Ok(())
}

fn flush(cx: &mut Context<'_>, args: Args<'_>, databases: impl IntoIterator<Item = usize>) -> Outcome {
    if !is_flush_mode(&args[1..]) {
        return Err(Error::SYNTAX);
    }
    databases.into_iter().for_each(|db| cx.keyspace.flush(db));
    cx.server.trackers.invalidate_all(&cx.worker.outbox);
    cx.ok()
}
