//! HyperLogLogs: strings that estimate how many distinct elements they were shown.

use herdless_algorithms::hyperloglog::{self, EMPTY, Invalid, Sketch, Union};
use herdless_store::{Entry, Event, Ttl, Value};

use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "hyperloglog", category: Category::HYPERLOGLOG, commands: &[
    Command::new("pfadd", -2, pfadd, flags!(WRITE | DENY_OOM | FAST), &[key!(1: RW | INSERT)])
        .doc("key [element ...]", "Shows elements to a HyperLogLog, and says whether that changed it."),
    Command::new("pfcount", -2, pfcount, flags!(READONLY | MAY_REPLICATE), &[key!(1 to -1 by 1: RW | ACCESS)])
        .doc("key [key ...]", "Estimates how many distinct elements some HyperLogLogs were shown."),
    Command::new("pfmerge", -2, pfmerge, flags!(WRITE | DENY_OOM), &[key!(1: RW | ACCESS | INSERT), key!(2 to -1 by 1: RO | ACCESS)])
        .doc("destkey [source ...]", "Adds other HyperLogLogs to one."),
]};

/// `PFMERGE` sends it too.
const EVENT: &str = "pfadd";

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Error {
        Error::new(match invalid {
            Invalid::NotASketch => "WRONGTYPE Key is not a valid HyperLogLog string value.",
            Invalid::Corrupt => "INVALIDOBJ Corrupted HLL object detected",
        })
    }
}

/// A missing key counts as an empty sketch.
fn sketch_in(entry: Option<&Entry>) -> Outcome<Sketch<'_>> {
    Ok(Sketch::parse(entry.map_or(Ok(EMPTY), Entry::as_string)?)?)
}

fn pfadd(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut key = cx.keyspace.key(args[1]);
    let sketch = sketch_in(key.get())?;
    let grown = if sketch.is_dense() {
        None
    } else {
        let grown = sketch.with(&args[2..], cx.worker.settings.hll_sparse_max_bytes as usize)?;
        grown.or_else(|| (!key.exists()).then(|| EMPTY.into()))
    };
    if let Some(grown) = grown {
        key.set(Value::Bytes(&grown), Ttl::Keep, Event::string(EVENT));
        cx.out.flag(true);
        return Ok(());
    }
    // Even if nothing changes, this is a use of the key.
    let is_dense = sketch.is_dense();
    let mut string = key.edit_string(0)?;
    let changed = is_dense && hyperloglog::add_to_dense(string.bytes(), &args[2..]);
    if changed {
        string.changed(EVENT);
    }
    cx.out.flag(changed);
    Ok(())
}

fn add_all(cx: &mut Context<'_>, keys: Args<'_>, union: &mut Union) -> Outcome {
    for key in keys {
        if let Some(entry) = cx.keyspace.key(key).into_read() {
            union.add(sketch_in(Some(entry))?)?;
        }
    }
    Ok(())
}

fn pfcount(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count = if let [_, key] = args { count_one(cx, key)? } else { count_union(cx, &args[1..])? };
    cx.out.int(count);
    Ok(())
}

fn count_one(cx: &mut Context<'_>, key: &[u8]) -> Outcome<i64> {
    let mut key = cx.keyspace.key(key);
    let Some(entry) = key.read() else { return Ok(0) };
    let sketch = sketch_in(Some(entry))?;
    if let Some(count) = sketch.remembered_count() {
        return Ok(count);
    }
    let count = sketch.count()?;
    // The string means what it meant, so no client is told.
    let mut string = key.edit_string(0)?;
    hyperloglog::remember_count(string.bytes(), count);
    string.changed_quietly(None);
    Ok(count)
}

/// Apart, so that counting one key needs no room for a union on the stack.
#[inline(never)]
fn count_union(cx: &mut Context<'_>, keys: Args<'_>) -> Outcome<i64> {
    let mut union = Union::default();
    add_all(cx, keys, &mut union)?;
    Ok(union.count())
}

fn pfmerge(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut union = Union::default();
    // A dense destination takes in the rest where it lies.
    if let Some(entry) = cx.keyspace.key(args[1]).into_read()
        && let sketch = sketch_in(Some(entry))?
        && !sketch.is_dense()
    {
        union.add(sketch)?;
    }
    add_all(cx, &args[2..], &mut union)?;
    let mut key = cx.keyspace.key(args[1]);
    let sketch = sketch_in(key.get())?;
    if sketch.is_dense() {
        let mut string = key.edit_string(0)?;
        union.add_to_dense(string.bytes());
        string.changed(EVENT);
    } else {
        let merged = union.written_over(sketch, cx.worker.settings.hll_sparse_max_bytes as usize)?;
        key.set(Value::Bytes(&merged), Ttl::Keep, Event::string(EVENT));
    }
    cx.ok()
}
