//! One command, from its checks to its consequences.

use std::sync::atomic::Ordering::Relaxed;

use herdless_protocol::Protocol;

use super::session::Replies;
use super::stats::{CommandStat, Stat};
use super::wait::replicas as confirmation;
use super::{Args, Context, Error, Flags, Origin, Outcome, Spec, batch, routing};
use crate::shared::request::OwnedRequest;
use crate::shared::tracking::TrackingMode;
use crate::shared::{gate as suspension, replication_flags as standing};

/// Runs, queues, postpones or refuses a client's command, and returns it if it ran.
#[inline]
pub fn dispatch(cx: &mut Context<'_>, found: Option<&'static Spec>, args: Args<'_>) -> Option<&'static Spec> {
    if cx.keyspace.is_full() && cx.worker.permit.is_some() {
        // Whether that was enough matters only to a write, which asks again.
        let _ = cx.make_room();
        if cx.session.client.has_mail() {
            // As in Redis, a client hears of what was evicted for its command before the reply.
            (cx.server.hooks.deliver_mail)(cx);
        }
    }
    let (mark, replies) = (cx.out.mark(), cx.session.replies);
    let plain = found.filter(|spec| spec.children.is_empty() && spec.takes(args.len()));
    let spec = plain.or_else(|| found.map(|spec| spec.subcommand(args).unwrap_or(spec)));
    cx.session.last_command = spec.map(|spec| spec.id);
    cx.session.command_number += 1;
    let called = match plain
        .map_or_else(|| Spec::check(spec, args), Ok)
        .and_then(|spec| admit(cx, spec, args).map(|()| spec))
    {
        Err(error) if routing::postpone(cx, &error) => return None,
        Err(error) => {
            reject_http(cx, args[0]);
            refuse(cx, spec, error);
            None
        }
        Ok(spec) if cx.is_suspended() && suspension::postpone(cx, spec) => return None,
        Ok(spec) if cx.session.transaction.is_some() && !spec.flags.contains(Flags::UNQUEUED) => {
            queue(cx, spec, args);
            None
        }
        Ok(spec) => {
            if spec.locks_up_front {
                cx.keyspace.lock(spec.keys_of(args));
            }
            call(cx, spec, args);
            Some(spec)
        }
    };
    finish_command(cx);
    if replies != Replies::On && spec.is_none_or(|spec| !spec.flags.contains(Flags::ALWAYS_REPLIES)) {
        cx.out.truncate(mark);
        if replies == Replies::SkipNext {
            cx.session.replies = Replies::On;
        }
    }
    if cx.session.has_written {
        confirmation::hold_reply(cx, cx.session.reply_start);
    }
    if cx.session.tracking != TrackingMode::Off {
        let keeps_exception =
            cx.session.transaction.is_some() || spec.is_some_and(|spec| spec.name == "client|caching");
        cx.session.caching_exception &= keeps_exception;
    }
    if cx.session.client.has_mail() {
        (cx.server.hooks.deliver_mail)(cx);
    }
    called
}

/// Decides whether a command may run now, and gets what it needs for that.
#[inline]
fn admit(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    let queues = cx.session.transaction.is_some() && !spec.flags.contains(Flags::UNQUEUED);
    if queues && spec.flags.contains(Flags::NO_MULTI) {
        return Err("ERR Command not allowed inside a transaction".into());
    }
    cx.authorize(spec, args)?;
    if cx.out.protocol == Protocol::Resp2
        && cx.session.is_subscriber()
        && !spec.flags.contains(Flags::WHILE_SUBSCRIBED)
    {
        let allowed =
            "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
        return Err(format!("ERR Can't execute '{}': {allowed}", spec.name).into());
    }
    let alone = spec.runs_alone(args) && !queues && !is_parallel_script(cx, spec);
    if !(if alone { cx.worker.enter_alone(cx.keyspace) } else { cx.worker.enter(cx.keyspace) }) {
        if cx.server.keyspace_lock.is_closed() {
            cx.session.closing = true;
            // A cluster's node that has left still knows where its keys are.
            routing::route(cx, spec, args)?;
            return Err("ERR the server is shutting down".into());
        }
        return if spec.flags.contains(Flags::ALLOW_BUSY) { Ok(()) } else { Err(Error::BUSY) };
    }
    routing::route(cx, spec, args)?;
    standing::check(cx, spec)?;
    if spec.flags.contains(Flags::DENY_OOM) || queues {
        cx.make_room()?;
    }
    Ok(())
}

/// Whether [`dispatch`] would do nothing but call this command, whatever its key. That then holds for a run of them.
#[inline]
pub fn is_unencumbered(cx: &mut Context<'_>, spec: &Spec) -> bool {
    let session = &*cx.session;
    session.login.unrestricted_in == Some(cx.worker.settings_version)
        && session.transaction.is_none()
        && session.replies == Replies::On
        && session.tracking == TrackingMode::Off
        && !session.is_subscriber()
        && cx.worker.permit.is_some()
        && !cx.keyspace.is_full()
        && !cx.is_suspended()
        && !cx.server.is_monitored.load(Relaxed)
        && cx.server.router.get().is_none()
        && standing::check(cx, spec).is_ok()
}

/// As with transactions, those who listen to every change are to hear a script in one piece.
fn is_parallel_script(cx: &Context<'_>, spec: &Spec) -> bool {
    let settings = &cx.worker.settings;
    spec.flags.contains(Flags::RUNS_SCRIPT)
        && settings.parallel_scripts
        && settings.threads > 1
        && settings.store.events.is_empty()
        && !cx.server.is_monitored.load(Relaxed)
}

/// Closes the connection if a request is a line of HTTP, which a web page can make a browser send here.
#[cold]
fn reject_http(cx: &mut Context<'_>, name: &[u8]) {
    if name.eq_ignore_ascii_case(b"POST") || name.eq_ignore_ascii_case(b"Host:") {
        tracing::warn!(peer = cx.session.client.endpoints.peer, "closing a connection that speaks HTTP");
        (cx.session.closing, cx.session.killed) = (true, true);
    }
}

#[cold]
fn refuse(cx: &mut Context<'_>, spec: Option<&'static Spec>, error: Error) {
    cx.session.has_written = false;
    if let Some(spec) = spec {
        cx.worker.tally.add(CommandStat::Rejected.of(spec), 1);
    }
    if spec.is_some_and(|spec| spec.name == "exec") {
        let error = abort_transaction(cx, &error);
        return cx.reply_error(&error);
    }
    if let Some(transaction) = &mut cx.session.transaction {
        transaction.doomed = true;
    }
    cx.reply_error(&error);
}

/// Discards the transaction, and returns the error with which `EXEC` says why.
pub fn abort_transaction(cx: &mut Context<'_>, cause: &Error) -> Error {
    (cx.session.transaction, cx.session.has_written) = (None, false);
    cx.keyspace.unlock();
    cx.unwatch_all();
    let cause = cause.text().strip_prefix(b"ERR ").unwrap_or(cause.text());
    [b"EXECABORT Transaction discarded because of: ", cause].concat().into()
}

fn queue(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) {
    if let Some(transaction) = cx.session.transaction.as_mut().filter(|transaction| !transaction.doomed) {
        let request = OwnedRequest::new(spec.id, args);
        transaction.bytes += request.memory();
        transaction.queued.push(request);
    }
    cx.out.status("QUEUED");
}

/// Runs a command that has passed its checks, and whose keys are locked or safe to lock.
#[inline(always)]
pub fn call(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) {
    let mark = cx.out.mark();
    if let Err(error) = (spec.handler)(cx, args) {
        cx.out.truncate(mark);
        cx.reply_error(&error);
        cx.worker.tally.add(CommandStat::Failed.of(spec), 1);
        // A write that fails has changed nothing, but a script may have.
        cx.session.has_written &= cx.origin != Origin::Client || !spec.flags.contains(Flags::WRITE);
    }
    cx.journal_edits(spec, args);
    cx.worker.tally.add(CommandStat::Calls.of(spec), 1);
    cx.worker.count(Stat::Commands, 1);
    if cx.session.tracks_reads()
        && spec.flags.contains(Flags::READONLY)
        && !spec.flags.contains(Flags::WHOLE_KEYSPACE)
    {
        track_reads(cx, spec, args);
    }
    if cx.server.is_monitored.load(Relaxed) && !spec.flags.contains(Flags::SKIP_MONITOR) {
        (cx.server.hooks.feed_monitors)(cx, spec, args);
    }
}

#[inline(never)]
fn track_reads(cx: &mut Context<'_>, spec: &Spec, args: Args<'_>) {
    spec.keys_of(args).for_each(|key| cx.keyspace.key(key).track(cx.session.client.id));
}

/// Like [`call`], inside a transaction or script, whose time stands still.
pub fn call_nested(cx: &mut Context<'_>, origin: Origin, spec: &'static Spec, args: Args<'_>) {
    let outer = std::mem::replace(&mut cx.origin, origin);
    let started_us = (!batch::is_quick(cx, spec)).then(|| cx.server.clock.monotonic_us());
    call(cx, spec, args);
    if let Some(micros) = started_us.map(|started_us| cx.server.clock.monotonic_us() - started_us) {
        cx.worker.tally.add(CommandStat::Micros.of(spec), micros);
        batch::note_duration(cx, spec, args, micros);
    }
    cx.origin = outer;
}

/// Unlocks, and serves whoever was waiting for what the command wrote.
#[inline(always)]
pub fn finish_command(cx: &mut Context<'_>) {
    cx.keyspace.finish();
    if cx.worker.outbox.has_follow_up.get() {
        (cx.server.hooks.serve_blocked_clients)(cx);
        (cx.server.hooks.send_broadcasts)(cx.server, &cx.worker.outbox);
        cx.worker.outbox.has_follow_up.set(false);
    }
}
