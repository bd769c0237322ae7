//! Strings as numbers.

use herdless_store::{Entry, Event, Ttl, Value};

use super::long_double::LongDouble;
use crate::exec::advice::{Act, watch};
use crate::exec::args::integer;
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, KeySpec, Outcome};

const FLAGS: Flags = flags!(WRITE | DENY_OOM | FAST);
const KEY: &[KeySpec] = &[key!(1: RW | ACCESS | UPDATE)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", category: Category::STRING, commands: &[
    Command::new("incr", 2, |cx, args| add(cx, args[1], 1), FLAGS, KEY).doc("key", "Adds one to an integer."),
    Command::new("decr", 2, |cx, args| add(cx, args[1], -1), FLAGS, KEY).doc("key", "Takes one from an integer."),
    Command::new("incrby", 3, |cx, args| add(cx, args[1], integer(args[2])?), FLAGS, KEY).doc("key increment", "Adds to an integer."),
    Command::new("decrby", 3, decrby, FLAGS, KEY).doc("key decrement", "Takes from an integer."),
    Command::new("incrbyfloat", 3, incrbyfloat, FLAGS, KEY).doc("key increment", "Adds to a floating-point number."),
]};

fn add(cx: &mut Context<'_>, key: &[u8], amount: i64) -> Outcome {
    let mut locked = cx.keyspace.key(key);
    let (hash, created) = (locked.hash(), !locked.exists());
    let old = locked.get().map(Entry::as_string).transpose()?.map_or(Ok(0), integer)?;
    let new = old.checked_add(amount).ok_or("ERR increment or decrement would overflow")?;
    locked.set(Value::Bytes(itoa::Buffer::new().format(new).as_bytes()), Ttl::Keep, Event::string("incrby"));
    cx.out.int(new);
    watch(cx, Act::Count { created }, key, hash);
    Ok(())
}

fn decrby(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add(cx, args[1], integer(args[2])?.checked_neg().ok_or("ERR decrement would overflow")?)
}

fn incrbyfloat(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut locked = cx.keyspace.key(args[1]);
    let (hash, created) = (locked.hash(), !locked.exists());
    let old =
        locked.get().map(Entry::as_string).transpose()?.map_or(Some(LongDouble::ZERO), LongDouble::parse);
    let (old, amount) = old.zip(LongDouble::parse(args[2])).ok_or(Error::NOT_FLOAT)?;
    let new = old.add_to_text(amount)?;
    locked.set(Value::Bytes(new.as_bytes()), Ttl::Keep, Event::string("incrbyfloat"));
    cx.out.bulk(new);
    watch(cx, Act::Count { created }, args[1], hash);
    Ok(())
}
