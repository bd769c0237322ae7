//! A non-blocking socket of any kind.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd};

use herdless_protocol::Output;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::buffer::spare_capacity;
use rustix::net::{RecvFlags, SendFlags};
use rustls::ServerConnection;
use smallvec::SmallVec;
use socket2::Socket;

const SLICES_PER_WRITE: usize = 64;

/// What one read brought.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Received {
    /// All that had arrived, which may be nothing.
    All,
    /// As much as there was room for.
    Some,
    End,
}

pub struct Stream {
    socket: Socket,
    tls: Option<Box<ServerConnection>>,
}

impl Stream {
    pub fn new(socket: Socket, tls: Option<ServerConnection>) -> Stream {
        Stream { socket, tls: tls.map(Box::new) }
    }

    /// Whether all that was sent has reached the kernel.
    pub fn is_flushed(&self) -> bool {
        self.tls.as_ref().is_none_or(|tls| !tls.wants_write())
    }

    pub fn register(&self, registry: &Registry, token: Token) -> io::Result<()> {
        registry.register(
            &mut SourceFd(&self.socket.as_raw_fd()),
            token,
            Interest::READABLE | Interest::WRITABLE,
        )
    }

    /// Reads once, into the spare capacity of `buffer`.
    /// This and `send` are inlined since each return after a system call is mispredicted.
    #[inline(always)]
    pub fn receive(&mut self, buffer: &mut Vec<u8>) -> io::Result<Received> {
        if let Some(tls) = &mut self.tls {
            return super::tls::receive(tls, &self.socket, buffer);
        }
        match rustix::net::recv(self.socket.as_fd(), spare_capacity(buffer), RecvFlags::empty()) {
            Ok((0, _)) => Ok(Received::End),
            // A short read has emptied the socket, which saves the read that would say so.
            Ok(_) if buffer.len() < buffer.capacity() => Ok(Received::All),
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(Received::Some),
            Err(rustix::io::Errno::WOULDBLOCK) => Ok(Received::All),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes until `out` is empty or the socket is full.
    #[inline(always)]
    pub fn send(&mut self, out: &mut Output) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            return super::tls::send(tls, &self.socket, out);
        }
        while !out.is_empty() {
            let written = match out.contiguous() {
                Some(bytes) => rustix::net::send(&self.socket, bytes, SendFlags::empty()),
                None => {
                    let slices: SmallVec<[IoSlice<'_>; SLICES_PER_WRITE]> =
                        out.next_slices().take(SLICES_PER_WRITE).collect();
                    rustix::io::writev(&self.socket, &slices)
                }
            };
            match written {
                Ok(bytes) => out.consume(bytes),
                Err(rustix::io::Errno::INTR) => {}
                Err(rustix::io::Errno::WOULDBLOCK) => break,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
            // A courtesy: the socket closes either way.
            let _ = tls.write_tls(&mut &self.socket);
        }
    }
}
