//! The new process's side.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::{CALL, LOADED, TAKEN, WELCOME, door};
use crate::config::Settings;
use crate::exec::Server;
use crate::net::listen::Inherited;
use crate::replica::takeover::Takeover;
use crate::replication::link::{Fault, STEP};
use crate::shared::replication_flags::ReplicationFlags;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REASON_BYTES: u64 = 1024;

pub struct Successor(UnixStream);

fn failure(reason: impl std::fmt::Display) -> String {
    format!("cannot take over: {reason}")
}

impl Successor {
    /// Finds the running server, and gets its listening sockets. It goes on accepting on them.
    pub fn call(settings: &Settings) -> Result<(Successor, Inherited), String> {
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
        let sockets = greet(&stream).map_err(failure)?;
        Ok((Successor(stream), Inherited(sockets)))
    }

    /// Copies the other process's keys, and then takes its place. `server` runs, but does not accept yet.
    pub fn take_over(self, server: &Arc<Server>) -> Result<(), String> {
        self.follow(server).map_err(|fault| failure(format_args!("{fault}. The running server goes on")))?;
        server.flags.set(ReplicationFlags::HANDING_OVER, false);
        tracing::info!("took over");
        Ok(())
    }

    fn follow(mut self, server: &Arc<Server>) -> Result<(), Fault> {
        self.0.set_read_timeout(Some(STEP))?;
        let mut takeover = Takeover::copy(server, Box::new(self.0.try_clone()?))?;
        self.0.write_all(&[LOADED])?;
        takeover.inherit()?;
        Ok(self.0.write_all(&[TAKEN])?)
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
