//! Whole strings: `GET`, `SET` and their variants.

use herdless_store::{Entry, Event, KeyHash, LockedKey, Ttl, Value};

use super::set_options::{Comparison, OptionsOf, SetOptions, digest};
use crate::exec::advice::{Act, watch, watch_miss};
use crate::exec::args::{TimeUnit, keyword};
use crate::exec::reply::{Repeats, write_string};
use crate::exec::wait::plain_reads;
use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome};

const MULTI_WRITE: &str = "request_policy:multi_shard response_policy:all_succeeded";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", category: Category::STRING, commands: &[
    Command::new("get", 2, get, flags!(READONLY | FAST | AWAITS_LOAD), &[key!(1: RO | ACCESS)])
        .shortcut(get_fast)
        .doc("key", "Gets a string."),
    Command::new("set", -3, set, flags!(WRITE | DENY_OOM | QUICK), &[key!(1: RW | ACCESS | UPDATE | VARIABLE_FLAGS)])
        .doc("key value [NX | XX | IFEQ old-value | IFNE old-value | IFDEQ digest | IFDNE digest] [GET] \
              [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
             "Stores a string, whatever the key held."),
    Command::new("setnx", 3, setnx, flags!(WRITE | DENY_OOM | FAST), &[key!(1: OW | INSERT)])
        .doc("key value", "Stores a string if the key is absent."),
    Command::new("setex", 4, |cx, args| setex(cx, args, TimeUnit::Seconds), flags!(WRITE | DENY_OOM | QUICK), &[key!(1: OW | UPDATE)])
        .doc("key seconds value", "Stores a string for some seconds."),
    Command::new("psetex", 4, |cx, args| setex(cx, args, TimeUnit::Millis), flags!(WRITE | DENY_OOM | QUICK), &[key!(1: OW | UPDATE)])
        .doc("key milliseconds value", "Stores a string for some milliseconds."),
    Command::new("getset", 3, getset, flags!(WRITE | DENY_OOM | FAST), &[key!(1: RW | ACCESS | UPDATE)])
        .doc("key value", "Stores a string and gives the old one."),
    Command::new("getdel", 2, getdel, flags!(WRITE | FAST), &[key!(1: RW | ACCESS | DELETE)])
        .doc("key", "Gets a string and deletes its key."),
    Command::new("getex", -2, getex, flags!(WRITE | FAST), &[key!(1: RW | ACCESS | UPDATE)])
        .doc("key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST]",
             "Gets a string and changes its expiry."),
    Command::new("mget", -2, mget, flags!(READONLY | FAST | AWAITS_LOAD), &[key!(1 to -1 by 1: RO | ACCESS)])
        .doc("key [key ...]", "Gets several strings at one instant.").tips("request_policy:multi_shard"),
    Command::new("mset", -3, mset, flags!(WRITE | DENY_OOM), &[key!(1 to -1 by 2: OW | UPDATE)])
        .doc("key value [key value ...]", "Stores several strings at one instant.").tips(MULTI_WRITE),
    Command::new("msetnx", -3, msetnx, flags!(WRITE | DENY_OOM), &[key!(1 to -1 by 2: OW | INSERT)])
        .doc("key value [key value ...]", "Stores several strings if all their keys are absent."),
    Command::new("msetex", -4, msetex, flags!(WRITE | DENY_OOM), &[key!(count at 1 by 2: OW | UPDATE)])
        .doc("numkeys key value [key value ...] [NX | XX] \
              [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
             "Stores several strings with one expiry.").tips(MULTI_WRITE),
    Command::new("delex", -2, delex, flags!(WRITE | FAST), &[key!(1: RW | DELETE | VARIABLE_FLAGS)])
        .doc("key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]", "Deletes a key if its string passes a test."),
    Command::new("digest", 2, digest_of, flags!(READONLY | FAST), &[key!(1: RO | ACCESS)])
        .doc("key", "Gives the XXH3 hash of a string, for IFDEQ and IFDNE."),
]};

/// The entry, counted as a read, if it holds a string. A write that finds none, as of a lock, is no fill of a miss.
#[inline]
fn read_string<'s>(locked: &'s mut LockedKey<'_>) -> Outcome<Option<&'s Entry>> {
    let entry = if locked.exists() { locked.read() } else { locked.inspect() };
    if entry.is_some_and(|entry| entry.collection().is_some()) { Err(Error::WRONG_TYPE) } else { Ok(entry) }
}

#[inline]
fn store(locked: &mut LockedKey<'_>, value: &[u8], ttl: Ttl) {
    locked.set(Value::Bytes(value), ttl, Event::SET);
    if matches!(ttl, Ttl::At(_)) && locked.exists() {
        locked.notify(Event::EXPIRE);
    }
}

/// An update that finds nothing still says that the origin has changed, so it voids the key's tokens.
fn void_if_absent(locked: &mut LockedKey<'_>) {
    if !locked.exists() {
        locked.delete(Event::DEL);
    }
}

#[inline(always)]
fn get_fast(cx: &mut Context<'_>, key: &[u8], hash: KeyHash) -> bool {
    cx.keyspace.read_fast(key, hash, |entry| write_string(cx.out, Some(entry)))
}

fn get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    // A key is tracked under the lock under which it was read, or a write in between would go untold.
    if cx.keyspace.is_contended()
        && !cx.session.tracks_reads()
        && cx.keyspace.hash_for_fast_read(args[1]).is_some_and(|hash| get_fast(cx, args[1], hash))
    {
        return Ok(());
    }
    let mut locked = cx.keyspace.key(args[1]);
    if locked.exists() {
        write_string(cx.out, read_string(&mut locked)?);
        return Ok(());
    }
    let hash = locked.hash();
    locked.read();
    if !plain_reads::write_handed_over(cx, args[1]) {
        cx.out.nil();
        watch_miss(cx, args[1], hash);
    }
    Ok(())
}

fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match SetOptions::usual(&args[3..]) {
        Some(options) => set_with(cx, args, options),
        None => set_with(cx, args, SetOptions::parse(&args[3..], OptionsOf::Set)?),
    }
}

/// Inlined, so that the usual options get a copy without the others' branches.
#[inline(always)]
fn set_with(cx: &mut Context<'_>, args: Args<'_>, options: SetOptions<'_>) -> Outcome {
    let ttl = options.ttl(cx.keyspace.unix_ms(), args[0])?.unwrap_or(Ttl::Never);
    let mut locked = cx.keyspace.key(args[1]);
    if options.only_absent {
        locked.expire_if_refreshed_early();
    }
    if options.get {
        write_string(cx.out, read_string(&mut locked)?);
    }
    let needs_old =
        options.only_present || options.comparison.is_some_and(|(comparison, _)| comparison.equal);
    let passes = match (locked.get(), options.comparison) {
        (None, _) => !needs_old,
        (Some(_), _) if options.only_absent => false,
        (Some(old), Some((comparison, operand))) => comparison.passes(old.as_string()?, operand)?,
        (Some(_), None) => true,
    };
    let is_fenced_add = options.only_absent && locked.is_fenced();
    if passes {
        store(&mut locked, args[2], ttl)
    } else {
        void_if_absent(&mut locked)
    }
    match (options.get, passes) {
        (true, _) => {}
        (false, true) => cx.out.ok(),
        (false, false) => cx.out.nil(),
    }
    let hash = locked.hash();
    if options.only_absent {
        watch(cx, Act::Add { stored: passes }, args[1], hash);
    } else if passes {
        watch(cx, Act::Write, args[1], hash);
    } else if !locked.exists() {
        watch(cx, Act::Delete, args[1], hash);
    }
    if is_fenced_add {
        plain_reads::note_fenced_add(cx, args[1]);
    }
    Ok(())
}

fn setnx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut locked = cx.keyspace.key(args[1]);
    locked.expire_if_refreshed_early();
    let is_fenced = locked.is_fenced();
    let (hash, stored) = (locked.hash(), !locked.exists());
    cx.out.flag(stored);
    if stored {
        store(&mut locked, args[2], Ttl::Never);
    }
    watch(cx, Act::Add { stored }, args[1], hash);
    if is_fenced {
        plain_reads::note_fenced_add(cx, args[1]);
    }
    Ok(())
}

fn setex(cx: &mut Context<'_>, args: Args<'_>, unit: TimeUnit) -> Outcome {
    let at = unit.read(args[2], cx.keyspace.unix_ms(), args[0])?;
    let mut locked = cx.keyspace.key(args[1]);
    store(&mut locked, args[3], Ttl::At(at));
    let hash = locked.hash();
    watch(cx, Act::Write, args[1], hash);
    cx.ok()
}

fn getset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut locked = cx.keyspace.key(args[1]);
    write_string(cx.out, read_string(&mut locked)?);
    store(&mut locked, args[2], Ttl::Never);
    let hash = locked.hash();
    watch(cx, Act::Write, args[1], hash);
    Ok(())
}

fn getdel(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut locked = cx.keyspace.key(args[1]);
    write_string(cx.out, read_string(&mut locked)?);
    locked.delete(Event::DEL);
    let hash = locked.hash();
    watch(cx, Act::Delete, args[1], hash);
    Ok(())
}

fn getex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let ttl = SetOptions::parse(&args[2..], OptionsOf::GetEx)?.ttl(cx.keyspace.unix_ms(), args[0]);
    let mut locked = cx.keyspace.key(args[1]);
    write_string(cx.out, read_string(&mut locked)?);
    let (hash, is_miss) = (locked.hash(), !locked.exists());
    match ttl {
        Ok(Some(Ttl::At(at))) => locked.set_expiry(Some(at)),
        Ok(Some(Ttl::Never)) if locked.get().is_some_and(Entry::is_volatile) => locked.set_expiry(None),
        // Redis looks at the key before the time.
        Err(error) if locked.exists() => return Err(error),
        _ => {}
    }
    if is_miss {
        watch_miss(cx, args[1], hash);
    }
    Ok(())
}

fn mget(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if plain_reads::protects_batch(cx) {
        return plain_reads::mget(cx, &args[1..]);
    }
    cx.out.array(args.len() - 1);
    let mut repeats = Repeats::new(&cx.worker.settings, &args[1..]);
    for (index, key) in args[1..].iter().enumerate() {
        let mut locked = cx.keyspace.key(key);
        let (hash, entry) = (locked.hash(), locked.read());
        write_string(cx.out, entry);
        if entry.is_none() {
            watch_miss(cx, key, hash);
        }
        repeats.check(cx.out, index)?;
    }
    Ok(())
}

fn pairs<'a>(args: Args<'a>, command: &str) -> Outcome<&'a [[&'a [u8]; 2]]> {
    match args[1..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Error::wrong_arity(command)),
    }
}

/// For a write of several keys that was refused.
fn watch_all(cx: &mut Context<'_>, pairs: &[[&[u8]; 2]], act: Act) {
    for [key, _] in pairs {
        let hash = cx.keyspace.key(key).hash();
        watch(cx, act, key, hash);
    }
}

fn store_all(cx: &mut Context<'_>, pairs: &[[&[u8]; 2]], ttl: Ttl, act: Act) {
    let expires_later = matches!(ttl, Ttl::At(at) if at > cx.keyspace.past_ms());
    for [key, value] in pairs {
        let mut locked = cx.keyspace.key(key);
        // Redis has these two events the other way round here than in SET.
        locked.set(Value::Bytes(value), ttl, if expires_later { Event::EXPIRE } else { Event::SET });
        if expires_later {
            locked.notify(Event::SET);
        }
        let hash = locked.hash();
        watch(cx, act, key, hash);
    }
}

fn mset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    store_all(cx, pairs(args, "mset")?, Ttl::Never, Act::Write);
    cx.ok()
}

fn msetnx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    set_all(cx, pairs(args, "msetnx")?, SetOptions::parse(&[b"NX"], OptionsOf::MSetEx)?, args[0])
}

fn msetex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count =
        herdless_protocol::parse_integer(args[1]).filter(|count| (1..=i64::from(i32::MAX)).contains(count));
    let count = count.ok_or("ERR invalid numkeys value")? as usize;
    let (pairs, options) =
        args[2..].split_at_checked(count * 2).ok_or("ERR wrong number of key-value pairs")?;
    set_all(cx, pairs.as_chunks().0, SetOptions::parse(options, OptionsOf::MSetEx)?, args[0])
}

/// Stores all the pairs or, if the options refuse a key, none.
fn set_all(cx: &mut Context<'_>, pairs: &[[&[u8]; 2]], options: SetOptions<'_>, command: &[u8]) -> Outcome {
    let ttl = options.ttl(cx.keyspace.unix_ms(), command)?.unwrap_or(Ttl::Never);
    if options.only_absent {
        pairs.iter().for_each(|[key, _]| cx.keyspace.key(key).expire_if_refreshed_early());
    }
    let refuses = |exists: bool| if exists { options.only_absent } else { options.only_present };
    let passes = !pairs.iter().any(|[key, _]| refuses(cx.keyspace.key(key).exists()));
    if passes {
        store_all(cx, pairs, ttl, if options.only_absent { Act::Add { stored: true } } else { Act::Write });
    } else if options.only_present {
        pairs.iter().for_each(|[key, _]| void_if_absent(&mut cx.keyspace.key(key)));
        watch_all(cx, pairs, Act::Delete);
    } else {
        watch_all(cx, pairs, Act::Add { stored: false });
    }
    cx.out.flag(passes);
    Ok(())
}

fn delex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut locked = cx.keyspace.key(args[1]);
    let passes = match (&args[2..], locked.get()) {
        ([], _) | ([_, _], None) => true,
        ([test, operand], Some(old)) => {
            let old = old.string().ok_or("ERR Key should be of string type if conditions are specified")?;
            let comparison = Comparison::named(&keyword(test))
                .ok_or("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")?;
            comparison.passes(old, operand)?
        }
        _ => return Err(Error::wrong_arity("delex")),
    };
    cx.out.flag(passes && locked.delete(Event::DEL));
    if passes {
        let hash = locked.hash();
        watch(cx, if args.len() > 2 { Act::GuardedDelete } else { Act::Delete }, args[1], hash);
    }
    Ok(())
}

fn digest_of(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.out.bulk_or_nil(cx.keyspace.key(args[1]).read_string()?.map(digest));
    Ok(())
}
