//! `BLPOP` and its like. The thread that writes a key runs the blocked commands again, oldest first,
//! before its own next command, and mails them their replies.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use herdless_collections::Stream;
use herdless_protocol::Output;
use herdless_store::Entry;
use parking_lot::Mutex;

use super::{Awaited, Blocked, Pause};
use crate::exec::session::Session;
use crate::exec::stats::CommandStat;
use crate::exec::{Args, Capability, Context, Error, Origin, batch};
use crate::shared::client::{Client, Mail};
use crate::shared::replication_flags as standing;
use crate::shared::request::OwnedRequest;

/// Consumers of groups queue behind all others, so that a key without a value can pass those over.
const FIRST_GROUP_TURN: u64 = 1 << 63;

/// Orders the clients that are blocked on a key.
#[derive(Default)]
pub struct BlockingTurns(AtomicU64);

impl Capability for BlockingTurns {}

/// False inside a transaction or script, where a blocking command replies as if it had timed out.
pub fn may_block(cx: &Context<'_>) -> bool {
    matches!(cx.origin, Origin::Client | Origin::Unblocking)
}

/// Instead of replying, has this command run again once one of `args[keys]` is as `awaited`.
/// After `timeout_ms`, unless that is 0, the reply is a nil array; or the count so far for `WAIT`.
/// Ask [`may_block`] first.
pub fn block(cx: &mut Context<'_>, args: Args<'_>, keys: Range<usize>, awaited: Awaited, timeout_ms: u64) {
    let (Origin::Client, Some(command)) = (cx.origin, cx.session.last_command) else { return };
    if let Err(refusal) = cx.check_room_to_observe(&args[keys.clone()]) {
        return cx.reply_error(&refusal);
    }
    let first_turn = if matches!(awaited, Awaited::Group(_)) { FIRST_GROUP_TURN } else { 0 };
    let turn = first_turn + cx.server.part::<BlockingTurns>().0.fetch_add(1, Relaxed);
    let client = &cx.session.client;
    args[keys.clone()].iter().for_each(|key| cx.keyspace.key(key).block(turn, client.id));
    let request = OwnedRequest::new(command, args);
    let blocked =
        Arc::new(Blocked { request, keys, awaited, db: cx.session.db, protocol: cx.out.protocol, turn });
    *client.blocked.lock() = Some(blocked);
    cx.session.pause = Some(Pause::Blocked);
    let now_us = cx.keyspace.now().monotonic_us;
    cx.session.deadline_us = (timeout_ms > 0).then(|| now_us.saturating_add(timeout_ms.saturating_mul(1000)));
}

/// Locks a blocked command's keys and, if nobody has answered it yet, lets `answer` try.
/// Says whether that ended it.
fn claim(
    cx: &mut Context<'_>,
    client: &Client,
    blocked: &Arc<Blocked>,
    answer: impl FnOnce(&mut Context<'_>, Args<'_>) -> bool,
) -> bool {
    let args = blocked.request.args();
    cx.keyspace.select(blocked.db);
    cx.keyspace.lock(cx.server.commands.get(blocked.request.command).keys_of(&args));
    let mut current = client.blocked.lock();
    let ended = current.as_ref().is_some_and(|current| Arc::ptr_eq(current, blocked)) && answer(cx, &args);
    if ended {
        *current = None;
        args[blocked.keys.clone()].iter().for_each(|key| cx.keyspace.key(key).unblock(blocked.turn));
    }
    drop(current);
    if cx.origin == Origin::Client {
        cx.keyspace.finish()
    } else {
        cx.keyspace.unlock()
    }
    cx.keyspace.select(cx.session.db);
    ended
}

/// Ends a connection's blocking with `error`, or else as a time-out, and says whether it was blocked.
/// No shard may be held.
pub fn interrupt_blocked(cx: &mut Context<'_>, client: &Client, error: Option<&Error>) -> bool {
    let Some(blocked) = client.blocked.lock().clone() else { return false };
    claim(cx, client, &blocked, |cx, _| {
        let mut out = Output::new(blocked.protocol);
        match (error, &blocked.awaited) {
            (Some(error), _) => out.error(error.text()),
            (None, Awaited::Replicas(demand)) => out.count(demand.count()),
            (None, _) => out.nil_array(),
        }
        cx.worker.outbox.post(client, Mail::Interrupted(out.to_vec()));
        true
    })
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
            let may_go_on = has_come(&blocked.awaited, cx.keyspace.key_in(db, &key).get());
            cx.keyspace.unlock();
            if may_go_on {
                claim(cx, &client, &blocked, |cx, args| run_again(cx, &client, &blocked, args));
            }
        }
    }
}

fn has_come(awaited: &Awaited, entry: Option<&Entry>) -> bool {
    match awaited {
        Awaited::Type(name) => entry.is_some_and(|entry| entry.type_name() == *name),
        Awaited::Replicas(_) => false,
        Awaited::Group(name) => {
            let stream = entry.and_then(|entry| entry.as_collection::<Stream>().ok());
            let found = stream.and_then(|stream| Some((stream.log(), stream.group(name)?)));
            found.is_none_or(|(log, group)| log.newest() > Some(group.last_delivered))
        }
    }
}

/// Runs this connection's blocked command again, if the loss of a key can end it.
#[cold]
pub fn look_again(cx: &mut Context<'_>) {
    let client = cx.session.client.clone();
    let blocked = client.blocked.lock().clone();
    if let Some(blocked) = blocked.filter(|blocked| matches!(blocked.awaited, Awaited::Group(_))) {
        claim(cx, &client, &blocked, |cx, args| run_again(cx, &client, &blocked, args));
    }
}

/// Ends this connection's `WAIT`, if enough replicas have answered.
pub fn end_wait_if_met(cx: &mut Context<'_>) {
    let client = cx.session.client.clone();
    let is_met =
        |blocked: &mut Arc<Blocked>| matches!(&blocked.awaited, Awaited::Replicas(demand) if demand.is_met());
    let ended = client.blocked.lock().take_if(is_met);
    if let Some(Awaited::Replicas(demand)) = ended.as_ref().map(|blocked| &blocked.awaited) {
        cx.session.resume();
        cx.out.count(demand.count());
    }
}

/// Runs a client's blocked command, and mails the reply if there is one.
fn run_again(cx: &mut Context<'_>, client: &Arc<Client>, blocked: &Blocked, args: Args<'_>) -> bool {
    let (mut session, mut out) = (Session::new(client.clone()), Output::new(blocked.protocol));
    (session.db, session.login.authenticated) = (blocked.db, true);
    // The reply takes its place in the mail ahead of the invalidations that the command causes.
    let mail = Arc::new(Mutex::default());
    let mut reply = mail.lock();
    cx.worker.outbox.post(client, Mail::Unblocked(mail.clone()));
    let author = cx.worker.outbox.author.replace(client.id);
    let cx = &mut Context {
        server: cx.server,
        keyspace: cx.keyspace,
        worker: cx.worker,
        session: &mut session,
        out: &mut out,
        origin: Origin::Unblocking,
        more_input: false,
        serve_others: cx.serve_others,
    };
    let (spec, started_us) =
        (cx.server.commands.get(blocked.request.command), cx.server.clock.monotonic_us());
    // The user may have lost a permission while it waited, or the server its role.
    let allowed = cx.authorize(spec, args).and_then(|()| standing::check(cx, spec));
    if let Err(error) = allowed.and_then(|()| (spec.handler)(cx, args)) {
        *cx.out = Output::default();
        cx.reply_error(&error);
        cx.worker.tally.add(CommandStat::Failed.of(spec), 1);
    }
    cx.journal_edits(spec, args);
    // Whoever gets the reply may have to wait for replicas to have this.
    cx.keyspace.seal_journal();
    if !cx.out.is_empty() {
        batch::note_duration(cx, spec, args, cx.server.clock.monotonic_us() - started_us);
    }
    cx.worker.outbox.author.set(author);
    *reply = out.to_vec();
    !out.is_empty()
}
