//! One command, from its admission to its consequences.

use super::admission::{Refusal, admit};
use super::delivery::deliver_mail;
use super::session::Replies;
use super::stats::{CommandStat, Stat};
use super::wait::{Awaited, blocking, plain_reads, replicas};
use super::{Args, Context, Effect, Error, Flags, Origin, Outcome, Spec, batch, routing};
use crate::shared::request::OwnedRequest;
use crate::shared::tracking::TrackingMode;

/// Runs, queues, holds or refuses a client's command, and returns it if it ran.
#[inline]
pub fn dispatch(cx: &mut Context<'_>, found: Option<&'static Spec>, args: Args<'_>) -> Option<&'static Spec> {
    if cx.keyspace.is_full() && cx.worker.has_entered() {
        // Whether that was enough matters only to a write, which asks again.
        let _ = cx.make_room();
        if cx.session.client.has_mail() {
            // As in Redis, a client hears of what was evicted for its command before the reply.
            deliver_mail(cx);
        }
    }
    let (mark, start, replies) = (cx.out.mark(), cx.out.len(), cx.session.replies);
    let plain = found.filter(|spec| spec.children.is_empty() && spec.takes(args.len()));
    let spec = plain.or_else(|| found.map(|spec| spec.subcommand(args).unwrap_or(spec)));
    cx.session.last_command = spec;
    let checked = plain.map_or_else(|| Spec::check(spec, args), Ok).map_err(Refusal::Error);
    let called = match checked.and_then(|spec| admit(cx, spec, args).map(|()| spec)) {
        Err(Refusal::Held { until_us }) => {
            cx.session.begin_wait(Awaited::Admission, Some(until_us));
            return None;
        }
        Err(refusal) => {
            refuse(cx, spec, args, refusal);
            None
        }
        Ok(spec) if cx.session.queues(spec) => {
            queue(cx, spec, args);
            None
        }
        Ok(spec) => {
            if spec.locks_up_front {
                cx.keyspace.lock(spec.keys_of(args));
            }
            cx.session.command_number += 1;
            if (cx.group.reads.is_some() || spec.flags.contains(Flags::RUNS_QUEUE))
                && plain_reads::must_wait(cx, spec, args)
            {
                cx.session.command_number -= 1;
                finish_command(cx);
                return None;
            }
            // An error is in the reply.
            let _ = call(cx, spec, args);
            Some(spec)
        }
    };
    finish_command(cx);
    if cx.session.held_read.is_some() {
        plain_reads::finish(cx, called.is_some());
    }
    if replies != Replies::On && spec.is_none_or(|spec| !spec.flags.contains(Flags::ALWAYS_REPLIES)) {
        cx.out.truncate(mark);
        if replies == Replies::SkipNext {
            cx.session.replies = Replies::On;
        }
    }
    if std::mem::take(&mut cx.session.has_written) {
        replicas::hold_reply(cx, start);
    }
    if cx.session.tracking != TrackingMode::Off {
        let keeps_exception =
            cx.session.transaction.is_some() || spec.is_some_and(|spec| spec.name == "client|caching");
        cx.session.caching_exception &= keeps_exception;
    }
    if cx.session.client.has_mail() {
        deliver_mail(cx);
    }
    called
}

/// Whether [`dispatch`] would do nothing around a read but to admit it.
#[inline]
pub fn is_bare(cx: &Context<'_>) -> bool {
    cx.session.transaction.is_none()
        && cx.session.replies == Replies::On
        && cx.session.tracking == TrackingMode::Off
        && cx.session.held_read.is_none()
        && !cx.keyspace.is_full()
        && !cx.server.monitors.are_listening()
}

#[cold]
fn refuse(cx: &mut Context<'_>, spec: Option<&'static Spec>, args: Args<'_>, mut refusal: Refusal) {
    reject_http(cx, args[0]);
    if let (Refusal::Stopped, Some(spec)) = (&refusal, spec) {
        cx.session.closing = true;
        // A cluster's node that has left still knows where its keys are. Otherwise the closing says it all.
        let Err(redirect @ Refusal::Redirect(_)) = routing::route(cx, spec, args) else { return };
        refusal = redirect;
    }
    let is_redirect = matches!(refusal, Refusal::Redirect(_));
    let mut error = refusal.into_error(cx);
    if spec.is_some_and(|spec| spec.flags.contains(Flags::RUNS_QUEUE)) {
        cx.session.transaction = None;
        cx.unwatch_all();
        // A redirection goes back as it is, for the client to follow.
        if !is_redirect {
            let cause = error.text().strip_prefix(b"ERR ").unwrap_or(error.text());
            error = [b"EXECABORT Transaction discarded because of: ", cause].concat().into();
        }
    }
    cx.session.transaction.iter_mut().for_each(|transaction| transaction.doomed = true);
    match spec {
        Some(spec) => reject(cx, spec, &error),
        None => cx.reply_error(&error),
    }
}

/// Answers a command that was not admitted.
pub fn reject(cx: &mut Context<'_>, spec: &Spec, error: &Error) {
    cx.worker.tally.add(CommandStat::Rejected.of(spec), 1);
    cx.reply_error(error);
}

/// Closes the connection if a request is a line of HTTP, which a web page can make a browser send here.
#[cold]
fn reject_http(cx: &mut Context<'_>, name: &[u8]) {
    if name.eq_ignore_ascii_case(b"POST") || name.eq_ignore_ascii_case(b"Host:") {
        tracing::warn!(peer = cx.session.client.endpoints.peer, "closing a connection that speaks HTTP");
        (cx.session.closing, cx.session.killed) = (true, true);
    }
}

fn queue(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) {
    if let Some(transaction) = cx.session.transaction.as_mut().filter(|transaction| !transaction.doomed) {
        let request = OwnedRequest::new(spec.id, args);
        transaction.bytes += request.memory();
        transaction.queued.push(request);
    }
    cx.out.status("QUEUED");
}

/// Runs an admitted command whose keys are locked or safe to lock. An error is both its reply and the result.
#[inline(always)]
pub fn run_handler(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    let mark = cx.out.mark();
    let outcome = (spec.handler)(cx, args);
    match &outcome {
        Ok(()) => cx.session.has_written |= spec.flags.effect() == Effect::Write,
        Err(error) => {
            cx.out.truncate(mark);
            cx.reply_error(error);
            cx.worker.tally.add(CommandStat::Failed.of(spec), 1);
        }
    }
    cx.journal_edits(spec, args);
    outcome
}

/// Like [`run_handler`], and counts, tracks and shows the command.
#[inline(always)]
fn call(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    let outcome = run_handler(cx, spec, args);
    cx.worker.tally.add(CommandStat::Calls.of(spec), 1);
    cx.worker.count(Stat::Commands, 1);
    if cx.session.tracks_reads()
        && spec.flags.contains(Flags::READONLY)
        && !spec.flags.contains(Flags::WHOLE_KEYSPACE)
    {
        track_reads(cx, spec, args);
    }
    if cx.server.monitors.are_listening() && !spec.flags.intersects(Flags::SKIP_MONITOR | Flags::ADMIN) {
        show_to_monitors(cx, spec, args);
    }
    outcome
}

#[inline(never)]
fn track_reads(cx: &mut Context<'_>, spec: &Spec, args: Args<'_>) {
    spec.keys_of(args).for_each(|key| cx.keyspace.key_for_fields(key).track(cx.session.client.id));
}

#[cold]
pub fn show_to_monitors(cx: &Context<'_>, spec: &Spec, args: Args<'_>) {
    let source = if cx.origin == Origin::Script { "lua" } else { &cx.session.client.endpoints.peer };
    cx.server.monitors.show(
        &cx.worker.outbox,
        cx.server.clock.now().unix_us,
        cx.session.db,
        source,
        &spec.redacted(args),
    );
}

/// Like [`call`], inside a transaction or script, whose time stands still.
pub fn call_nested(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    let started_us = (!batch::is_quick(cx, spec)).then(|| cx.server.clock.monotonic_us());
    let outcome = call(cx, spec, args);
    if let Some(micros) = started_us.map(|started_us| cx.server.clock.monotonic_us() - started_us) {
        cx.worker.tally.add(CommandStat::Micros.of(spec), micros);
        cx.server.stats.latencies.record(cx.worker.index, spec, micros, 1);
        batch::note_duration(cx, spec, args, micros);
    }
    outcome
}

/// Admits and calls a command of a transaction, or of a primary's stream.
pub fn run_nested(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    admit(cx, spec, args)
        .map_err(|refusal| refusal.into_error(cx))
        .inspect_err(|error| reject(cx, spec, error))?;
    call_nested(cx, spec, args)
}

/// Unlocks, and serves whoever was waiting for what the command wrote.
#[inline(always)]
pub fn finish_command(cx: &mut Context<'_>) {
    cx.keyspace.finish();
    if cx.worker.outbox.has_follow_up.get() {
        blocking::serve_blocked_clients(cx);
        cx.server.trackers.send_broadcasts(&cx.worker.outbox);
        cx.worker.outbox.has_follow_up.set(false);
    }
}
