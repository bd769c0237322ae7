//! `MULTI` and `EXEC`.
//!
//! A transaction whose commands all name their keys locks just those shards. Any other takes the whole keyspace,
//! and so does one that subscribers or monitors hear of, since they must hear it in one piece.

use std::collections::btree_map::Entry;
use std::sync::atomic::Ordering::Relaxed;

use crate::exec::session::Transaction;
use crate::exec::{
    Args, Category, Command, Context, Error, Family, Flags, Origin, Outcome, Spec, dispatch, routing,
};
use crate::shared::{gate as suspension, replication_flags as standing};

const CONTROL: Flags = flags!(NO_SCRIPT | LOADING | STALE | FAST | ALLOW_BUSY | UNQUEUED | OWN_LOCKS);

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "transactions", category: Category::TRANSACTION, commands: &[
    Command::new("multi", 1, multi, CONTROL, &[]).doc("", "Starts queueing commands."),
    Command::new("exec", 1, exec, flags!(NO_SCRIPT | LOADING | STALE | SKIP_SLOWLOG | UNQUEUED), &[])
        .doc("", "Runs the queued commands at one instant, unless a watched key has changed."),
    Command::new("discard", 1, discard, CONTROL, &[]).doc("", "Drops the queued commands and all watches."),
    Command::new("watch", -2, watch, CONTROL, &[key!(1 to -1 by 1: RO)])
        .doc("key [key ...]", "Makes the next EXEC depend on keys staying as they are."),
    Command::new("unwatch", 1, unwatch, flags!(NO_SCRIPT | LOADING | STALE | FAST | ALLOW_BUSY), &[]).doc("", "Ends all watches."),
]};

fn multi(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if cx.session.transaction.is_some() {
        return Err("ERR MULTI calls can not be nested".into());
    }
    cx.session.transaction = Some(Transaction::default());
    cx.out.ok();
    Ok(())
}

fn discard(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.session.transaction.take().ok_or("ERR DISCARD without MULTI")?;
    unwatch(cx, args)
}

fn watch(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if cx.session.transaction.is_some() {
        return Err("ERR WATCH inside MULTI is not allowed".into());
    }
    cx.check_room_to_observe(&args[1..]).inspect_err(|_| cx.session.watch_refused = true)?;
    for key in &args[1..] {
        if let Entry::Vacant(vacant) = cx.session.watches.entry((cx.session.db, Box::from(*key))) {
            vacant.insert(cx.keyspace.watch(cx.session.db, key));
            cx.keyspace.unlock();
        }
    }
    cx.out.ok();
    Ok(())
}

fn unwatch(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.unwatch_all();
    cx.out.ok();
    Ok(())
}

fn exec(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let transaction = cx.session.transaction.take().ok_or("ERR EXEC without MULTI")?;
    if transaction.doomed {
        cx.unwatch_all();
        return Err("EXECABORT Transaction discarded because of previous errors.".into());
    }
    let requests: Vec<_> = transaction
        .queued
        .iter()
        .map(|request| (cx.server.commands.get(request.command), request.args()))
        .collect();
    isolate(cx, &requests)?;
    let mut unchanged = !std::mem::take(&mut cx.session.watch_refused);
    for ((db, key), watch) in std::mem::take(&mut cx.session.watches) {
        unchanged &= cx.keyspace.unwatch(db, &key, watch);
    }
    if !unchanged {
        cx.out.nil_array();
        return Ok(());
    }
    cx.out.array(requests.len());
    cx.origin = Origin::Transaction;
    for (spec, args) in requests {
        match cx.authorize(spec, &args).and_then(|()| standing::check(cx, spec)) {
            Ok(()) => dispatch::call_nested(cx, Origin::Transaction, spec, &args),
            Err(error) => cx.reply_error(&error),
        }
    }
    cx.origin = Origin::Client;
    Ok(())
}

/// Makes room for the queued commands, and keeps other threads from all that they and the watches touch.
fn isolate(cx: &mut Context<'_>, requests: &[(&'static Spec, Vec<&[u8]>)]) -> Outcome {
    let flags: Flags = requests.iter().map(|(spec, _)| spec.flags).collect();
    let watches_elsewhere = cx.session.watches.keys().any(|(db, _)| *db != cx.session.db);
    let sends_events = !cx.keyspace.config().events.is_empty() && flags.contains(Flags::WRITE);
    let is_overheard = flags.contains(Flags::PUBSUB) || sends_events || cx.server.is_monitored.load(Relaxed);
    let alone = flags.contains(Flags::OWN_LOCKS)
        || requests.iter().any(|(spec, args)| spec.runs_alone(args))
        || watches_elsewhere
        || is_overheard;
    if alone && !cx.worker.enter_alone(cx.keyspace) {
        return Err(dispatch::abort_transaction(cx, &Error::BUSY));
    }
    // A pause can have begun while this waited for the whole keyspace.
    if cx.is_suspended() && requests.iter().any(|(spec, _)| suspension::may_write(spec)) {
        return Err(dispatch::abort_transaction(cx, &"ERR clients have been paused".into()));
    }
    // Shard channels are routed too. A redirection goes back as it is, for the client to follow.
    let routed = requests.iter().flat_map(|(spec, args)| {
        spec.keys.iter().flat_map(|key| key.positions(args)).map(|position| args[position])
    });
    // A replica may serve it only if none of its commands writes.
    if let Some(spec) = requests.iter().map(|(spec, _)| *spec).max_by_key(|spec| suspension::may_write(spec))
    {
        routing::route_together(cx, spec, routed).inspect_err(|_| cx.unwatch_all())?;
    }
    let checked = requests.iter().try_for_each(|(spec, _)| standing::check(cx, spec));
    checked.map_err(|cause| dispatch::abort_transaction(cx, &cause))?;
    // Whether a write is made is still up to the watches.
    cx.session.has_written = false;
    if flags.contains(Flags::DENY_OOM) {
        cx.make_room().map_err(|cause| dispatch::abort_transaction(cx, &cause))?;
    }
    if !alone {
        let keys = requests.iter().flat_map(|(spec, args)| spec.keys_of(args));
        cx.keyspace.lock(keys.chain(cx.session.watches.keys().map(|(_, key)| &**key)));
    }
    Ok(())
}
