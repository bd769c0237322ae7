//! One connection's turn: read once, run what came, write.
//!
//! It borrows its worker's buffers for the turn, and owns memory only while a request is incomplete or a
//! reply is unsent. Where several are ready, all read first and all write last, so that their keys can be
//! prefetched together, and neither the server's code nor the kernel's keeps pushing the other out of the caches.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use herdless_protocol::{Limits, Output, Parsed, Parser};
use herdless_store::{KeyHash, Keyspace};

use super::large_argument::{LargeArgument, MAX_RESERVE_FACTOR};
use super::stream::{Received, Stream};
use crate::exec::batch::MAX_UNSENT_BYTES;
use crate::exec::session::Session;
use crate::exec::stats::Stat;
use crate::exec::wait::Awaited;
use crate::exec::{Context, Origin, Server, WorkerState, batch, delivery};
use crate::replication::primary::feed::Flow;
use crate::shared::client::Client;

/// The most that a turn reads, so that an endless pipeline takes turns with everyone else.
const READ_BYTES: usize = 256 * 1024;
/// The least room that is added to a connection's own input.
const MIN_READ_BYTES: usize = 16 * 1024;
/// Input and output of up to this much are worth a copy, to be dealt with beside others.
const MAX_READ_AHEAD_BYTES: usize = 1024;
const MAX_PUT_OFF_BYTES: usize = 16 * 1024;
/// A reply buffer that has grown past this is not kept for the next turn.
const MAX_SPARE_BYTES: usize = 1 << 20;

/// What a connection may hold before it logs in: a little over the largest request that it may send.
const MAX_STRANGER_BYTES: usize = 192 * 1024;

/// What a worker lends to each connection in turn.
pub struct WorkerResources {
    server: Arc<Server>,
    pub worker: WorkerState,
    pub keyspace: Keyspace<'static>,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl WorkerResources {
    pub fn new(server: &Arc<Server>, worker: usize) -> WorkerResources {
        let (worker, keyspace) = WorkerState::new(server, worker);
        WorkerResources {
            server: server.clone(),
            worker,
            keyspace,
            input: Vec::with_capacity(READ_BYTES),
            output: Vec::new(),
        }
    }
}

/// What a connection needs after its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// An event, mail or its deadline.
    Sleep,
    /// Another turn.
    Again,
    /// [`Connection::send_replies`], once the others have had their turns.
    Send,
    Close,
}

pub struct Connection {
    stream: Stream,
    pub session: Session,
    parser: Parser,
    /// Bytes that have been read and not run, from `input_start` on.
    input: Vec<u8>,
    input_start: usize,
    /// It belongs to the first request there.
    large: Option<LargeArgument>,
    out: Output,
    /// Whether the socket may have more to read.
    pub readable: bool,
    /// The peer has closed its side, so reading goes on until it says so.
    pub hung_up: bool,
    /// Input has come ahead of its turn.
    has_read_ahead: bool,
    /// Its last read was too large for that.
    sends_much: bool,
    /// Since when the unsent replies have been over their soft limit.
    backlog_since_us: Option<u64>,
    /// The deadline for which the worker has set a timer.
    pub timer_us: Option<u64>,
    /// The worker has it down for another turn.
    pub is_due: bool,
}

impl Connection {
    pub fn new(stream: Stream, client: Arc<Client>) -> Connection {
        Connection {
            stream,
            session: Session::new(client),
            parser: Parser::default(),
            input: Vec::new(),
            input_start: 0,
            large: None,
            out: Output::default(),
            readable: false,
            hung_up: false,
            has_read_ahead: false,
            sends_much: false,
            backlog_since_us: None,
            timer_us: None,
            is_due: false,
        }
    }

    /// Does the reading of its next turn now. An error is left for that turn to find.
    #[inline(always)]
    pub fn read_ahead(&mut self, resources: &mut WorkerResources) {
        if self.input.is_empty() && !self.sends_much && !self.session.has_ended {
            self.has_read_ahead = self.receive(resources).unwrap_or(false);
            self.input.extend_from_slice(&resources.input);
            resources.input.clear();
        }
    }

    /// Starts loading the bucket of a lone request's key. A pipeline sees to its own.
    #[inline]
    pub fn prefetch(&self, resources: &mut WorkerResources) -> Option<KeyHash> {
        let input = Some(&self.input).filter(|_| self.has_read_ahead && !self.sends_much)?;
        let (mut args, limits) =
            (Vec::with_capacity(8), Limits { max_bulk_bytes: MAX_READ_AHEAD_BYTES, authenticated: true });
        let is_lone = matches!(Parser::default().parse(input, limits, &mut args), Ok(Parsed::Array { length }) if length == input.len());
        args.get(1)
            .filter(|_| is_lone && self.session.db == resources.keyspace.db())
            .map(|key| resources.keyspace.prefetch_bucket(key))
    }

    /// Ends a turn that has asked for it. Whatever is out of the ordinary gets a whole turn more.
    #[inline(always)]
    pub fn send_replies(&mut self, resources: &mut WorkerResources) -> Next {
        if self.send(resources).is_ok() && self.out.is_empty() { Next::Sleep } else { Next::Again }
    }

    /// Takes a turn.
    pub fn serve(
        &mut self,
        resources: &mut WorkerResources,
        has_company: bool,
        serve_others: &mut dyn FnMut(),
    ) -> io::Result<Next> {
        resources.worker.refresh_settings();
        self.out.swap_buffer(&mut resources.output);
        let received = std::mem::take(&mut self.has_read_ahead)
            || self.readable && !self.session.has_ended && self.receive(resources)?;
        let more_input = match self.session.awaited() {
            Some(Awaited::Fill(_)) => received,
            _ => self.unrun_bytes() + resources.input.len() > 0,
        };
        let WorkerResources { server, worker, keyspace, input: fresh, .. } = resources;
        if self.session.client.has_mail() || self.session.wait.is_some() {
            let was_held = !self.session.unconfirmed.is_empty();
            let client = (&mut self.session, &mut self.out);
            let cx = Context::new(server, (worker, keyspace), client, Origin::Client, serve_others);
            delivery::attend(&mut Context { more_input, ..cx });
            if was_held {
                // Replies that are confirmed go now, since the next write would hold them back again.
                self.write(worker)?;
            }
        }
        let client = (&mut self.session, &mut self.out);
        let cx = &mut Context::new(server, (worker, keyspace), client, Origin::Client, serve_others);
        // TLS decrypts whole records, and so cannot stop at an argument's end.
        let largest =
            if cx.session.client.endpoints.is_tls { 0 } else { cx.worker.settings.max_bulk_bytes as usize };
        if self.input.is_empty() {
            let used = batch::run_input(cx, &mut self.parser, fresh, None);
            if used < fresh.len() {
                self.keep(&fresh[used..], largest);
            }
            fresh.clear();
        } else {
            let large = self.large.as_ref().map(LargeArgument::parts);
            let used = batch::run_input(cx, &mut self.parser, &self.input[self.input_start..], large);
            self.input_start += used;
            self.large.take_if(|_| used > 0);
            self.drop_used_input(largest);
        }
        let flow = self.session.feed.as_mut().map(|feed| feed.pull(&mut self.out));
        self.session.closing |= flow == Some(Flow::Ended);
        let held_back = self.out.len() >= MAX_UNSENT_BYTES;
        let WorkerResources { server, worker, .. } = &*resources;
        // Idleness counts from the last bytes that moved, however long the server took over them.
        let now_us = (worker.settings.idle_timeout_seconds > 0).then(|| server.clock.monotonic_us());
        self.session.publish(self.unrun_bytes(), &self.out);
        let is_plain = flow.is_none()
            && self.input.is_empty()
            && !self.readable
            && !self.session.has_ended
            && self.session.wait.is_none()
            && !self.session.closing
            && self.session.transaction.is_none()
            && self.session.client.buffered.load(Relaxed) == 0;
        if has_company && is_plain && received && (1..=MAX_PUT_OFF_BYTES).contains(&self.out.len()) {
            self.session.last_active_us = now_us.unwrap_or(self.session.last_active_us);
            self.out.return_buffer(&mut resources.output);
            return Ok(Next::Send);
        }
        if (self.send(resources)? || received)
            && let Some(now_us) = now_us
        {
            self.session.last_active_us = now_us;
        }
        let may_go_on =
            held_back && self.out.len() < MAX_UNSENT_BYTES || flow == Some(Flow::More) && self.out.is_empty();
        let done = self.session.closing || self.session.has_ended && !held_back;
        // A client that has only stopped sending still gets the replies to its writes.
        let waits = !matches!(self.session.awaited(), None | Some(Awaited::Confirmation(_)));
        let abandoned = self.session.killed || self.session.has_ended && (waits || flow.is_some());
        Ok(
            if abandoned
                || done && self.out.is_empty() && self.stream.is_flushed()
                || self.is_over_limits(&mut resources.worker)
            {
                Next::Close
            } else if may_go_on || self.readable && !self.session.has_ended {
                Next::Again
            } else {
                Next::Sleep
            },
        )
    }

    #[inline]
    fn unrun_bytes(&self) -> usize {
        self.input.len() - self.input_start + self.large.as_ref().map_or(0, |large| large.parts().1.len())
    }

    /// Says whether anything came.
    fn receive(&mut self, resources: &mut WorkerResources) -> io::Result<bool> {
        let (mut received, mut bytes) = (Received::Some, 0);
        if let Some(buffer) = self.large.as_mut().and_then(LargeArgument::unfilled) {
            let before = buffer.len();
            (received, bytes) = (self.stream.receive(buffer)?, buffer.len() - before);
        }
        if received == Received::Some && self.large.as_mut().and_then(LargeArgument::unfilled).is_none() {
            if !self.input.is_empty() && self.input.capacity() - self.input.len() < MIN_READ_BYTES {
                self.input
                    .reserve(room_after(&self.parser, &self.input[self.input_start..]).max(MIN_READ_BYTES));
            }
            let buffer = if self.input.is_empty() { &mut resources.input } else { &mut self.input };
            let before = buffer.len();
            (received, bytes) = (self.stream.receive(buffer)?, bytes + buffer.len() - before);
        }
        self.session.traffic[0] += bytes as u64;
        resources.worker.count(Stat::InputBytes, bytes);
        resources.worker.count(Stat::Reads, usize::from(bytes > 0));
        self.readable = received == Received::Some || self.hung_up && bytes > 0;
        self.session.has_ended = received == Received::End;
        self.sends_much = bytes > MAX_READ_AHEAD_BYTES || self.large.is_some();
        Ok(bytes > 0)
    }

    fn drop_used_input(&mut self, largest: usize) {
        if self.input_start > self.input.len() / 2 {
            let input = std::mem::take(&mut self.input);
            self.keep(&input[self.input_start..], largest);
        } else if self.large.is_none()
            && let Some((large, head)) =
                LargeArgument::split_off(&self.parser, &self.input[self.input_start..], largest)
        {
            (self.large, self.input, self.input_start) = (Some(large), head, 0);
        }
    }

    /// Gives input that has not run buffers of the connection's own.
    fn keep(&mut self, rest: &[u8], largest: usize) {
        self.input_start = 0;
        if let Some((large, head)) = LargeArgument::split_off(&self.parser, rest, largest) {
            (self.large, self.input) = (Some(large), head);
        } else {
            self.input = Vec::with_capacity(rest.len() + room_after(&self.parser, rest));
            self.input.extend_from_slice(rest);
        }
    }

    /// Says whether anything went.
    #[inline(always)]
    fn write(&mut self, worker: &mut WorkerState) -> io::Result<bool> {
        let before = self.out.len();
        if !self.session.killed && self.session.unconfirmed.is_empty() {
            self.stream.send(&mut self.out)?;
        }
        self.session.traffic[1] += (before - self.out.len()) as u64;
        worker.count(Stat::OutputBytes, before - self.out.len());
        worker.count(Stat::Writes, usize::from(self.out.len() < before));
        Ok(self.out.len() < before)
    }

    /// Writes, and gives the worker its buffer back.
    fn send(&mut self, resources: &mut WorkerResources) -> io::Result<bool> {
        let has_sent = self.write(&mut resources.worker)?;
        if self.out.is_empty() {
            let mut buffer = Vec::new();
            self.out.swap_buffer(&mut buffer);
            if (resources.output.capacity()..=MAX_SPARE_BYTES).contains(&buffer.capacity()) {
                resources.output = buffer;
            }
        }
        Ok(has_sent)
    }

    /// Whether the connection holds more memory than it may.
    #[inline]
    fn is_over_limits(&mut self, worker: &mut WorkerState) -> bool {
        let queued = self.session.transaction.as_ref().map_or(0, |transaction| transaction.bytes);
        let (peer, input) = (&self.session.client.endpoints.peer, self.unrun_bytes() + queued);
        if !self.session.login.authenticated
            && input + self.out.len() > MAX_STRANGER_BYTES
            && !worker.settings.security.is_open()
        {
            tracing::warn!(peer, "closing a client that piles up data without logging in");
            return true;
        }
        if input as u64 > worker.settings.max_query_bytes {
            tracing::warn!(peer, "closing a client that is over client-query-buffer-limit");
            worker.count(Stat::QueryBufferDisconnections, 1);
            self.out.error("ERR the unprocessed input is over client-query-buffer-limit");
            // The refusal is a courtesy; the connection closes either way.
            let _ = self.write(worker);
            return true;
        }
        if let Some(limit) = worker.settings.max_client_bytes() {
            let (clients, is_exempt) =
                (&worker.server.clients, self.session.no_evict || self.session.feed.is_some());
            if clients.book(&self.session.client, if is_exempt { 0 } else { (input + self.out.len()) as u64 })
                > limit
            {
                let evicted = clients.evict(limit, &worker.outbox);
                worker.count(Stat::EvictedClients, evicted);
                worker.outbox.flush();
            }
        }
        // A feed has limits of its own.
        if self.out.is_empty() || self.session.feed.is_some() {
            (self.backlog_since_us, self.session.invalidation_bytes) = (None, 0);
            return false;
        }
        // Pushes keep coming whether or not the client reads, so only a limit can bound them.
        let pushed = self.session.invalidation_bytes;
        let gets_pushes = self.session.is_subscriber() || self.session.monitor || pushed >= MAX_UNSENT_BYTES;
        if gets_pushes {
            self.out.set_tail_aside();
        }
        let limit = worker.settings.output_limits.of(gets_pushes);
        let (now_us, unsent) = (worker.server.clock.monotonic_us(), self.out.len() as u64);
        self.backlog_since_us =
            (limit.soft > 0 && unsent > limit.soft).then(|| self.backlog_since_us.unwrap_or(now_us));
        let lasted = self
            .backlog_since_us
            .is_some_and(|since_us| (now_us - since_us) / 1_000_000 > limit.soft_seconds);
        let over = lasted || limit.hard > 0 && unsent > limit.hard;
        if over {
            tracing::warn!(peer, unsent, "closing a client that is over client-output-buffer-limit");
            worker.count(Stat::OutputBufferDisconnections, 1);
        }
        over
    }

    /// Whether time alone may have ended this connection.
    pub fn is_suspect(&self, worker: &WorkerState, now_us: u64) -> bool {
        self.is_idle(worker, now_us) || self.backlog_since_us.is_some()
    }

    pub fn is_idle(&self, worker: &WorkerState, now_us: u64) -> bool {
        let (session, timeout) = (&self.session, worker.settings.idle_timeout_seconds);
        let listens =
            session.is_subscriber() || session.monitor || session.wait.is_some() || session.feed.is_some();
        timeout > 0 && !listens && now_us.saturating_sub(session.last_active_us) / 1_000_000 > timeout
    }
}

impl WorkerResources {
    /// Clears away a closed connection's session. False while a script is busy: ask again later.
    pub fn disconnect(&mut self, session: &mut Session) -> bool {
        let WorkerResources { server, worker, keyspace, .. } = self;
        let (client, idle) = ((session, &mut Output::default()), &mut || {});
        delivery::disconnect(&mut Context::new(server, (worker, keyspace), client, Origin::Client, idle))
    }

    /// Lets go of whatever a turn that ended early left behind.
    pub fn recover(&mut self) {
        self.input.clear();
        self.keyspace.offer(None);
        self.worker.leave(&mut self.keyspace);
        self.worker.outbox.post_answers();
    }
}

/// The room that spares a large argument being copied as it grows. A claimed length alone earns none.
fn room_after(parser: &Parser, rest: &[u8]) -> usize {
    match parser.bytes_claimed(rest) {
        0..MIN_READ_BYTES => 0,
        claimed => (claimed + MIN_READ_BYTES).min(rest.len() * MAX_RESERVE_FACTOR),
    }
}
