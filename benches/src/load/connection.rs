//! Non-blocking connections that count the replies they are owed.

use std::io::{ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use herdless_testkit::PATIENCE;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::Expect;
use super::scanner::Scanner;

struct Connection {
    stream: TcpStream,
    unsent: Vec<u8>,
    scanner: Scanner,
    owed: usize,
}

/// Connections to one server, known by index.
pub(super) struct Connections {
    all: Vec<Connection>,
    poll: Poll,
    events: Events,
    buffer: Vec<u8>,
    last_active: Instant,
}

impl Connections {
    pub fn open(port: u16, count: usize) -> Result<Connections> {
        let poll = Poll::new()?;
        let mut all = Vec::new();
        for index in 0..count {
            let stream = std::net::TcpStream::connect(("127.0.0.1", port)).context("connecting")?;
            stream.set_nodelay(true)?;
            stream.set_nonblocking(true)?;
            let mut stream = TcpStream::from_std(stream);
            poll.registry().register(&mut stream, Token(index), Interest::READABLE | Interest::WRITABLE)?;
            all.push(Connection { stream, unsent: Vec::new(), scanner: Scanner::default(), owed: 0 });
        }
        let (events, buffer) = (Events::with_capacity(count), vec![0; 256 << 10]);
        Ok(Connections { all, poll, events, buffer, last_active: Instant::now() })
    }

    /// Replies that one connection still waits for.
    pub fn owed(&self, index: usize) -> usize {
        self.all[index].owed
    }

    pub fn all_answered(&self) -> bool {
        self.all.iter().all(|connection| connection.owed == 0)
    }

    /// Sends `requests` requests, keeping for later what the socket does not take now.
    pub fn send(&mut self, index: usize, bytes: &[u8], requests: usize) -> Result<()> {
        let connection = &mut self.all[index];
        connection.owed += requests;
        let sent = if connection.unsent.is_empty() { write_some(&connection.stream, bytes)? } else { 0 };
        connection.unsent.extend_from_slice(&bytes[sent..]);
        Ok(())
    }

    /// Lists the connections that have news. It never sleeps, or the server would pay to wake it.
    pub fn poll(&mut self, ready: &mut Vec<usize>) -> Result<()> {
        ready.clear();
        match self.poll.poll(&mut self.events, Some(Duration::ZERO)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            outcome => outcome?,
        }
        ready.extend(self.events.iter().map(|event| event.token().0));
        if !ready.is_empty() {
            self.last_active = Instant::now();
        }
        ensure!(self.last_active.elapsed() < PATIENCE, "no reply for {PATIENCE:?}");
        Ok(())
    }

    /// Serves a connection that has news, and gives the number of replies completed.
    pub fn receive(&mut self, index: usize, expect: &Expect) -> Result<usize> {
        let connection = &mut self.all[index];
        if !connection.unsent.is_empty() {
            let sent = write_some(&connection.stream, &connection.unsent)?;
            connection.unsent.drain(..sent);
        }
        let mut replies = 0;
        loop {
            let length = match connection.stream.read(&mut self.buffer) {
                Ok(0) => bail!("the server closed a connection"),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                outcome => outcome?,
            };
            replies += connection.scanner.feed(expect, &self.buffer[..length])?;
            // A short read has emptied the socket.
            if length < self.buffer.len() {
                break;
            }
        }
        connection.owed = connection.owed.checked_sub(replies).context("more replies than requests")?;
        Ok(replies)
    }
}

fn write_some(mut stream: &TcpStream, bytes: &[u8]) -> Result<usize> {
    match stream.write(bytes) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        outcome => Ok(outcome?),
    }
}
