//! One key's value, in and out.

use herdless_rdb as rdb;
use herdless_rdb::write::Source;
use herdless_store::{Event, Ttl};

use crate::exec::args::{TimeUnit, integer, keyword};
use crate::exec::reply::write_derived;
use crate::exec::stats::Stat;
use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome, args};
use crate::persistence::with_stored;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", category: Category::KEYSPACE, commands: &[
    Command::new("dump", 2, dump, flags!(READONLY), &[key!(1: RO | ACCESS)])
        .doc("key", "Gives a key's value in the form that RESTORE takes.").tips("nondeterministic_output"),
    Command::new("restore", -4, restore, flags!(WRITE | DENY_OOM), &[key!(1: OW | UPDATE)]).category(Category::DANGEROUS)
        .doc("key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
            "Creates a key from what DUMP gave, here or in Redis or Valkey."),
]};

fn dump(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match cx.keyspace.key(args[1]).into_read().map(|entry| (entry, entry.collection())) {
        Some((_, Some(collection))) => cx.out.bulk(rdb::dump(Source::Collection(collection))),
        Some((entry, None)) => {
            write_derived(cx.out, entry, |string| rdb::dump(Source::String(string)).into())
        }
        None => cx.out.nil(),
    }
    Ok(())
}

fn refusal(error: rdb::Error) -> Error {
    Error::new(match error {
        rdb::Error::Checksum | rdb::Error::Version(_) => "ERR DUMP payload version or checksum are wrong",
        rdb::Error::TooLarge => "ERR DUMP payload exceeds maximum allowed size (proto-max-bulk-len)",
        _ => "ERR Bad data format",
    })
}

fn restore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (mut replace, mut unit, mut idle_seconds, mut frequency) = (false, TimeUnit::Millis, None, None);
    let mut options = args[4..].iter();
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"REPLACE" => replace = true,
            b"ABSTTL" => unit = TimeUnit::UnixMillis,
            b"IDLETIME" if frequency.is_none() => {
                let seconds = u64::try_from(integer(args::value(&mut options)?)?);
                idle_seconds = Some(seconds.map_err(|_| "ERR Invalid IDLETIME value, must be >= 0")?);
            }
            b"FREQ" if idle_seconds.is_none() => {
                let count = u8::try_from(integer(args::value(&mut options)?)?);
                frequency = Some(count.map_err(|_| "ERR Invalid FREQ value, must be >= 0 and <= 255")?);
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    let (now, max_bytes) = (cx.keyspace.unix_ms(), cx.max_value_bytes());
    let mut locked = cx.keyspace.key(args[1]);
    if locked.exists() && !replace {
        return Err("BUSYKEY Target key name already exists.".into());
    }
    let ttl = match integer(args[2])? {
        ..0 => return Err("ERR Invalid TTL value, must be >= 0".into()),
        0 => Ttl::Never,
        amount => Ttl::At(unit.to_unix_ms(amount, now).ok_or_else(|| args::invalid_expiry(args[0]))?),
    };
    cx.worker.tally.add(Stat::Restores as usize, 1);
    let decoded = rdb::restore(args[3], max_bytes).map_err(refusal)?;
    with_stored(decoded, |value| locked.set(value, ttl, Event::generic("restore")))
        .map_err(|foreign| format!("ERR DUMP payload holds {foreign}, which herdless does not support"))?;
    locked.set_use(idle_seconds, frequency);
    cx.ok()
}
