//! One command, from its checks to its consequences.

use herdless_protocol::Protocol;

use crate::clients::session::{OwnedRequest, Replies};
use crate::engine::stats::{CommandStat, Stat};
use crate::engine::{Args, Context, Error, Flags, Origin, Outcome, Spec};
use crate::features::tracking::TrackingMode;

impl Context<'_> {
    /// Runs, queues or refuses a client's command, and returns it if it ran.
    #[inline]
    pub fn dispatch(&mut self, found: Option<&'static Spec>, args: Args<'_>) -> Option<&'static Spec> {
        if self.keyspace.is_full() && self.worker.permit.is_some() {
            // Whether that was enough matters only to a write, which asks again.
            let _ = self.make_room();
            if self.session.client.has_mail() {
                // As in Redis, a client hears of what was evicted for its command before the reply.
                self.deliver_mail();
            }
        }
        let (mark, replies) = (self.out.mark(), self.session.replies);
        let spec = found.map(|spec| spec.subcommand(args).unwrap_or(spec));
        self.session.last_command = spec;
        let called = match Spec::check(spec, args).and_then(|spec| self.admit(spec, args).map(|()| spec)) {
            Err(error) => {
                self.reject_http(args[0]);
                self.refuse(spec, error);
                None
            }
            Ok(spec) if self.session.transaction.is_some() && !spec.flags.contains(Flags::UNQUEUED) => {
                self.queue(spec, args);
                None
            }
            Ok(spec) => {
                if spec.locks_up_front {
                    self.keyspace.lock(spec.keys_of(args));
                }
                self.call(spec, args);
                Some(spec)
            }
        };
        self.finish_command();
        if replies != Replies::On && spec.is_none_or(|spec| !spec.flags.contains(Flags::ALWAYS_REPLIES)) {
            self.out.truncate(mark);
            if replies == Replies::SkipNext {
                self.session.replies = Replies::On;
            }
        }
        if self.session.tracking != TrackingMode::Off {
            let keeps_exception =
                self.session.transaction.is_some() || spec.is_some_and(|spec| spec.name == "client|caching");
            self.session.caching_exception &= keeps_exception;
        }
        if self.session.client.has_mail() {
            self.deliver_mail();
        }
        called
    }

    /// Decides whether a command may run now, and gets what it needs for that.
    #[inline]
    fn admit(&mut self, spec: &'static Spec, args: Args<'_>) -> Outcome {
        let queues = self.session.transaction.is_some() && !spec.flags.contains(Flags::UNQUEUED);
        if queues && spec.flags.contains(Flags::NO_MULTI) {
            return Err("ERR Command not allowed inside a transaction".into());
        }
        self.authorize(spec, args)?;
        if self.out.protocol == Protocol::Resp2
            && self.session.is_subscriber()
            && !spec.flags.contains(Flags::WHILE_SUBSCRIBED)
        {
            let allowed =
                "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
            return Err(format!("ERR Can't execute '{}': {allowed}", spec.name).into());
        }
        let alone = spec.flags.contains(Flags::WHOLE_KEYSPACE) && !queues;
        if !(if alone { self.worker.enter_alone(self.keyspace) } else { self.worker.enter(self.keyspace) }) {
            return if spec.flags.contains(Flags::ALLOW_BUSY) { Ok(()) } else { Err(Error::BUSY) };
        }
        self.route(spec, args)?;
        if spec.flags.contains(Flags::DENY_OOM) || queues {
            self.make_room()?;
        }
        Ok(())
    }

    /// Evicts if memory is full. No shard may be held.
    #[inline]
    pub fn make_room(&mut self) -> Outcome {
        self.worker.outbox.anonymously(|| self.keyspace.make_room()).map_err(|_| Error::OUT_OF_MEMORY)
    }

    #[cold]
    fn refuse(&mut self, spec: Option<&'static Spec>, error: Error) {
        if let Some(spec) = spec {
            self.worker.tally.add(CommandStat::Rejected.of(spec), 1);
        }
        if spec.is_some_and(|spec| spec.name == "exec") {
            let error = self.abort_transaction(&error);
            return self.reply_error(&error);
        }
        if let Some(transaction) = &mut self.session.transaction {
            transaction.doomed = true;
        }
        self.reply_error(&error);
    }

    /// Discards the transaction, and returns the error with which `EXEC` says why.
    pub fn abort_transaction(&mut self, cause: &Error) -> Error {
        self.session.transaction = None;
        self.keyspace.unlock();
        self.unwatch_all();
        let cause = cause.text().strip_prefix(b"ERR ").unwrap_or(cause.text());
        [b"EXECABORT Transaction discarded because of: ", cause].concat().into()
    }

    fn queue(&mut self, spec: &'static Spec, args: Args<'_>) {
        if let Some(transaction) = self.session.transaction.as_mut().filter(|transaction| !transaction.doomed)
        {
            let request = OwnedRequest::new(spec, args);
            transaction.bytes += request.memory();
            transaction.queued.push(request);
        }
        self.out.status("QUEUED");
    }

    /// Runs a command that has passed its checks, and whose keys are locked or safe to lock.
    #[inline(always)]
    pub fn call(&mut self, spec: &'static Spec, args: Args<'_>) {
        let mark = self.out.mark();
        if let Err(error) = (spec.handler)(self, args) {
            self.out.truncate(mark);
            self.reply_error(&error);
            self.worker.tally.add(CommandStat::Failed.of(spec), 1);
        }
        self.worker.tally.add(CommandStat::Calls.of(spec), 1);
        self.worker.count(Stat::Commands, 1);
        if self.session.tracks_reads()
            && spec.flags.contains(Flags::READONLY)
            && !spec.flags.contains(Flags::WHOLE_KEYSPACE)
        {
            self.track_reads(spec, args);
        }
        if self.server.monitors.any() && !spec.flags.contains(Flags::SKIP_MONITOR) {
            self.feed_monitors(spec, args);
        }
    }

    #[inline(never)]
    fn track_reads(&mut self, spec: &Spec, args: Args<'_>) {
        spec.keys_of(args).for_each(|key| self.keyspace.key(key).track(self.session.client.id));
    }

    /// Like [`Context::call`], inside a transaction or script, whose time stands still.
    pub fn call_nested(&mut self, origin: Origin, spec: &'static Spec, args: Args<'_>) {
        let outer = std::mem::replace(&mut self.origin, origin);
        let started_us = (!self.is_quick(spec)).then(|| self.server.clock.monotonic_us());
        self.call(spec, args);
        if let Some(micros) = started_us.map(|started_us| self.server.clock.monotonic_us() - started_us) {
            self.worker.tally.add(CommandStat::Micros.of(spec), micros);
            self.note_duration(spec, args, micros);
        }
        self.origin = outer;
    }

    /// Unlocks, and serves whoever was waiting for what the command wrote.
    #[inline]
    pub fn finish_command(&mut self) {
        self.keyspace.finish();
        if self.worker.outbox.has_follow_up.get() {
            self.serve_blocked_clients();
            self.worker.outbox.send_broadcasts();
            self.worker.outbox.has_follow_up.set(false);
        }
    }

    #[cold]
    pub fn reply_error(&mut self, error: &Error) {
        self.out.error(error.text());
        self.worker.count(Stat::ErrorReplies, 1);
        self.server.stats.count_error(error.text());
    }
}
