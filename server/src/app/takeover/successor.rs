//! The new process's side.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::inheritance::{Inheritance, Message};
use super::{CALL, LOADED, TAKEN, WELCOME, door};
use crate::config::Settings;
use crate::exec::Server;
use crate::net::listen::Inherited;
use crate::platform::host;
use crate::replica::takeover::Takeover;
use crate::replication::link::Fault;
use crate::shared::replication_flags::ReplicationFlags;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REASON_BYTES: u64 = 1024;

pub struct Successor {
    stream: UnixStream,
    side: Option<BufReader<UnixStream>>,
    /// As this process's file and flags give them.
    own: Settings,
    first: Inheritance,
}

fn failure(reason: impl std::fmt::Display) -> String {
    format!("cannot take over: {reason}")
}

impl Successor {
    /// Finds the running server, and gets its settings and its listening sockets. It goes on accepting on them.
    pub fn call(settings: &mut Settings) -> Result<(Successor, Inherited), String> {
        let addresses = door::addresses(settings);
        let connect = |address| -> io::Result<UnixStream> {
            let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
            socket.set_write_timeout(Some(ANSWER_TIMEOUT))?;
            socket.connect(&door::door_of(address)?)?;
            Ok(socket.into())
        };
        let stream = addresses.iter().find_map(|address| connect(*address).ok()).ok_or_else(|| {
            let Some(address) = addresses.first() else { return failure("that needs port or tls-port") };
            failure(format_args!(
                "no herdless that can hand over listens on {address}; give this one the same port and bind, or start it without --take-over"
            ))
        })?;
        let mut sockets = greet(&stream).map_err(failure)?;
        // The one socket without an address. A server that hands over nothing but its keys has none.
        let side = sockets.pop_if(|socket| socket.local_addr().is_ok_and(|address| address.is_unnamed()));
        side.iter().try_for_each(|side| side.set_read_timeout(Some(ANSWER_TIMEOUT))).map_err(failure)?;
        let side = side.map(|side| BufReader::new(side.into()));
        let mut successor = Successor { stream, side, own: settings.clone(), first: Inheritance::default() };
        successor.first = successor.inheritance().map_err(failure)?;
        if let Some(free) = host::free_memory().filter(|free| *free < successor.first.bytes) {
            return Err(failure(format_args!(
                "a copy of the keys needs about {} MB, and only {} MB are free. The running server goes on; \
                 lower its maxmemory first, or stop and start it, which keeps the keys too",
                successor.first.bytes >> 20,
                free >> 20
            )));
        }
        *settings = successor.first.settings(settings).map_err(failure)?;
        Ok((successor, Inherited(sockets)))
    }

    fn inheritance(&mut self) -> io::Result<Inheritance> {
        match self.side.as_mut().map(Message::receive).transpose()? {
            None => Ok(Inheritance::default()),
            Some(Some(Message::Inheritance(inheritance))) => Ok(inheritance),
            Some(Some(Message::Failure(reason))) => {
                self.side = None;
                Err(io::Error::other(reason))
            }
            Some(None) => Err(io::Error::other("the connection was closed")),
        }
    }

    /// Copies the other process's keys, and then takes its place. `server` runs, but does not accept yet.
    pub fn take_over(mut self, server: &Arc<Server>) -> Result<(), String> {
        self.follow(server)
            .map_err(|fault| failure(format_args!("{fault}. {}", self.fate_of_the_other())))?;
        server.flags.set(ReplicationFlags::HANDING_OVER, false);
        tracing::info!("took over");
        Ok(())
    }

    fn follow(&mut self, server: &Arc<Server>) -> Result<(), Fault> {
        // Scripts are compiled while the other process still serves.
        self.first.install(server);
        let mut takeover = Takeover::copy(server, self.stream.try_clone()?.into())?;
        self.stream.write_all(&[LOADED])?;
        let farewell = takeover.catch_up()?;
        let last = self.inheritance()?;
        last.install(server);
        let settings =
            self.side.is_some().then(|| last.settings(&self.own)).transpose().map_err(Fault::Broken)?;
        takeover.take_role(farewell, settings)?;
        Ok(self.stream.write_all(&[TAKEN])?)
    }

    /// A process that is alive says why it has given up. Only one that has died closes the side channel without a word.
    fn fate_of_the_other(&mut self) -> String {
        // It may have closed its end already.
        let _ = self.stream.shutdown(Shutdown::Both);
        loop {
            return match self.side.as_mut().map(Message::receive) {
                Some(Ok(Some(Message::Inheritance(_)))) => continue,
                Some(Ok(Some(Message::Failure(reason)))) => {
                    format!("The running server goes on, and says: {reason}")
                }
                Some(Ok(None)) => "The running server has died; start this one without --take-over".into(),
                Some(Err(_)) => "The running server does not answer".into(),
                None => "This process has changed nothing".into(),
            };
        }
    }
}

fn greet(mut stream: &UnixStream) -> io::Result<Vec<Socket>> {
    if door::own_users_process(stream)?.is_none() {
        return Err(io::Error::other("the running server belongs to another user"));
    }
    stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
    stream.write_all(CALL)?;
    let (first, sockets) = door::receive_with_sockets(stream).map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => {
            io::Error::other("the running server does not answer; another take-over may be under way")
        }
        _ => error,
    })?;
    if first == WELCOME {
        return Ok(sockets);
    }
    let mut reason = String::new();
    stream.take(MAX_REASON_BYTES).read_to_string(&mut reason)?;
    Err(io::Error::other(format!("the running server refuses: {}", reason.trim())))
}
