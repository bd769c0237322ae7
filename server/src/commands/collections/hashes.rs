//! Hash commands.

use herdless_collections::Hash;
use herdless_protocol::{Output, parse_integer};
use herdless_store::{Entry, Keyspace, LockedKey};

use super::sampling::hrandfield;
use super::scanning::scan;
use super::{DELETES, INSERTS, MEASURES, READS, READS_AND_UPDATES, UPDATES, integer, length, remove_each};
use crate::commands::long_double::LongDouble;
use crate::exec::advice::{Act, watch, watch_fields, watch_miss};
use crate::exec::reply::Repeats;
use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "hash", category: Category::HASH, commands: &[
    Command::new("hset", -4, hset, flags!(WRITE | DENY_OOM | FAST), UPDATES)
        .doc("key field value [field value ...]", "Sets fields, and counts the new ones."),
    Command::new("hmset", -4, hmset, flags!(WRITE | DENY_OOM | FAST), UPDATES)
        .doc("key field value [field value ...]", "Sets fields. An older form of HSET."),
    Command::new("hsetnx", 4, hsetnx, flags!(WRITE | DENY_OOM | FAST), INSERTS)
        .doc("key field value", "Sets a field unless it exists."),
    Command::new("hget", 3, hget, flags!(READONLY | FAST | AWAITS_LOAD), READS)
        .doc("key field", "Reads a field."),
    Command::new("hmget", -3, hmget, flags!(READONLY | FAST | AWAITS_LOAD), READS)
        .doc("key field [field ...]", "Reads several fields."),
    Command::new("hdel", -3, |cx, args| remove_each(cx, args, "hdel", Hash::remove), flags!(WRITE | FAST), DELETES)
        .doc("key field [field ...]", "Removes fields."),
    Command::new("hlen", 2, |cx, args| length(cx, args, Hash::len), flags!(READONLY | FAST), MEASURES)
        .doc("key", "Counts a hash's fields."),
    Command::new("hstrlen", 3, |cx, args| with_field(cx, args, |out, value| out.count(value.map_or(0, <[u8]>::len))), flags!(READONLY | FAST), MEASURES)
        .doc("key field", "Gives the length of a field's value."),
    Command::new("hexists", 3, |cx, args| with_field(cx, args, |out, value| out.flag(value.is_some())), flags!(READONLY | FAST), MEASURES)
        .doc("key field", "Says whether a field exists."),
    Command::new("hkeys", 2, |cx, args| list_all(cx, args, |out, field, _| out.bulk(field)), flags!(READONLY), READS)
        .doc("key", "Lists a hash's fields.").tips("nondeterministic_output_order"),
    Command::new("hvals", 2, |cx, args| list_all(cx, args, |out, _, value| out.bulk(value)), flags!(READONLY), READS)
        .doc("key", "Lists a hash's values.").tips("nondeterministic_output_order"),
    Command::new("hgetall", 2, hgetall, flags!(READONLY | AWAITS_LOAD), READS)
        .doc("key", "Reads a whole hash.").tips("nondeterministic_output_order"),
    Command::new("hincrby", 4, hincrby, flags!(WRITE | DENY_OOM | FAST), READS_AND_UPDATES)
        .doc("key field increment", "Adds an integer to a field."),
    Command::new("hincrbyfloat", 4, hincrbyfloat, flags!(WRITE | DENY_OOM | FAST), READS_AND_UPDATES)
        .doc("key field increment", "Adds a decimal number to a field."),
    Command::new("hrandfield", -2, hrandfield, flags!(READONLY), READS)
        .doc("key [count [WITHVALUES]]", "Picks fields at random; with repeats if the count is negative.").tips("nondeterministic_output"),
    Command::new("hscan", -3, |cx, args| scan(cx, args, "hash"), flags!(READONLY), READS)
        .doc("key cursor [MATCH pattern] [COUNT count] [NOVALUES]", "Walks a hash a page at a time.").tips("nondeterministic_output"),
]};

/// Returns how many fields are new.
fn set_fields(cx: &mut Context<'_>, args: Args<'_>, name: &str) -> Outcome<usize> {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::wrong_arity(name)) };
    let mut locked = cx.keyspace.key(args[1]);
    locked.expire_if_refreshed_early();
    let (key_hash, mut hash) = (locked.hash(), locked.edit_or_create::<Hash>()?);
    let added = pairs.iter().filter(|[field, value]| hash.insert(field, value)).count();
    hash.changed("hset");
    drop(hash);
    watch_fields(cx, args[1], key_hash);
    Ok(added)
}

fn hset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    set_fields(cx, args, "hset").map(|added| cx.out.count(added))
}

fn hmset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    set_fields(cx, args, "hmset").map(|_| cx.out.ok())
}

fn hsetnx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut locked = cx.keyspace.key(args[1]);
    locked.expire_if_refreshed_early();
    let (key_hash, mut hash) = (locked.hash(), locked.edit_or_create::<Hash>()?);
    let is_new = hash.get(args[2]).is_none();
    if is_new {
        hash.insert(args[2], args[3]);
        hash.changed("hset");
    }
    drop(hash);
    cx.out.flag(is_new);
    watch_fields(cx, args[1], key_hash);
    Ok(())
}

#[inline]
fn with_field(
    cx: &mut Context<'_>,
    args: Args<'_>,
    reply: impl FnOnce(&mut Output, Option<&[u8]>),
) -> Outcome {
    let now = cx.keyspace.unix_ms();
    let hash = cx.keyspace.key_for_fields(args[1]).read_collection::<Hash>()?;
    reply(cx.out, hash.and_then(|hash| hash.get_at(args[2], now)));
    Ok(())
}

/// Replies to a read that a load follows if it finds no hash.
#[inline]
fn read_cached(
    cx: &mut Context<'_>,
    key: &[u8],
    reach: impl for<'a> FnOnce(&'a mut Keyspace<'static>, &'a [u8]) -> LockedKey<'a>,
    reply: impl FnOnce(&mut Output, Option<&Hash>),
) -> Outcome {
    let locked = reach(cx.keyspace, key);
    let (key_hash, hash) = (locked.hash(), locked.read_collection::<Hash>()?);
    reply(cx.out, hash);
    if hash.is_none() {
        watch_miss(cx, key, key_hash);
    }
    Ok(())
}

fn hget(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let now = cx.keyspace.unix_ms();
    read_cached(cx, args[1], Keyspace::key_for_fields, |out, hash| {
        out.bulk_or_nil(hash.and_then(|hash| hash.get_at(args[2], now)))
    })
}

fn hmget(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    read_cached(cx, args[1], Keyspace::key_for_fields, |_, _| {})?;
    write_values(cx, args[1], &args[2..])
}

/// Replies with these fields of a key that the command has already read.
pub fn write_values(cx: &mut Context<'_>, key: &[u8], fields: Args<'_>) -> Outcome {
    let (now, hash) =
        (cx.keyspace.past_ms(), cx.keyspace.peek(key).map(Entry::as_collection::<Hash>).transpose()?);
    cx.out.array(fields.len());
    let mut repeats = Repeats::new(&cx.worker.settings, fields);
    for (index, field) in fields.iter().enumerate() {
        cx.out.bulk_or_nil(hash.and_then(|hash| hash.get_at(field, now)));
        repeats.check(cx.out, index)?;
    }
    Ok(())
}

fn list_all(cx: &mut Context<'_>, args: Args<'_>, write: impl Fn(&mut Output, &[u8], &[u8])) -> Outcome {
    let hash = cx.keyspace.key(args[1]).read_collection::<Hash>()?;
    cx.out.array(hash.map_or(0, Hash::len));
    hash.into_iter().flat_map(Hash::iter).for_each(|(field, value)| write(cx.out, field, value));
    Ok(())
}

fn hgetall(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    read_cached(cx, args[1], Keyspace::key, |out, hash| {
        out.map(hash.map_or(0, Hash::len));
        hash.into_iter().flat_map(Hash::iter).for_each(|(field, value)| out.named(field).bulk(value));
    })
}

fn hincrby(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let increment = integer(args[3])?;
    let locked = cx.keyspace.key(args[1]);
    let (key_hash, created, mut hash) = (locked.hash(), !locked.exists(), locked.edit_or_create::<Hash>()?);
    let old = hash.get(args[2]).map_or(Some(0), parse_integer).ok_or("ERR hash value is not an integer")?;
    let sum = old.checked_add(increment).ok_or("ERR increment or decrement would overflow")?;
    hash.update(args[2], itoa::Buffer::new().format(sum).as_bytes());
    hash.changed("hincrby");
    drop(hash);
    cx.out.int(sum);
    watch(cx, Act::Count { created }, args[1], key_hash);
    Ok(())
}

fn hincrbyfloat(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let increment = LongDouble::parse(args[3]).ok_or(Error::NOT_FLOAT)?;
    if !increment.is_finite() {
        return Err("ERR value is NaN or Infinity".into());
    }
    let mut hash = cx.keyspace.key(args[1]).edit_or_create::<Hash>()?;
    let old = hash.get(args[2]).map_or(Some(LongDouble::ZERO), LongDouble::parse);
    let sum = old.ok_or("ERR hash value is not a float")?.add_to_text(increment)?;
    hash.update(args[2], sum.as_bytes());
    hash.changed("hincrbyfloat");
    cx.out.bulk(sum);
    Ok(())
}
