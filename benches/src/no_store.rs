//! A server that only reads, answers and writes, as the limit of what any could do. Every key has the last value set.

use std::io::{ErrorKind, Read, Write};

use anyhow::{Result, ensure};
use herdless_protocol::{Limits, Output, Parsed, Parser};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

/// The first argument with which this program is that server. The second is `--port`.
pub const COMMAND: &str = "no-store";
const LISTENER: Token = Token(usize::MAX);
const LIMITS: Limits = Limits { max_bulk_bytes: 1 << 20, authenticated: true };

struct Connection {
    socket: TcpStream,
    /// A request that has come in part.
    rest: Vec<u8>,
    out: Output,
}

pub fn serve(port: u16) -> Result<()> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1024));
    let mut listener = TcpListener::bind(([127, 0, 0, 1], port).into())?;
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let (mut connections, mut buffer, mut value) = (Vec::new(), vec![0; 1 << 20], Vec::new());
    loop {
        // Being paused and resumed interrupts it.
        poll.poll(&mut events, None)
            .or_else(|error| if error.kind() == ErrorKind::Interrupted { Ok(()) } else { Err(error) })?;
        for event in &events {
            while event.token() == LISTENER
                && let Ok((mut socket, _)) = listener.accept()
            {
                socket.set_nodelay(true)?;
                poll.registry().register(
                    &mut socket,
                    Token(connections.len()),
                    Interest::READABLE | Interest::WRITABLE,
                )?;
                connections.push(Some(Connection { socket, rest: Vec::new(), out: Output::default() }));
            }
            if let Some(place) = connections.get_mut(event.token().0).filter(|_| event.is_readable()) {
                place.take_if(|connection| connection.answer(&mut buffer, &mut value).is_err());
            }
        }
        for event in &events {
            if let Some(Some(Connection { socket, out, .. })) = connections.get_mut(event.token().0)
                && let Some(bytes) = out.contiguous().filter(|bytes| !bytes.is_empty())
            {
                out.consume(socket.write(bytes).unwrap_or(0));
            }
        }
    }
}

impl Connection {
    fn answer(&mut self, buffer: &mut [u8], value: &mut Vec<u8>) -> Result<()> {
        let kept = self.rest.len();
        buffer[..kept].copy_from_slice(&self.rest);
        let count = match self.socket.read(&mut buffer[kept..]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            read => read?,
        };
        ensure!(count > 0, "it has closed");
        let (mut input, mut args) = (&buffer[..kept + count], Vec::new());
        while let Parsed::Array { length } = Parser::default().parse(input, LIMITS, &mut args)? {
            match &args[..] {
                [b"GET", _] => self.out.bulk(&*value),
                [b"MGET", keys @ ..] => self.out.bulks(keys.iter().map(|_| &*value)),
                [_, _, new, ..] if new.len() != value.len() => {
                    *value = new.to_vec();
                    self.out.ok();
                }
                _ => self.out.ok(),
            }
            input = &input[length..];
            args.clear();
        }
        self.rest.clear();
        self.rest.extend_from_slice(input);
        Ok(())
    }
}
