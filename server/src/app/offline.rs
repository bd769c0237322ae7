//! A server on the caller's thread and a simulated clock, for fuzzing. It is a real worker, reached through pairs of sockets.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use crate::commands::tables::{COMMANDS, SETTINGS};
use crate::config::Settings;
use crate::config::replication::Address;
use crate::exec::table::syntax;
pub use crate::exec::table::syntax::{Argument, Kind};
use crate::exec::{Ending, Server};
use crate::net::worker::EventLoop;
use crate::net::{Doors, Workers};
use crate::platform::clock::Clock;
use crate::replica::applier::Applier;
use crate::replica::foreign::Scanner;
use crate::replication::role;
use crate::shared::Shared;
use crate::shared::client::Endpoints;
use crate::shared::gate::Reason;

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

/// A client's end of a connection.
pub struct Connection {
    socket: UnixStream,
    pub is_closed: bool,
}

/// A server with one worker. To [reset](Offline::reset) it is quicker than to make another.
pub struct Offline {
    server: Arc<Server>,
    doors: Doors,
    event_loop: EventLoop,
    first_settings: Settings,
}

impl Offline {
    pub fn new(settings: Settings) -> io::Result<Offline> {
        let workers = Workers::new(1)?;
        let shared = Shared::new(settings.clone(), Clock::simulated(START_MS), workers.inboxes.clone())?;
        let server = Server::new(shared, &COMMANDS, u64::MAX, Ending::Server)?;
        let (doors, mut loops) = workers.prepare(&server);
        Ok(Offline { server, doors, event_loop: loops.remove(0)(), first_settings: settings })
    }

    pub fn connect(&mut self) -> Connection {
        let (socket, served) = UnixStream::pair().expect("two descriptors");
        [&socket, &served].iter().try_for_each(|end| end.set_nonblocking(true)).expect("open sockets");
        self.doors.let_in(&self.server, served.into(), None, Endpoints::default());
        Connection { socket, is_closed: false }
    }

    /// Sends `bytes`, and returns all that the connection gets until the server is idle.
    pub fn exchange(&mut self, connection: &mut Connection, mut bytes: &[u8]) -> Vec<u8> {
        let mut received = Vec::new();
        loop {
            let (written, before) = (connection.socket.write(bytes).unwrap_or(0), received.len());
            bytes = &bytes[written..];
            let is_busy = self.event_loop.round(Duration::ZERO);
            let read = connection.socket.read_to_end(&mut received);
            connection.is_closed = !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            if !is_busy && written == 0 && received.len() == before {
                return received;
            }
        }
    }

    /// Lets time pass, and the worker do all that is due.
    pub fn advance(&mut self, ms: u64) {
        self.server.clock.advance(ms, ms as i64);
        while self.event_loop.round(Duration::ZERO) {}
    }

    /// Becomes a replica, takes `pieces` one by one as a primary's journal or else as Redis's stream, and becomes a
    /// primary again. Gives how many bytes were used, or why the link would have ended.
    pub fn follow(&mut self, pieces: &[&[u8]], is_journal: bool) -> Result<usize, String> {
        self.change_role(Some(Address { host: "primary".into(), port: 1 }));
        let mut applier =
            Applier::new(&self.server, self.server.replication.role.generation(), Endpoints::default());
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
        let permit = self.server.keyspace_lock.enter_alone().expect("no script is running");
        let (replication, keyspace) = (&self.server.replication, &mut self.event_loop.resources.keyspace);
        match primary {
            Some(primary) => role::follow(replication, keyspace, &permit, primary, None),
            None => role::promote(replication, keyspace, &permit),
        }
        keyspace.finish();
    }

    /// Empties the keyspace and restores the first settings. Drop all connections first.
    ///
    /// # Panics
    ///
    /// If a client, a waiter or a lease is left behind.
    pub fn reset(&mut self) {
        self.server.open_gate(Reason::ClientPause);
        self.advance(0);
        let (server, keyspace) = (&self.server, &mut self.event_loop.resources.keyspace);
        assert_eq!((server.clients.count(), server.store.waiters()), (0, 0), "clients and waiters left");
        let permit = server.keyspace_lock.enter_alone().expect("no script is running");
        server.store.databases().for_each(|db| keyspace.flush(db));
        server.replication.replace_settings(self.first_settings.clone(), keyspace, &permit);
        keyspace.finish();
        assert_eq!(server.store.open_leases(), 0, "leases left");
    }
}
