//! A worker thread's event loop: its connections, their deadlines, and its share of the upkeep.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use herdless_store::ClientId;
use mio::{Events, Poll, Token};
use smallvec::SmallVec;

use super::Accepted;
use super::connection::{Connection, Next, WorkerResources};
use crate::exec::session::Session;
use crate::exec::stats::Stat;
use crate::exec::{Server, TICKS_PER_SECOND};
use crate::platform::panics;
use crate::services::headroom;

const TICK_US: u64 = 1_000_000 / TICKS_PER_SECOND;
const TICKS_PER_PATROL: u64 = 10;
/// How many connections read, run and write together.
const COMPANY: usize = 64;
const EVENTS_PER_POLL: usize = 1024;
/// Upkeep may take one part in this many of a busy worker's time.
const UPKEEP_SHARE: u32 = 4;

/// What has happened to a connection.
#[derive(Clone, Copy, Default)]
struct Cause {
    readable: bool,
    hung_up: bool,
    /// This is the further turn that it asked for.
    was_due: bool,
}

struct Worker {
    server: Arc<Server>,
    index: usize,
    poll: Poll,
    accepted: mpsc::Receiver<Accepted>,
    /// `None` while the connection has its turn.
    connections: HashMap<ClientId, Option<Box<Connection>>, foldhash::fast::FixedState>,
    deadlines: BTreeSet<(u64, ClientId)>,
    /// The turns of this round. A busy script goes on with them from inside its own turn.
    ready: VecDeque<(ClientId, Cause)>,
    /// Those whose turns are over but for their replies.
    unsent: Vec<ClientId>,
    /// Connections that get a turn in the next round without a new event.
    due: Vec<(ClientId, Cause)>,
    /// Sessions that closed while a script was busy.
    closed: Vec<Session>,
    next_tick_us: u64,
    ticks: u64,
    /// Whether eviction or one of the two below has more to do.
    has_upkeep: bool,
    sweeps: bool,
    compacts: bool,
    sweeper: herdless_store::Sweeper,
    compactor: herdless_store::Compactor,
}

/// A worker with all that it owns. It belongs to one thread.
pub struct EventLoop {
    worker: Worker,
    pub resources: WorkerResources,
    events: Events,
    now_us: u64,
}

impl EventLoop {
    pub fn new(
        server: &Arc<Server>,
        index: usize,
        poll: Poll,
        accepted: mpsc::Receiver<Accepted>,
    ) -> EventLoop {
        let worker = Worker {
            server: server.clone(),
            index,
            poll,
            accepted,
            connections: HashMap::default(),
            deadlines: BTreeSet::new(),
            ready: VecDeque::new(),
            unsent: Vec::new(),
            due: Vec::new(),
            closed: Vec::new(),
            next_tick_us: 0,
            ticks: 0,
            has_upkeep: false,
            sweeps: false,
            compacts: false,
            sweeper: Default::default(),
            compactor: Default::default(),
        };
        let (resources, events) =
            (WorkerResources::new(server, index), Events::with_capacity(EVENTS_PER_POLL));
        EventLoop { worker, resources, events, now_us: 0 }
    }

    pub fn run(mut self) {
        while !self.worker.server.keyspace_lock.is_closed() {
            self.round(Duration::MAX);
        }
    }

    /// Sleeps for no more than `longest`, and does what is due. Says whether any connection had or needs a turn.
    #[inline]
    pub fn round(&mut self, longest: Duration) -> bool {
        let EventLoop { worker, resources, events, now_us } = self;
        let started = worker.wait(events, worker.patience(resources, *now_us).min(longest));
        worker.serve_events(resources, events);
        *now_us = worker.server.clock.monotonic_us();
        worker.keep_time(resources, *now_us, started);
        !events.is_empty() || worker.has_turns_due()
    }
}

impl Worker {
    fn first_deadline_us(&self) -> u64 {
        self.deadlines.first().map_or(u64::MAX, |(deadline_us, _)| *deadline_us)
    }

    fn has_turns_due(&self) -> bool {
        !self.due.is_empty() || self.server.inboxes[self.index].is_filled()
    }

    /// How long the next poll may sleep.
    fn patience(&self, resources: &WorkerResources, now_us: u64) -> Duration {
        if self.has_turns_due() {
            return Duration::ZERO;
        }
        if self.server.keyspace_lock.is_busy() {
            // Nothing that is due can be done, so do not spin on it.
            return Duration::from_micros(TICK_US / 10);
        }
        let wake_us =
            self.next_tick_us.min(self.first_deadline_us()).min(resources.keyspace.next_deadline_us());
        if self.has_upkeep { Duration::ZERO } else { Duration::from_micros(wake_us.saturating_sub(now_us)) }
    }

    /// Polls, and returns when that ended if upkeep needs to know.
    fn wait(&mut self, events: &mut Events, patience: Duration) -> Option<Instant> {
        if let Err(error) = self.poll.poll(events, Some(patience)) {
            assert_eq!(error.kind(), std::io::ErrorKind::Interrupted, "cannot poll: {error}");
        }
        self.has_upkeep.then(Instant::now)
    }

    fn serve_events(&mut self, resources: &mut WorkerResources, events: &Events) {
        self.ready.extend(events.iter().map(|event| {
            let hung_up = event.is_read_closed() || event.is_error();
            let cause = Cause { readable: event.is_readable() || hung_up, hung_up, ..Cause::default() };
            (event.token().0 as ClientId, cause)
        }));
        self.ready.extend(self.due.drain(..));
        self.serve_ready(resources);
        if self.server.inboxes[self.index].is_filled() {
            self.read_inbox(resources);
            self.serve_ready(resources);
        }
    }

    fn serve_ready(&mut self, resources: &mut WorkerResources) {
        while !self.ready.is_empty() {
            let count = self.ready.len().min(COMPANY);
            if count > 1 {
                self.read_ahead(resources, count);
            }
            for _ in 0..count {
                // A busy script may have served the rest.
                let Some((id, cause)) = self.ready.pop_front() else { break };
                self.serve(resources, id, cause, count > 1);
            }
            self.send_replies(resources);
        }
    }

    fn read_ahead(&mut self, resources: &mut WorkerResources, count: usize) {
        for (id, cause) in
            self.ready.iter_mut().take(count).filter(|(_, cause)| cause.readable && !cause.hung_up)
        {
            if let Some(Some(connection)) = self.connections.get_mut(id) {
                (connection.readable, cause.readable) = (true, false);
                connection.read_ahead(resources);
            }
        }
        let connections =
            self.ready.iter().take(count).filter_map(|(id, _)| self.connections.get(id)?.as_ref());
        let hashes: SmallVec<[_; COMPANY]> =
            connections.filter_map(|connection| connection.prefetch(resources)).collect();
        resources.keyspace.prefetch_entries(hashes);
    }

    fn send_replies(&mut self, resources: &mut WorkerResources) {
        for id in self.unsent.drain(..) {
            if let Some(Some(connection)) = self.connections.get_mut(&id)
                && connection.send_replies(resources) == Next::Again
            {
                self.due.push((id, Cause::default()));
            }
        }
    }

    fn read_inbox(&mut self, resources: &mut WorkerResources) {
        self.ready
            .extend(self.server.inboxes[self.index].take().into_iter().map(|id| (id, Cause::default())));
        while let Ok((stream, client)) = self.accepted.try_recv() {
            // Registering raises an event, whose turn also delivers any early mail.
            let (id, registered) =
                (client.id, stream.register(self.poll.registry(), Token(client.id as usize)));
            let mut connection = Box::new(Connection::new(stream, client));
            connection.session.login.authenticated = self.server.settings().security.is_open();
            self.connections.insert(id, Some(connection));
            if let Err(error) = registered {
                tracing::warn!(%error, "cannot watch a new connection");
                self.close(resources, id);
            }
        }
    }

    fn serve(&mut self, resources: &mut WorkerResources, id: ClientId, cause: Cause, has_company: bool) {
        let Some(place) = self.connections.get_mut(&id) else { return };
        let Some(mut connection) = place.take() else {
            // Its script is running further up this stack.
            self.due.extend((cause.readable || cause.was_due).then_some((id, cause)));
            return;
        };
        connection.is_due &= !cause.was_due;
        connection.readable |= cause.readable;
        connection.hung_up |= cause.hung_up;
        let mut nested = None;
        let turn = panics::contain(|| {
            connection.serve(resources, has_company, &mut || self.serve_others(&mut nested))
        });
        let next = match turn {
            Some(Ok(next)) => next,
            Some(Err(error)) => {
                tracing::debug!(client = id, %error, "a connection failed");
                Next::Close
            }
            None => Next::Close,
        };
        if connection.timer_us != connection.session.wake_us() {
            connection.timer_us.map(|old| self.deadlines.remove(&(old, id)));
            connection.timer_us = connection.session.wake_us();
            self.deadlines.extend(connection.timer_us.map(|new| (new, id)));
        }
        let takes_turn_again = next == Next::Again && !std::mem::replace(&mut connection.is_due, true);
        self.connections.insert(id, Some(connection));
        if next == Next::Close {
            resources.recover();
            self.close(resources, id);
        } else if next == Next::Send {
            self.unsent.push(id);
        } else if takes_turn_again {
            self.due.push((id, Cause { was_due: true, ..Cause::default() }));
        }
    }

    /// Gives the other connections a turn from inside a busy script, so that they get `BUSY` or can kill it.
    fn serve_others(&mut self, nested: &mut Option<Box<(WorkerResources, Events)>>) {
        let (resources, events) = &mut **nested.get_or_insert_with(|| {
            Box::new((WorkerResources::new(&self.server, self.index), Events::with_capacity(EVENTS_PER_POLL)))
        });
        self.send_replies(resources);
        self.wait(events, Duration::ZERO);
        self.serve_events(resources, events);
    }

    fn close(&mut self, resources: &mut WorkerResources, id: ClientId) {
        let Some(Some(connection)) = self.connections.remove(&id) else { return };
        connection.timer_us.map(|deadline| self.deadlines.remove(&(deadline, id)));
        // The client is off the lists before its peer can notice that it is closed.
        let mut connection = *connection;
        if !resources.disconnect(&mut connection.session) {
            self.closed.push(connection.session);
        }
    }

    /// Does what time has made due.
    fn keep_time(&mut self, resources: &mut WorkerResources, now_us: u64, turn_started: Option<Instant>) {
        if self.server.keyspace_lock.is_busy() {
            return;
        }
        if now_us >= self.next_tick_us {
            self.tick(resources, now_us);
        }
        if resources.keyspace.calls_for_a_sweep() {
            (self.has_upkeep, self.sweeps) = (true, true);
        }
        // Leases lapse first, whichever thread's, so that a waiter whose time is up at that same moment takes over.
        let lapse_us = if now_us >= self.first_deadline_us() {
            self.server.store.next_deadline_us()
        } else {
            resources.keyspace.next_deadline_us()
        };
        if self.has_upkeep || now_us >= lapse_us {
            self.keep_up(resources, turn_started.map_or(Duration::ZERO, |started| started.elapsed()));
        }
        let passed = self.deadlines.range(..=(now_us, ClientId::MAX));
        self.ready.extend(passed.map(|(_, id)| (*id, Cause::default())));
        self.serve_ready(resources);
    }

    fn tick(&mut self, resources: &mut WorkerResources, now_us: u64) {
        let ticks_before = std::mem::replace(&mut self.ticks, now_us / TICK_US);
        self.next_tick_us = (self.ticks + 1) * TICK_US;
        (self.has_upkeep, self.sweeps, self.compacts) = (true, true, true);
        self.sweeper.start(&mut resources.keyspace);
        resources.worker.refresh_settings();
        self.closed.retain_mut(|session| !resources.disconnect(session));
        if self.index == 0 {
            self.server.stats.sample(now_us, self.server.store.used_memory());
            self.server.advice.with(|watcher| watcher.tick(now_us));
            headroom::tick(&self.server, resources.worker.settings.store.max_memory);
            self.server.replication.tick(&resources.worker.outbox);
            resources.worker.outbox.flush();
        }
        if ticks_before / TICKS_PER_PATROL != self.ticks / TICKS_PER_PATROL {
            self.patrol(resources, now_us);
        }
    }

    /// Closes the connections that are idle, or have had a backlog for too long.
    fn patrol(&mut self, resources: &mut WorkerResources, now_us: u64) {
        let suspects = self.connections.iter().filter(|(_, connection)| {
            connection.as_ref().is_some_and(|connection| connection.is_suspect(&resources.worker, now_us))
        });
        for id in suspects.map(|(id, _)| *id).collect::<Vec<_>>() {
            // It may be the server that has been away, so each gets a turn first. That also checks its backlog.
            self.serve(resources, id, Cause { readable: true, ..Cause::default() }, false);
            if let Some(Some(connection)) = self.connections.get(&id)
                && connection.is_idle(&resources.worker, now_us)
            {
                resources.worker.count(Stat::IdleDisconnections, 1);
                self.close(resources, id);
            }
        }
    }

    /// Lapses leases, evicts, reclaims expired keys and compacts: one step, or more in proportion to the
    /// length of the last round of turns.
    fn keep_up(&mut self, resources: &mut WorkerResources, round: Duration) {
        let (WorkerResources { worker, keyspace, .. }, started) = (resources, Instant::now());
        let (index, threads) = (self.index, self.server.inboxes.len());
        while worker.enter(keyspace) {
            keyspace.fire_timers();
            if self.server.gate.is_closed(keyspace.now().monotonic_us) {
                // As in Redis, nothing is evicted or swept while clients are paused.
                worker.leave(keyspace);
                self.has_upkeep = false;
                break;
            }
            let evicts = !self.server.store.is_replica()
                && herdless_store::make_room(keyspace).is_ok()
                && keyspace.is_full();
            self.sweeps = self.sweeps && self.sweeper.step(keyspace, index, threads);
            // What is about to expire is not worth moving.
            if self.compacts && !self.sweeps {
                self.compacts = crate::platform::allocator::slabs()
                    .is_some_and(|slabs| self.compactor.step(keyspace, slabs, index, threads));
                if self.compacts {
                    self.server
                        .stats
                        .compacts_until_us
                        .store(keyspace.now().monotonic_us + 2 * TICK_US, Relaxed);
                }
            }
            worker.leave(keyspace);
            self.has_upkeep = evicts || self.sweeps || self.compacts;
            // Writes make waste as fast as they come, so compaction gets as much time as they do.
            let allowance = if self.sweeps || evicts { round / UPKEEP_SHARE } else { round };
            if !self.has_upkeep || started.elapsed() >= allowance {
                break;
            }
        }
    }
}
