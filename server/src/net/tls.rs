//! TLS over a non-blocking socket.

use std::io::{self, ErrorKind, Read, Write};

use herdless_protocol::Output;
use rustls::ServerConnection;
use socket2::Socket;

use super::stream::Received;

/// Reads and decrypts until `buffer` has no spare capacity or the socket is empty.
pub fn receive(
    tls: &mut ServerConnection,
    mut socket: &Socket,
    buffer: &mut Vec<u8>,
) -> io::Result<Received> {
    let enough = buffer.capacity();
    while buffer.len() < enough {
        match tls.read_tls(&mut socket) {
            Ok(0) => return Ok(Received::End),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Received::All),
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        }
        let state = tls.process_new_packets().map_err(|error| {
            // The alert tells the peer why, if it is still there.
            let _ = tls.write_tls(&mut socket);
            io::Error::other(error)
        })?;
        tls.reader().take(state.plaintext_bytes_to_read() as u64).read_to_end(buffer)?;
    }
    Ok(Received::Some)
}

/// Encrypts and writes until all is sent or the socket is full.
pub fn send(tls: &mut ServerConnection, mut socket: &Socket, out: &mut Output) -> io::Result<()> {
    loop {
        let first = out.slices().next().map(|slice| tls.writer().write(&slice)).transpose()?;
        out.consume(first.unwrap_or(0));
        if !tls.wants_write() {
            return Ok(());
        }
        match tls.write_tls(&mut socket) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}
