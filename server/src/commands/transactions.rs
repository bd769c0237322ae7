//! `MULTI` and `EXEC`.
//!
//! A transaction whose commands all name their keys locks just those shards. Any other takes the whole keyspace,
//! and so does one that subscribers or monitors hear of, since they must hear it in one piece.

use std::collections::btree_map::Entry;

use crate::exec::session::Transaction;
use crate::exec::{Args, Category, Command, Context, Family, Flags, Origin, Outcome, dispatch};

const CONTROL: Flags = flags!(NO_SCRIPT | LOADING | STALE | FAST | ALLOW_BUSY | UNQUEUED | OWN_LOCKS);

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "transactions", category: Category::TRANSACTION, commands: &[
    Command::new("multi", 1, multi, CONTROL, &[]).doc("", "Starts queueing commands."),
    Command::new("exec", 1, exec, flags!(NO_SCRIPT | LOADING | STALE | SKIP_SLOWLOG | UNQUEUED | RUNS_QUEUE), &[])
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
    cx.ok()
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
    cx.ok()
}

fn unwatch(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.unwatch_all();
    cx.ok()
}

fn exec(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let transaction = cx.session.transaction.take().ok_or("ERR EXEC without MULTI")?;
    if transaction.doomed {
        cx.unwatch_all();
        return Err("EXECABORT Transaction discarded because of previous errors.".into());
    }
    let queued = transaction.queued.iter();
    let requests: Vec<_> =
        queued.map(|request| (cx.server.commands.get(request.command), request.args())).collect();
    if !cx.worker.is_alone() {
        let keys = requests.iter().flat_map(|(spec, args)| spec.keys_of(args));
        cx.keyspace.lock(keys.chain(cx.session.watches.keys().map(|(_, key)| &**key)));
    }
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
    // An error is that command's reply, and the others still run.
    requests.into_iter().for_each(|(spec, args)| _ = dispatch::run_nested(cx, spec, &args));
    cx.origin = Origin::Client;
    Ok(())
}
