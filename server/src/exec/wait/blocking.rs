//! `BLPOP` and its like. The thread that writes a key runs the blocked commands again, oldest first,
//! before its own next command, and mails them their replies.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use herdless_collections::Stream;
use herdless_protocol::Output;
use herdless_store::Entry;
use parking_lot::Mutex;

use super::Awaited;
use crate::exec::session::Session;
use crate::exec::{Args, Context, Error, Origin, admission, batch, dispatch, routing};
use crate::shared::client::{Client, Mail, Rerun};
use crate::shared::request::{Blocked, OwnedRequest, Wanted};

/// Consumers of groups queue behind all others, so that a key without a value can pass those over.
const FIRST_GROUP_TURN: u64 = 1 << 63;

/// False inside a transaction or script, where a blocking command replies as if it had timed out.
pub fn may_block(cx: &Context<'_>) -> bool {
    matches!(cx.origin, Origin::Client | Origin::Unblocking)
}

/// When a blocking command's time-out is over. One of 0 never is.
pub fn deadline_us(cx: &Context<'_>, timeout_ms: u64) -> Option<u64> {
    (timeout_ms > 0).then(|| cx.keyspace.now().monotonic_us.saturating_add(timeout_ms.saturating_mul(1000)))
}

/// Instead of replying, has this command run again once one of `args[keys]` is as `wanted`.
/// After its time-out, the reply is a nil array. Ask [`may_block`] first.
pub fn block(cx: &mut Context<'_>, args: Args<'_>, keys: Range<usize>, wanted: Wanted, timeout_ms: u64) {
    let (Origin::Client, Some(spec)) = (cx.origin, cx.session.last_command) else { return };
    if let Err(refusal) = cx.check_room_to_observe(&args[keys.clone()]) {
        return cx.reply_error(&refusal);
    }
    let first_turn = if matches!(wanted, Wanted::Group(_)) { FIRST_GROUP_TURN } else { 0 };
    let turn = first_turn + cx.server.blocking_turns.fetch_add(1, Relaxed);
    let client = &cx.session.client;
    args[keys.clone()].iter().for_each(|key| cx.keyspace.key(key).block(turn, client.id));
    let request = OwnedRequest::new(spec.id, args);
    let blocked = Blocked { request, keys, wanted, db: cx.session.db, protocol: cx.out.protocol, turn };
    *client.blocked.lock() = Some(Arc::new(blocked));
    cx.session.begin_wait(Awaited::Keys, deadline_us(cx, timeout_ms));
}

/// Locks a blocked command's keys and, if nobody has answered it yet, lets `answer` try.
/// Says whether that ended it. The keys stay locked.
fn claim(
    cx: &mut Context<'_>,
    client: &Client,
    blocked: &Arc<Blocked>,
    answer: impl FnOnce(&mut Context<'_>) -> bool,
) -> bool {
    let args = blocked.request.args();
    cx.keyspace.select(blocked.db);
    cx.keyspace.lock(cx.server.commands.get(blocked.request.command).keys_of(&args));
    let mut current = client.blocked.lock();
    let ended = current.as_ref().is_some_and(|current| Arc::ptr_eq(current, blocked)) && answer(cx);
    if ended {
        *current = None;
        args[blocked.keys.clone()].iter().for_each(|key| cx.keyspace.key(key).unblock(blocked.turn));
    }
    ended
}

/// Ends a connection's blocking with `error`, or else as a time-out, and says whether it was blocked.
/// No shard may be held.
pub fn interrupt(cx: &mut Context<'_>, client: &Client, error: Option<&Error>) -> bool {
    let Some(blocked) = client.blocked.lock().clone() else { return false };
    let ended = claim(cx, client, &blocked, |cx| {
        let mut out = Output::new(blocked.protocol);
        match error {
            Some(error) => {
                out.error(error.text());
                cx.count_error(error);
            }
            None => out.nil_array(),
        }
        cx.worker.outbox.post(client, Mail::Interrupted(out.to_vec()));
        true
    });
    cx.keyspace.unlock();
    cx.keyspace.select(cx.session.db);
    ended
}

pub fn interrupt_own(cx: &mut Context<'_>, error: Option<&Error>) {
    interrupt(cx, &cx.session.client.clone(), error);
}

/// Ends this connection's blocking if its slot has gone, its group's stream has expired, or its time is up.
pub fn review(cx: &mut Context<'_>, is_late: bool) {
    let client = cx.session.client.clone();
    let Some(blocked) = client.blocked.lock().clone() else { return };
    let args = blocked.request.args();
    let keys = &args[blocked.keys.clone()];
    let refusal = routing::route_again(cx, keys[0]).err();
    let is_gone = |key: &&[u8]| {
        let exists = cx.keyspace.key_in(blocked.db, key).exists();
        cx.keyspace.finish();
        !exists
    };
    if is_late || refusal.is_some() {
        interrupt(cx, &client, refusal.as_ref());
    } else if matches!(blocked.wanted, Wanted::Group(_)) && keys.iter().any(is_gone) {
        run_again(cx, &client, &blocked);
    }
}

/// Serves the clients that are blocked on the keys just written, and on the keys that this writes in turn.
#[cold]
pub fn serve_blocked_clients(cx: &mut Context<'_>) {
    let outbox = cx.worker.outbox.clone();
    let next_ready = || outbox.ready.borrow_mut().pop_front();
    while let Some((db, key)) = next_ready() {
        let mut from = 0;
        loop {
            let locked = cx.keyspace.key_in(db, &key);
            let next = locked.next_blocked(if locked.exists() { from } else { from.max(FIRST_GROUP_TURN) });
            cx.keyspace.unlock();
            let Some((turn, id)) = next else { break };
            from = turn + 1;
            let Some(client) = cx.server.clients.get(id) else { continue };
            let Some(blocked) = client.blocked.lock().clone() else { continue };
            let may_go_on = has_come(&blocked.wanted, cx.keyspace.key_in(db, &key).get());
            cx.keyspace.unlock();
            if may_go_on {
                run_again(cx, &client, &blocked);
            }
        }
    }
}

fn has_come(wanted: &Wanted, entry: Option<&Entry>) -> bool {
    match wanted {
        Wanted::Type(name) => entry.is_some_and(|entry| entry.type_name() == *name),
        Wanted::Group(name) => {
            let stream = entry.and_then(|entry| entry.as_collection::<Stream>().ok());
            let found = stream.and_then(|stream| Some((stream.log(), stream.group(name)?)));
            found.is_none_or(|(log, group)| log.newest() > Some(group.last_delivered))
        }
    }
}

/// Runs a client's blocked command on its behalf, and mails the reply if there is one.
fn run_again(cx: &mut Context<'_>, client: &Arc<Client>, blocked: &Arc<Blocked>) {
    let (mut session, mut out) = (Session::new(client.clone()), Output::new(blocked.protocol));
    (session.db, session.login.authenticated) = (blocked.db, true);
    let author = cx.worker.outbox.author.replace(client.id);
    let (thread, woken) = ((&mut *cx.worker, &mut *cx.keyspace), (&mut session, &mut out));
    let theirs = &mut Context::new(cx.server, thread, woken, Origin::Unblocking, cx.serve_others);
    let (spec, args) = (cx.server.commands.get(blocked.request.command), &blocked.request.args());
    // The user may have lost a permission while it waited, or the server its role.
    let admitted = admission::admit(theirs, spec, args);
    claim(theirs, client, blocked, |cx| {
        // The reply takes its place in the mail ahead of the invalidations that the command causes.
        let (mail, started_us) = (Arc::new(Mutex::default()), cx.server.clock.monotonic_us());
        let mut rerun = mail.lock();
        cx.worker.outbox.post(client, Mail::Unblocked(mail.clone()));
        match admitted {
            // An error is in the reply.
            Ok(()) => _ = dispatch::run_handler(cx, spec, args),
            Err(refusal) => dispatch::reject(cx, spec, &refusal.into_error(cx)),
        }
        // Whoever gets the reply may have to wait for replicas to have this.
        cx.keyspace.seal_journal();
        if !cx.out.is_empty() {
            batch::note_duration(cx, spec, args, cx.server.clock.monotonic_us() - started_us);
        }
        *rerun = Rerun { reply: cx.out.to_vec(), has_written: cx.session.has_written };
        !cx.out.is_empty()
    });
    cx.worker.outbox.author.set(author);
    cx.keyspace.finish();
    cx.keyspace.select(cx.session.db);
}
