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

bitflags::bitflags! {
    /// When a key or a hash's field takes a new expiry.
    #[derive(Clone, Copy)]
    pub struct Condition: u8 {
        const NX = 1;
        const XX = 1 << 1;
        const GT = 1 << 2;
        const LT = 1 << 3;
    }
}

impl Condition {
    pub fn named(keyword: &[u8]) -> Option<Condition> {
        Condition::from_name(str::from_utf8(keyword).ok()?)
    }

    pub fn allows(self, old: Option<i64>, new: i64) -> bool {
        let met = match old {
            None => Condition::NX | Condition::LT,
            Some(old) if new > old => Condition::XX | Condition::GT,
            Some(old) if new < old => Condition::XX | Condition::LT,
            Some(_) => Condition::XX,
        };
        met.contains(self)
    }
}

fn expire(cx: &mut Context<'_>, args: Args<'_>, unit: TimeUnit) -> Outcome {
    let mut condition = Condition::empty();
    for option in &args[3..] {
        let unsupported = || Error::quoting("ERR Unsupported option ", option, "");
        condition |= Condition::named(&keyword(option)).ok_or_else(unsupported)?;
    }
    if condition.contains(Condition::NX) && condition.iter().count() > 1 {
        return Err("ERR NX and XX, GT or LT options at the same time are not compatible".into());
    }
    if condition.contains(Condition::GT | Condition::LT) {
        return Err("ERR GT and LT options at the same time are not compatible".into());
    }
    let at =
        unit.to_unix_ms(integer(args[2])?, cx.keyspace.unix_ms()).ok_or_else(|| invalid_expiry(args[0]))?;
    let mut locked = cx.keyspace.key(args[1]);
    // An expiry in the past is a delete, which voids tokens even while the key is absent.
    let is_allowed = locked.get().is_none_or(|entry| condition.allows(entry.expiry(), at));
    cx.out.flag(locked.exists() && is_allowed);
    if is_allowed {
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
        (Some(Some(at)), Seconds) => seconds((at - now).max(0)),
        (Some(Some(at)), Millis) => (at - now).max(0),
        (Some(Some(at)), UnixSeconds) => seconds(at),
        (Some(Some(at)), UnixMillis) => at,
    });
    Ok(())
}
