//! A blocking connection on which one attempt at one move is sent.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use herdless_cluster::{Move, Seat, tls};

use crate::cluster::peers::encode;
use crate::config::cluster::{peer_login, peer_tls};
use crate::replication::link::{Transport, connect};
use crate::replication::role::Address;
use crate::shared::Shared;

/// So many requests may be on their way, so that a long round trip does not set the pace.
const MAX_UNANSWERED: usize = 32;
const MAX_REPLY_BYTES: usize = 4096;
const PATIENCE: Duration = Duration::from_secs(5);
/// A step that gets `TRYAGAIN` is repeated after twice the last pause, between these two.
const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LAST_PAUSE: Duration = Duration::from_millis(20);

pub struct Line<'a> {
    shared: &'a Shared,
    transport: Box<dyn Transport>,
    /// The words that name the attempt.
    id: [String; 3],
    input: Vec<u8>,
    unanswered: usize,
    /// For any one read, write or step.
    pub patience: Duration,
}

impl<'a> Line<'a> {
    pub fn open(
        shared: &'a Shared,
        receiver: &Seat,
        planned: &Move,
        attempt: u64,
    ) -> Result<Line<'a>, String> {
        let settings = shared.settings();
        let herdless_cluster::Address { host, port } = receiver.address(settings.cluster.uses_tls);
        let (transport, _) = connect(&Address { host, port }, peer_tls(&settings)?)
            .map_err(|error| format!("cannot connect: {error}"))?;
        let id = [planned.since.to_string(), planned.from.clone(), attempt.to_string()];
        let mut line = Line { shared, transport, id, input: Vec::new(), unanswered: 0, patience: PATIENCE };
        if let Some([user, password]) = peer_login(&settings) {
            line.write(&encode(&[b"AUTH", user.as_bytes(), password.as_bytes()]))?;
        }
        Ok(line)
    }

    fn persist<T>(&mut self, mut work: impl FnMut(&mut dyn Transport) -> io::Result<T>) -> Result<T, String> {
        let started = Instant::now();
        loop {
            match work(&mut *self.transport) {
                Ok(outcome) => return Ok(outcome),
                Err(error)
                    if !matches!(
                        error.kind(),
                        ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                    ) =>
                {
                    return Err(tls::explain(&error));
                }
                Err(_) if started.elapsed() >= self.patience || self.shared.stopped.is_set() => {
                    return Err("it has not answered in time".into());
                }
                Err(_) => {}
            }
        }
    }

    fn write(&mut self, mut request: &[u8]) -> Result<(), String> {
        while !request.is_empty() {
            request = &request[self.persist(|transport| transport.write(request))?..];
        }
        self.unanswered += 1;
        self.persist(|transport| transport.flush())
    }

    fn reply(&mut self) -> Result<String, String> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.input) {
                self.unanswered -= 1;
                let line: Vec<u8> = self.input.drain(..=end).collect();
                return Ok(String::from_utf8_lossy(line.trim_ascii()).into());
            }
            let mut buffer = [0; 512];
            match self.persist(|transport| transport.read(&mut buffer))? {
                0 => return Err("it has closed the connection".into()),
                _ if self.input.len() > MAX_REPLY_BYTES => {
                    return Err("it does not speak Redis's protocol".into());
                }
                count => self.input.extend_from_slice(&buffer[..count]),
            }
        }
    }

    /// Reads replies until no more than so many are due.
    pub fn settle(&mut self, most_unanswered: usize) -> Result<(), String> {
        while self.unanswered > most_unanswered {
            check(self.reply()?)?;
        }
        Ok(())
    }

    /// Sends a step. Its failure may show only at a later one.
    pub fn send(&mut self, step: &[&[u8]]) -> Result<(), String> {
        let start = ["CLUSTER", "IMPORT"].into_iter().chain(self.id.iter().map(String::as_str));
        let words: Vec<&[u8]> = start.map(str::as_bytes).chain(step.iter().copied()).collect();
        self.write(&encode(&words))?;
        self.settle(MAX_UNANSWERED)
    }

    /// Sends a step after all others, and again for as long as it gets `TRYAGAIN`.
    pub fn insist(&mut self, step: &[&[u8]]) -> Result<(), String> {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            self.send(step)?;
            self.settle(1)?;
            let reply = self.reply()?;
            if !reply.starts_with("-TRYAGAIN")
                || started.elapsed() >= self.patience
                || self.shared.stopped.wait_for(pause)
            {
                return check(reply);
            }
            pause = LAST_PAUSE.min(2 * pause);
        }
    }
}

fn check(reply: String) -> Result<(), String> {
    if reply == "+OK" { Ok(()) } else { Err(format!("it answered {reply:?}")) }
}
