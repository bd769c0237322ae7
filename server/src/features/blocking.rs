//! `BLPOP` and its like. The thread that writes a key runs the blocked commands again, oldest first,
//! before its own next command, and mails them their replies.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use herdless_protocol::{Output, Protocol};
use herdless_store::Entry;
use parking_lot::Mutex;

use crate::clients::client::{Client, Mail};
use crate::clients::session::{OwnedRequest, Pause, Session};
use crate::engine::{Args, Context, Error, Origin};

pub struct Blocked {
    request: OwnedRequest,
    /// The arguments that are waited on.
    keys: Range<usize>,
    /// The type that one of them must have for the command to go on.
    type_name: &'static str,
    db: usize,
    protocol: Protocol,
    turn: u64,
}

impl Blocked {
    pub fn first_key(&self) -> &[u8] {
        self.request.args()[self.keys.start]
    }
}

impl Context<'_> {
    /// False inside a transaction or script, where a blocking command replies as if it had timed out.
    pub fn may_block(&self) -> bool {
        matches!(self.origin, Origin::Client | Origin::Unblocking)
    }

    /// Instead of replying, has this command run again once one of `args[keys]` holds a `type_name`.
    /// After `timeout_ms`, unless that is 0, the reply is a nil array. Ask [`Context::may_block`] first.
    pub fn block(&mut self, args: Args<'_>, keys: Range<usize>, type_name: &'static str, timeout_ms: u64) {
        let (Origin::Client, Some(spec)) = (self.origin, self.session.last_command) else { return };
        let (turn, client) = (self.server.blocking_turns.fetch_add(1, Relaxed), &self.session.client);
        args[keys.clone()].iter().for_each(|key| self.keyspace.key(key).block(turn, client.id));
        let request = OwnedRequest::new(spec, args);
        let blocked = Arc::new(Blocked {
            request,
            keys,
            type_name,
            db: self.session.db,
            protocol: self.out.protocol,
            turn,
        });
        *client.blocked.lock() = Some(blocked);
        self.session.pause = Some(Pause::Blocked);
        let now_us = self.keyspace.now().monotonic_us;
        self.session.deadline_us =
            (timeout_ms > 0).then(|| now_us.saturating_add(timeout_ms.saturating_mul(1000)));
    }

    /// Locks a blocked command's keys and, if nobody has answered it yet, lets `answer` try.
    /// Says whether that ended it.
    fn claim(
        &mut self,
        client: &Client,
        blocked: &Arc<Blocked>,
        answer: impl FnOnce(&mut Self, Args<'_>) -> bool,
    ) -> bool {
        let args = blocked.request.args();
        self.keyspace.select(blocked.db);
        self.keyspace.lock(blocked.request.spec.keys_of(&args));
        let mut current = client.blocked.lock();
        let ended =
            current.as_ref().is_some_and(|current| Arc::ptr_eq(current, blocked)) && answer(self, &args);
        if ended {
            *current = None;
            args[blocked.keys.clone()].iter().for_each(|key| self.keyspace.key(key).unblock(blocked.turn));
        }
        drop(current);
        if self.origin == Origin::Client {
            self.keyspace.finish()
        } else {
            self.keyspace.unlock()
        }
        self.keyspace.select(self.session.db);
        ended
    }

    /// Ends a connection's blocking with `error`, or else as a time-out, and says whether it was blocked.
    /// No shard may be held.
    pub fn interrupt_blocked(&mut self, client: &Client, error: Option<&Error>) -> bool {
        let Some(blocked) = client.blocked.lock().clone() else { return false };
        self.claim(client, &blocked, |cx, _| {
            let mut out = Output::new(blocked.protocol);
            match error {
                Some(error) => out.error(error.text()),
                None => out.nil_array(),
            }
            cx.worker.outbox.post(client, Mail::Unblocked(Arc::new(out.to_vec().into())));
            true
        })
    }

    /// Serves the clients that are blocked on the keys just written, and on the keys that this writes in turn.
    #[cold]
    pub fn serve_blocked_clients(&mut self) {
        let outbox = self.worker.outbox.clone();
        let next_ready = || outbox.ready.borrow_mut().pop_front();
        while let Some((db, key)) = next_ready() {
            let mut from = 0;
            loop {
                let locked = self.keyspace.key_in(db, &key);
                let next = locked.get().map(Entry::type_name).zip(locked.next_blocked(from));
                self.keyspace.unlock();
                let Some((type_name, (turn, id))) = next else { break };
                from = turn + 1;
                let Some(client) = self.server.clients.get(id) else { continue };
                let blocked = client.blocked.lock().clone();
                if let Some(blocked) = blocked.filter(|blocked| blocked.type_name == type_name) {
                    self.claim(&client, &blocked, |cx, args| cx.run_again(&client, &blocked, args));
                }
            }
        }
    }

    /// Runs another client's blocked command, and mails the reply if there is one.
    fn run_again(&mut self, client: &Arc<Client>, blocked: &Blocked, args: Args<'_>) -> bool {
        let (mut session, mut out) = (Session::new(client.clone()), Output::new(blocked.protocol));
        (session.db, session.login.authenticated) = (blocked.db, true);
        // The reply takes its place in the mail ahead of the invalidations that the command causes.
        let mail = Arc::new(Mutex::default());
        let mut reply = mail.lock();
        self.worker.outbox.post(client, Mail::Unblocked(mail.clone()));
        let author = self.worker.outbox.author.replace(client.id);
        let mut cx = Context {
            server: self.server,
            keyspace: self.keyspace,
            worker: self.worker,
            session: &mut session,
            out: &mut out,
            origin: Origin::Unblocking,
            more_input: false,
            serve_others: self.serve_others,
        };
        let (spec, started_us) = (blocked.request.spec, cx.server.clock.monotonic_us());
        // The user may have lost a permission while it waited.
        if let Err(error) = cx.authorize(spec, args).and_then(|()| (spec.handler)(&mut cx, args)) {
            *cx.out = Output::default();
            cx.reply_error(&error);
        }
        if !cx.out.is_empty() {
            cx.note_duration(spec, args, cx.server.clock.monotonic_us() - started_us);
        }
        self.worker.outbox.author.set(author);
        *reply = out.to_vec();
        !out.is_empty()
    }
}
