//! Keys of any type.

use herdless_store::{Entry, Event, MAX_DATABASES, journal};

use crate::exec::advice::{Act, watch};
use crate::exec::args::keyword;
use crate::exec::wait::plain_reads;
use crate::exec::{Args, Category, Command, Context, Error, Family, Origin, Outcome, args, routing};

const SUMMED: &str = "request_policy:multi_shard response_policy:agg_sum";
const SAME_OBJECT: Error = Error::new("ERR source and destination objects are the same");

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", category: Category::KEYSPACE, commands: &[
    Command::new("del", -2, del, flags!(WRITE), &[key!(1 to -1 by 1: RM | DELETE)])
        .doc("key [key ...]", "Deletes keys, and voids their lease tokens even if they are absent.").tips(SUMMED),
    Command::new("unlink", -2, del, flags!(WRITE | FAST), &[key!(1 to -1 by 1: RM | DELETE)])
        .doc("key [key ...]", "The same as DEL, which also frees large values in the background.").tips(SUMMED),
    Command::new("exists", -2, exists, flags!(READONLY | FAST), &[key!(1 to -1 by 1: RO)])
        .doc("key [key ...]", "Counts the keys that exist.").tips(SUMMED),
    Command::new("touch", -2, touch, flags!(READONLY | FAST), &[key!(1 to -1 by 1: RO)])
        .doc("key [key ...]", "Marks keys as used, and counts those that exist.").tips(SUMMED),
    Command::new("type", 2, type_of, flags!(READONLY | FAST), &[key!(1: RO)])
        .doc("key", "Gives the type of a key's value."),
    Command::new("rename", 3, rename, flags!(WRITE), &[key!(1: RW | ACCESS | DELETE), key!(2: OW | UPDATE)])
        .doc("key newkey", "Renames a key, replacing whatever has the new name."),
    Command::new("renamenx", 3, renamenx, flags!(WRITE | FAST), &[key!(1: RW | ACCESS | DELETE), key!(2: OW | INSERT)])
        .doc("key newkey", "Renames a key if the new name is free."),
    Command::new("copy", -3, copy, flags!(WRITE | DENY_OOM | OWN_LOCKS), &[key!(1: RO | ACCESS), key!(2: OW | UPDATE)])
        .doc("source destination [DB destination-db] [REPLACE]", "Copies a key with its expiry."),
    Command::new("move", 3, move_key, flags!(WRITE | FAST | OWN_LOCKS), &[key!(1: RW | ACCESS | UPDATE)])
        .doc("key db", "Moves a key to another database if it is absent there."),
]};

fn del(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (mut deleted, is_guarded) = (0, cx.origin == Origin::Script && args.len() == 2);
    for key in &args[1..] {
        let is_refusal = plain_reads::is_refusal_of_stale(cx, key);
        let mut locked = cx.keyspace.key(key);
        if is_refusal && locked.drop_stale() {
            continue;
        }
        deleted += usize::from(locked.delete(Event::DEL));
        let hash = locked.hash();
        watch(cx, if is_guarded { Act::GuardedDelete } else { Act::Delete }, key, hash);
    }
    cx.out.count(deleted);
    Ok(())
}

fn exists(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.out.count(args[1..].iter().filter(|key| cx.keyspace.key(key).inspect().is_some()).count());
    Ok(())
}

fn touch(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.keyspace.set_touches(true);
    cx.out.count(args[1..].iter().filter(|key| cx.keyspace.key(key).read().is_some()).count());
    cx.keyspace.set_touches(!cx.session.no_touch);
    Ok(())
}

fn type_of(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.out.status(cx.keyspace.key(args[1]).inspect().map_or("none", Entry::type_name));
    Ok(())
}

/// Moves an entry with its lifetime. Gives `None` if the source is absent, and false if the destination is in
/// the way.
fn transfer(
    cx: &mut Context<'_>,
    from: &[u8],
    (db, to): (usize, &[u8]),
    replace: bool,
    events: [&'static str; 2],
) -> Option<bool> {
    let blocked = !replace && cx.keyspace.key_in(db, to).exists();
    let stays = blocked || (db, to) == (cx.session.db, from);
    let source = cx.keyspace.key(from);
    if source.exists() && stays {
        return Some(!blocked);
    }
    let bytes = source.get().map_or(0, Entry::value_bytes);
    // A replica has no fence, so it would store what is dropped here.
    let bytes = if cx.keyspace.key_in(db, to).is_fenced() { 0 } else { bytes };
    cx.keyspace.as_edits(bytes, |keyspace| {
        let entry = keyspace.key(from).take(Event::generic(events[0]))?;
        let (expiry, refresh) = (entry.expiry(), entry.refresh());
        keyspace.key_in(db, to).insert_anew(entry.relabel(to, expiry, refresh), Event::generic(events[1]));
        Some(true)
    })
}

fn rename(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    transfer(cx, args[1], (cx.session.db, args[2]), true, ["rename_from", "rename_to"])
        .ok_or(Error::NO_SUCH_KEY)?;
    cx.ok()
}

fn renamenx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let renamed = transfer(cx, args[1], (cx.session.db, args[2]), false, ["rename_from", "rename_to"]);
    cx.out.flag(renamed.ok_or(Error::NO_SUCH_KEY)?);
    Ok(())
}

/// The keys that a journalled `COPY` or `MOVE` in database `db` concerns, each with its database.
pub fn keys_across_databases<'a>(db: usize, words: Args<'a>) -> Option<[(usize, &'a [u8]); 2]> {
    let (&[b"copy", from, to, b"DB", other, b"REPLACE"] | &[b"move", from @ to, other]) = words else {
        return None;
    };
    Some([(db, from), (args::database(other, MAX_DATABASES).ok()?, to)])
}

fn journal_across_databases(cx: &mut Context<'_>, name: &str, words: Args<'_>) {
    if let Some(keys) = keys_across_databases(cx.session.db, words).filter(|_| cx.keyspace.owes_command()) {
        journal::record_command(cx.keyspace, name, &words[1..], keys.into_iter());
    }
}

fn move_key(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    routing::check_single_database(cx, "MOVE")?;
    let db = args::database(args[2], cx.worker.settings.databases)?;
    if db == cx.session.db {
        return Err(SAME_OBJECT);
    }
    cx.keyspace.lock_pair([(cx.session.db, args[1]), (db, args[1])]);
    let moved = transfer(cx, args[1], (db, args[1]), false, ["move_from", "move_to"]);
    journal_across_databases(cx, "move", &[b"move", args[1], args[2]]);
    cx.out.flag(moved == Some(true));
    Ok(())
}

fn copy(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (mut db, mut replace, mut options) = (cx.session.db, false, args[3..].iter());
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"REPLACE" => replace = true,
            b"DB" => db = args::database(args::value(&mut options)?, cx.worker.settings.databases)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if db != 0 {
        routing::check_single_database(cx, "Copying to another database")?;
    }
    let (source, destination) = ((cx.session.db, args[1]), (db, args[2]));
    if source == destination {
        return Err(SAME_OBJECT);
    }
    cx.keyspace.lock_pair([source, destination]);
    let free = replace || !cx.keyspace.key_in(db, args[2]).exists();
    let original = cx.keyspace.key(args[1]).into_read().filter(|_| free);
    let copy = original.map(|entry| entry.copy_as(args[2]));
    cx.out.flag(copy.is_some());
    if let Some(copy) = copy {
        cx.keyspace.as_edits(copy.value_bytes(), |keyspace| {
            keyspace.key_in(db, args[2]).insert_anew(copy, Event::generic("copy_to"))
        });
        let db = db.to_string();
        journal_across_databases(cx, "copy", &[b"copy", args[1], args[2], b"DB", db.as_bytes(), b"REPLACE"]);
    }
    Ok(())
}
