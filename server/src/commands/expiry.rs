//! Setting and reading expiries.

use herdless_store::Entry;

use crate::exec::args::TimeUnit::*;
use crate::exec::args::{TimeUnit, integer, invalid_expiry, keyword};
use crate::exec::{Args, Category, Command, Context, Error, Family, KeySpec, Outcome};

const WRITTEN: &[KeySpec] = &[key!(1: RW | UPDATE)];
const READ: &[KeySpec] = &[key!(1: RO | ACCESS)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", category: Category::KEYSPACE, commands: &[
    Command::new("expire", -3, |cx, args| expire(cx, args, Seconds), flags!(WRITE | FAST), WRITTEN)
        .doc("key seconds [NX | XX | GT | LT]", "Has a key expire in some seconds."),
    Command::new("pexpire", -3, |cx, args| expire(cx, args, Millis), flags!(WRITE | FAST), WRITTEN)
        .doc("key milliseconds [NX | XX | GT | LT]", "Has a key expire in some milliseconds."),
    Command::new("expireat", -3, |cx, args| expire(cx, args, UnixSeconds), flags!(WRITE | FAST), WRITTEN)
        .doc("key unix-seconds [NX | XX | GT | LT]", "Has a key expire at a Unix second."),
    Command::new("pexpireat", -3, |cx, args| expire(cx, args, UnixMillis), flags!(WRITE | FAST), WRITTEN)
        .doc("key unix-milliseconds [NX | XX | GT | LT]", "Has a key expire at a Unix millisecond."),
    Command::new("persist", 2, persist, flags!(WRITE | FAST), WRITTEN)
        .doc("key", "Removes a key's expiry."),
    Command::new("ttl", 2, |cx, args| ttl(cx, args, Seconds), flags!(READONLY | FAST), READ)
        .doc("key", "Gives the seconds until a key expires.").tips("nondeterministic_output"),
    Command::new("pttl", 2, |cx, args| ttl(cx, args, Millis), flags!(READONLY | FAST), READ)
        .doc("key", "Gives the milliseconds until a key expires.").tips("nondeterministic_output"),
    Command::new("expiretime", 2, |cx, args| ttl(cx, args, UnixSeconds), flags!(READONLY | FAST), READ)
        .doc("key", "Gives the Unix second at which a key expires."),
    Command::new("pexpiretime", 2, |cx, args| ttl(cx, args, UnixMillis), flags!(READONLY | FAST), READ)
        .doc("key", "Gives the Unix millisecond at which a key expires."),
]};

fn expire(cx: &mut Context<'_>, args: Args<'_>, unit: TimeUnit) -> Outcome {
    let [mut nx, mut xx, mut gt, mut lt] = [false; 4];
    for option in &args[3..] {
        match &*keyword(option) {
            b"NX" => nx = true,
            b"XX" => xx = true,
            b"GT" => gt = true,
            b"LT" => lt = true,
            _ => return Err(Error::quoting("ERR Unsupported option ", option, "")),
        }
    }
    if nx && (xx || gt || lt) {
        return Err("ERR NX and XX, GT or LT options at the same time are not compatible".into());
    }
    if gt && lt {
        return Err("ERR GT and LT options at the same time are not compatible".into());
    }
    let at =
        unit.to_unix_ms(integer(args[2])?, cx.keyspace.unix_ms()).ok_or_else(|| invalid_expiry(args[0]))?;
    let mut locked = cx.keyspace.key(args[1]);
    let refused = match locked.get().map(Entry::expiry) {
        // An expiry in the past is a delete, which voids tokens even while the key is absent.
        None => false,
        Some(None) => xx || gt,
        Some(Some(old)) => nx || gt && at <= old || lt && at >= old,
    };
    cx.out.flag(locked.exists() && !refused);
    if !refused {
        locked.set_expiry(Some(at));
    }
    Ok(())
}

fn persist(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut locked = cx.keyspace.key(args[1]);
    let volatile = locked.get().is_some_and(Entry::is_volatile);
    if volatile {
        locked.set_expiry(None);
    }
    cx.out.flag(volatile);
    Ok(())
}

fn ttl(cx: &mut Context<'_>, args: Args<'_>, unit: TimeUnit) -> Outcome {
    let now = cx.keyspace.unix_ms();
    let seconds = |ms: i64| ms / 1000 + i64::from(ms % 1000 >= 500);
    cx.out.int(match (cx.keyspace.key(args[1]).inspect().map(Entry::expiry), unit) {
        (None, _) => -2,
        (Some(None), _) => -1,
        (Some(Some(at)), Seconds) => seconds(at - now),
        (Some(Some(at)), Millis) => at - now,
        (Some(Some(at)), UnixSeconds) => seconds(at),
        (Some(Some(at)), UnixMillis) => at,
    });
    Ok(())
}
