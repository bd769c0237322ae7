//! A server without sockets, for fuzzing: the real parser and dispatch, on the caller's thread and a simulated
//! clock. Unlike a worker, it does not catch panics.

use std::io;
use std::sync::Arc;

use herdless_protocol::{Output, Parser};
use herdless_store::Keyspace;

use crate::commands::tables;
use crate::commands::tables::{COMMANDS, SETTINGS};
use crate::config::Settings;
use crate::exec::session::Session;
use crate::exec::table::syntax;
pub use crate::exec::table::syntax::{Argument, Kind};
use crate::exec::wait::replicas as confirmation;
use crate::exec::{Context, Ending, Origin, Server, WorkerState, batch, delivery};
use crate::platform::clock::Clock;
use crate::replica::applier::Applier;
use crate::replica::foreign::Scanner;
use crate::replication::role::Address;
use crate::replication::{Replication, role};
use crate::shared::client::{Client, Endpoints};
use crate::shared::inbox::Inbox;

/// The wall clock at the start: 2030-01-01.
const START_MS: i64 = 1_893_456_000_000;

/// A line of the command table.
pub struct Command {
    /// Such as `get` or `config|get`.
    pub name: &'static str,
    /// Such as `string` or `sorted-set`.
    pub group: &'static str,
    pub syntax: Vec<Argument>,
}

/// Each command that can run.
pub fn commands() -> Vec<Command> {
    let runnable = COMMANDS.all().filter(|spec| spec.children.is_empty() || spec.takes(1));
    runnable
        .map(|spec| Command { name: spec.name, group: spec.group, syntax: syntax::parse(spec.syntax) })
        .collect()
}

/// The name of each setting that `CONFIG SET` may change.
pub fn live_settings() -> Vec<&'static str> {
    SETTINGS.all().filter(|setting| setting.live).map(|setting| setting.name).collect()
}

/// What stands in for a socket's connection.
pub struct Connection {
    session: Session,
    parser: Parser,
    input: Vec<u8>,
    out: Output,
}

impl Connection {
    /// Whether a real server would have hung up.
    pub fn is_closed(&self) -> bool {
        self.session.closing
    }
}

/// A server with one worker. To [reset](Offline::reset) it is quicker than to make another.
pub struct Offline {
    server: Arc<Server>,
    worker: WorkerState,
    keyspace: Keyspace<'static>,
    first_settings: Settings,
    /// The inbox's waker is registered here.
    _poll: mio::Poll,
}

impl Offline {
    pub fn new(settings: Settings) -> io::Result<Offline> {
        let poll = mio::Poll::new()?;
        let inboxes = Arc::new([Inbox::new(&poll)?]);
        let server = Server::new(
            tables::parts(),
            settings.clone(),
            Clock::simulated(START_MS),
            inboxes,
            Ending::Server,
        )?;
        let (worker, keyspace) = WorkerState::new(&server, 0);
        Ok(Offline { server, worker, keyspace, first_settings: settings, _poll: poll })
    }

    pub fn connect(&mut self) -> Connection {
        let server = &self.server;
        let (id, now_us) = (server.clients.next_id(), server.clock.monotonic_us());
        let client = Arc::new(Client::new(id, 0, Endpoints::default(), now_us));
        server.clients.add(client.clone());
        let mut session = Session::new(client);
        session.login.authenticated = server.settings().security.is_open();
        Connection { session, parser: Parser::default(), input: Vec::new(), out: Output::default() }
    }

    /// Gives a connection a turn in which `bytes` arrive, and returns what it is sent.
    pub fn exchange(&mut self, connection: &mut Connection, bytes: &[u8]) -> Vec<u8> {
        let Connection { session, parser, input, out } = connection;
        input.extend_from_slice(bytes);
        let now_us = self.server.clock.monotonic_us();
        confirmation::settle(&mut self.worker, session, out);
        let used = self.with_context(session, out, |cx| {
            delivery::deliver_mail(cx);
            cx.worker.leave(cx.keyspace);
            if cx.session.deadline_us.is_some_and(|deadline_us| deadline_us <= now_us) {
                delivery::end_pause(cx);
            }
            batch::run_input(cx, parser, input, None)
        });
        input.drain(..used);
        session.publish(input.len(), out);
        let sent = if session.unconfirmed.is_none() { out.to_vec() } else { Vec::new() };
        out.consume(sent.len());
        sent
    }

    pub fn disconnect(&mut self, mut connection: Connection) {
        self.with_context(&mut connection.session, &mut connection.out, delivery::disconnect);
    }

    /// Lets time pass, and takes one step of a worker's upkeep.
    pub fn advance(&mut self, ms: u64) {
        let Offline { worker, keyspace, .. } = self;
        worker.server.clock.advance(ms, ms as i64);
        worker.enter(keyspace);
        keyspace.fire_timers();
        // Only a write minds that there is no room.
        let _ = keyspace.make_room();
        keyspace.start_sweep();
        keyspace.sweep_step(0, 1);
        worker.leave(keyspace);
    }

    /// Becomes a replica, takes `pieces` one by one as a primary's journal or else as Redis's stream, and becomes a
    /// primary again. Gives how many bytes were used, or why the link would have ended.
    pub fn follow(&mut self, pieces: &[&[u8]], is_journal: bool) -> Result<usize, String> {
        self.change_role(Some(Address { host: "primary".into(), port: 1 }));
        let mut applier =
            Applier::new(&self.server, Replication::of(&self.server).role.generation(), Endpoints::default());
        let (mut scanner, mut input) = (Scanner::default(), Vec::new());
        let used = pieces.iter().try_fold(0, |used, piece| {
            input.extend_from_slice(piece);
            let rest = &input[used..];
            let progress = if is_journal {
                applier.apply_journal(rest)
            } else {
                applier.apply_commands(&mut scanner, rest)
            };
            progress.map(|progress| used + progress.used).map_err(|fault| fault.to_string())
        });
        drop(applier);
        self.change_role(None);
        used
    }

    fn change_role(&mut self, primary: Option<Address>) {
        let Offline { server, worker, keyspace, .. } = self;
        worker.enter_alone(keyspace);
        match primary {
            Some(primary) => role::follow(server, keyspace, &worker.outbox, primary),
            None => role::promote(server, keyspace, &worker.outbox),
        }
        worker.leave(keyspace);
    }

    /// Empties the keyspace and restores the first settings. Disconnect everyone first.
    ///
    /// # Panics
    ///
    /// If a client, a waiter or a lease is left behind.
    pub fn reset(&mut self) {
        let Offline { server, worker, keyspace, first_settings, .. } = self;
        let store = &server.store;
        assert_eq!((server.clients.count(), store.waiters()), (0, 0), "clients and waiters left");
        worker.enter_alone(keyspace);
        store.databases().for_each(|db| keyspace.flush(db));
        server.replace_settings(first_settings.clone(), keyspace);
        worker.leave(keyspace);
        server.inboxes[0].take();
        assert_eq!(store.open_leases(), 0, "leases left");
    }

    fn with_context<T>(
        &mut self,
        session: &mut Session,
        out: &mut Output,
        work: impl FnOnce(&mut Context<'_>) -> T,
    ) -> T {
        self.worker.refresh_settings();
        work(&mut Context {
            server: &self.server,
            keyspace: &mut self.keyspace,
            worker: &mut self.worker,
            session,
            out,
            origin: Origin::Client,
            more_input: false,
            serve_others: &mut || {},
        })
    }
}
