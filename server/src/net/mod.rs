//! Sockets and threads: one thread accepts, and deals connections out to the workers' event loops.

pub mod accept;
mod connection;
mod descriptors;
pub mod foreign_replicas;
mod large_argument;
pub mod listen;
pub mod metrics;
mod stream;
mod tls;
pub mod worker;

use std::io;
use std::sync::{Arc, mpsc};

use mio::Poll;
use rustls::ServerConnection;
use socket2::Socket;

pub use self::descriptors::fit_max_clients;
use self::stream::Stream;
use self::worker::EventLoop;
use crate::exec::Server;
use crate::shared::client::{Client, Endpoints};
use crate::shared::inbox::Inbox;

/// A connection on its way to its worker.
type Accepted = (Stream, Arc<Client>);

/// Workers that do not run yet.
pub struct Workers {
    polls: Vec<Poll>,
    pub inboxes: Arc<[Inbox]>,
}

/// The way to each worker for new connections.
pub struct Doors(Vec<mpsc::Sender<Accepted>>);

impl Workers {
    pub fn new(count: usize) -> io::Result<Workers> {
        let polls = (0..count).map(|_| Poll::new()).collect::<io::Result<Vec<_>>>()?;
        Ok(Workers { inboxes: polls.iter().map(Inbox::new).collect::<io::Result<_>>()?, polls })
    }

    /// Gives for each worker what makes its loop, to be called on the thread that is to run it.
    pub fn prepare(self, server: &Arc<Server>) -> (Doors, Vec<impl FnOnce() -> EventLoop + Send + use<>>) {
        let prepare = |(index, poll)| {
            let ((door, accepted), server) = (mpsc::channel(), server.clone());
            (door, move || EventLoop::new(&server, index, poll, accepted))
        };
        let (doors, loops) = self.polls.into_iter().enumerate().map(prepare).unzip();
        (Doors(doors), loops)
    }
}

impl Doors {
    /// Makes a client of a socket, and hands it to a worker.
    pub fn let_in(
        &self,
        server: &Server,
        socket: Socket,
        tls: Option<ServerConnection>,
        endpoints: Endpoints,
    ) {
        let id = server.clients.next_id();
        let worker = id as usize % self.0.len();
        let client = Arc::new(Client::new(id, worker, endpoints, server.clock.monotonic_us()));
        server.clients.add(client.clone());
        // Only a worker of a server that has stopped takes no more.
        let _ = self.0[worker].send((Stream::new(socket, tls), client));
        server.inboxes[worker].announce_connection();
    }
}
