//! Commands on the expiries of hash fields. The store removes a field that is due before any command sees it.

mod options;

use herdless_collections::Hash;
use herdless_protocol::Output;
use herdless_store::{Edit, Entry, Ttl};

use self::options::{Access, condition_and_fields, deadline, only_fields};
use super::hashes::write_values;
use super::{POPS, READS, READS_AND_UPDATES, UPDATES};
use crate::exec::args::TimeUnit;
use crate::exec::args::TimeUnit::{Millis, Seconds, UnixMillis, UnixSeconds};
use crate::exec::{Args, Category, Command, Context, Family, Outcome};

const VARIES: &str = "nondeterministic_output";
const FIELDS: &str = "key FIELDS numfields field [field ...]";

// What is said of each field.
const ABSENT: i64 = -2;
const LASTING: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "hash", category: Category::HASH, commands: &[
    Command::new("hexpire", -6, |cx, args| expire(cx, args, Seconds), flags!(WRITE | FAST), UPDATES)
        .doc("key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", "Has fields expire after some seconds."),
    Command::new("hpexpire", -6, |cx, args| expire(cx, args, Millis), flags!(WRITE | FAST), UPDATES)
        .doc("key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", "Has fields expire after some milliseconds."),
    Command::new("hexpireat", -6, |cx, args| expire(cx, args, UnixSeconds), flags!(WRITE | FAST), UPDATES)
        .doc("key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", "Has fields expire at a Unix second."),
    Command::new("hpexpireat", -6, |cx, args| expire(cx, args, UnixMillis), flags!(WRITE | FAST), UPDATES)
        .doc("key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", "Has fields expire at a Unix millisecond."),
    Command::new("httl", -5, |cx, args| report(cx, args, Seconds), flags!(READONLY | FAST), READS)
        .doc(FIELDS, "Gives the seconds that fields have left.").tips(VARIES),
    Command::new("hpttl", -5, |cx, args| report(cx, args, Millis), flags!(READONLY | FAST), READS)
        .doc(FIELDS, "Gives the milliseconds that fields have left.").tips(VARIES),
    Command::new("hexpiretime", -5, |cx, args| report(cx, args, UnixSeconds), flags!(READONLY | FAST), READS)
        .doc(FIELDS, "Gives the Unix second at which fields expire."),
    Command::new("hpexpiretime", -5, |cx, args| report(cx, args, UnixMillis), flags!(READONLY | FAST), READS)
        .doc(FIELDS, "Gives the Unix millisecond at which fields expire."),
    Command::new("hpersist", -5, hpersist, flags!(WRITE | FAST), UPDATES)
        .doc(FIELDS, "Removes fields' expiries."),
    Command::new("hgetex", -5, hgetex, flags!(WRITE | FAST), READS_AND_UPDATES)
        .doc("key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] FIELDS numfields field [field ...]",
            "Reads fields, and sets or removes their expiries."),
    Command::new("hsetex", -6, hsetex, flags!(WRITE | DENY_OOM | FAST), UPDATES)
        .doc("key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL] FIELDS numfields field value [field value ...]",
            "Sets fields with an expiry."),
    Command::new("hgetdel", -5, hgetdel, flags!(WRITE | FAST), POPS)
        .doc(FIELDS, "Reads fields and removes them."),
]};

/// Lets `change` work on each field that exists, given its index, and hands each verdict to `say`.
fn change_each(
    mut hash: Option<Edit<'_, Hash>>,
    fields: Args<'_>,
    event: &'static str,
    change: impl Fn(&mut Hash, &[u8], usize) -> i64,
    mut say: impl FnMut(i64),
) {
    let mut changed = false;
    for field in fields {
        let found = hash.as_deref_mut().and_then(|hash| Some((hash.index_of(field)?, hash)));
        let verdict = found.map_or(ABSENT, |(index, hash)| change(hash, field, index));
        changed |= verdict >= CHANGED;
        say(verdict);
    }
    hash.iter_mut().filter(|_| changed).for_each(|hash| hash.changed(event));
}

fn set_expiry(hash: &mut Hash, index: usize, expiry: Option<i64>) -> i64 {
    if expiry.or(hash.expiry(index)).is_none() {
        return LASTING;
    }
    hash.set_expiry(index, expiry);
    CHANGED
}

fn expire(cx: &mut Context<'_>, args: Args<'_>, unit: TimeUnit) -> Outcome {
    let (at, past) = (deadline(cx, args[2], unit, args[0]), cx.keyspace.past_ms());
    let (hash, at) = (cx.keyspace.key(args[1]).edit()?, at?);
    let (condition, fields) = condition_and_fields(&args[3..])?;
    let change = |hash: &mut Hash, field: &[u8], index| match condition.allows(hash.expiry(index), at) {
        false => REFUSED,
        true if at > past => set_expiry(hash, index, Some(at)),
        true => {
            hash.remove(field);
            DELETED
        }
    };
    cx.out.array(fields.len());
    let event = if at > past { "hexpire" } else { "hdel" };
    change_each(hash, fields, event, change, |verdict| cx.out.int(verdict));
    Ok(())
}

fn hpersist(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (hash, fields) = (cx.keyspace.key(args[1]).edit()?, only_fields(args)?);
    cx.out.array(fields.len());
    let persist = |hash: &mut Hash, _: &[u8], index| set_expiry(hash, index, None);
    change_each(hash, fields, "hpersist", persist, |verdict| cx.out.int(verdict));
    Ok(())
}

fn report(cx: &mut Context<'_>, args: Args<'_>, unit: TimeUnit) -> Outcome {
    let since = if matches!(unit, Seconds | Millis) { cx.keyspace.unix_ms() } else { 0 };
    let in_unit = |ms: i64| if matches!(unit, Seconds | UnixSeconds) { (ms + 999) / 1000 } else { ms };
    let (hash, fields) = (cx.keyspace.key(args[1]).read_collection::<Hash>()?, only_fields(args)?);
    cx.out.array(fields.len());
    for field in fields {
        let expiry = hash.and_then(|hash| Some(hash.expiry(hash.index_of(field)?)));
        cx.out.int(expiry.map_or(ABSENT, |expiry| expiry.map_or(LASTING, |at| in_unit(at - since))));
    }
    Ok(())
}

/// Replies with the fields' values, and removes them.
fn take(out: &mut Output, mut hash: Option<Edit<'_, Hash>>, fields: Args<'_>) {
    let mut removed = false;
    out.array(fields.len());
    for field in fields {
        out.bulk_or_nil(hash.as_deref().and_then(|hash| hash.get(field)));
        removed |= hash.as_deref_mut().is_some_and(|hash| hash.remove(field));
    }
    hash.iter_mut().filter(|_| removed).for_each(|hash| hash.changed("hdel"));
}

fn hgetdel(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    take(cx.out, cx.keyspace.key(args[1]).edit()?, only_fields(args)?);
    Ok(())
}

fn hgetex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let past = cx.keyspace.past_ms();
    cx.keyspace.key(args[1]).read().map(Entry::as_collection::<Hash>).transpose()?;
    let Access { lifetime, fields, .. } = Access::parse(cx, args, false)?;
    let (expiry, event) = match lifetime {
        None | Some(Ttl::Keep) => return write_values(cx, args[1], fields),
        Some(Ttl::At(at)) if at <= past => {
            take(cx.out, cx.keyspace.key(args[1]).edit()?, fields);
            return Ok(());
        }
        Some(Ttl::At(at)) => (Some(at), "hexpire"),
        Some(Ttl::Never) => (None, "hpersist"),
    };
    write_values(cx, args[1], fields)?;
    let hash = cx.keyspace.key(args[1]).edit()?;
    change_each(hash, fields, event, |hash, _, index| set_expiry(hash, index, expiry), drop);
    Ok(())
}

fn hsetex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let past = cx.keyspace.past_ms();
    let Access { lifetime, must_exist, fields } = Access::parse(cx, args, true)?;
    let (mut hash, (pairs, _)) = (cx.keyspace.key(args[1]).edit_or_create::<Hash>()?, fields.as_chunks());
    let allowed =
        must_exist.is_none_or(|wanted| pairs.iter().all(|[field, _]| hash.get(field).is_some() == wanted));
    cx.out.flag(allowed);
    if !allowed {
        return Ok(());
    }
    for [field, value] in pairs {
        match lifetime.unwrap_or(Ttl::Never) {
            Ttl::Never => hash.insert(field, value),
            Ttl::Keep => hash.update(field, value),
            Ttl::At(at) if at > past => hash.insert_until(field, value, at),
            Ttl::At(_) => hash.remove(field),
        };
    }
    hash.changed("hset");
    if let Some(Ttl::At(at)) = lifetime {
        hash.changed(if at > past { "hexpire" } else { "hdel" });
    }
    Ok(())
}
