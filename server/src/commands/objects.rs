//! How a key is stored.

use herdless_protocol::parse_integer;
use herdless_store::{Entry, LockedKey};

use crate::exec::{Args, Category, Command, Context, Family, KeySpec, Outcome};

const KEY: &[KeySpec] = &[key!(2: RO)];
const VARIES: &str = "nondeterministic_output";
/// The longest string that Redis calls `embstr`.
const MAX_EMBEDDED_BYTES: usize = 44;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", category: Category::KEYSPACE, commands: &[
    Command::container("object", "Shows how a key is stored.", &[
        Command::new("object|encoding", 3, encoding, flags!(READONLY), KEY)
            .doc("key", "Gives Redis's name for the form of a value.").tips(VARIES),
        Command::new("object|freq", 3, |cx, args| usage(cx, args, true), flags!(READONLY), KEY)
            .doc("key", "Gives a key's logarithmic use count, under an lfu policy.").tips(VARIES),
        Command::new("object|idletime", 3, |cx, args| usage(cx, args, false), flags!(READONLY), KEY)
            .doc("key", "Gives the seconds since a key was used, under other policies.").tips(VARIES),
        Command::new("object|refcount", 3, |cx, args| describe(cx, args, |_| Ok(1)), flags!(READONLY), KEY)
            .doc("key", "Gives 1 for a key that exists.").tips(VARIES),
        Command::help("object|help"),
    ]),
]};

fn encoding(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let name = |entry: &Entry| match (entry.collection(), entry.string().unwrap_or_default()) {
        (Some(collection), _) => collection.encoding(),
        (None, string) if parse_integer(string).is_some() => "int",
        (None, string) if string.len() <= MAX_EMBEDDED_BYTES => "embstr",
        _ => "raw",
    };
    cx.out.bulk_or_nil(cx.keyspace.key(args[2]).inspect().map(name));
    Ok(())
}

/// Replies with a number about the key, or with nil if it is absent.
fn describe(
    cx: &mut Context<'_>,
    args: Args<'_>,
    number: impl FnOnce(&LockedKey<'_>) -> Outcome<u64>,
) -> Outcome {
    let mut locked = cx.keyspace.key(args[2]);
    let number = locked.inspect().is_some().then(|| number(&locked)).transpose()?;
    cx.out.int_or_nil(number.map(|number| number as i64));
    Ok(())
}

fn usage(cx: &mut Context<'_>, args: Args<'_>, frequency: bool) -> Outcome {
    let note = "Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust.";
    let lfu = cx.keyspace.config().eviction.is_lfu();
    let refusal =
        |reason: &str| Err(format!("ERR An LFU maxmemory policy is {reason} not tracked. {note}").into());
    describe(cx, args, |locked| match (frequency, lfu) {
        (true, true) => Ok(locked.frequency().map_or(0, u64::from)),
        (false, false) => Ok(locked.idle_seconds().unwrap_or(0)),
        (true, false) => refusal("not selected, access frequency"),
        (false, true) => refusal("selected, idle time"),
    })
}
