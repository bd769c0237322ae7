//! Sockets and threads: one thread accepts, and deals connections out to the workers' event loops.

mod accept;
mod connection;
mod descriptors;
mod large_argument;
pub mod listen;
pub mod metrics;
mod stream;
mod tls;
mod worker;

use std::io;
use std::sync::{Arc, mpsc};

pub use self::descriptors::fit_max_clients;
use crate::exec::Server;
use crate::platform::threads::Threads;
use crate::shared::client::Client;
use crate::shared::inbox::Inbox;
use mio::Poll;

/// A connection on its way to its worker.
type Accepted = (stream::Stream, Arc<Client>);

/// Workers that do not run yet.
pub struct Workers {
    polls: Vec<Poll>,
    pub inboxes: Arc<[Inbox]>,
}

/// The way to each running worker for new connections.
pub struct Doors(Vec<mpsc::Sender<Accepted>>);

impl Workers {
    pub fn new(count: usize) -> io::Result<Workers> {
        let polls = (0..count).map(|_| Poll::new()).collect::<io::Result<Vec<_>>>()?;
        Ok(Workers { inboxes: polls.iter().map(Inbox::new).collect::<io::Result<_>>()?, polls })
    }

    pub fn start(self, server: &Arc<Server>, threads: &mut Threads) -> io::Result<Doors> {
        let start = |(index, poll)| {
            let ((door, accepted), server) = (mpsc::channel(), server.clone());
            threads.spawn(&format!("worker-{index}"), move || worker::run(&server, index, poll, accepted))?;
            Ok(door)
        };
        self.polls.into_iter().enumerate().map(start).collect::<io::Result<_>>().map(Doors)
    }
}

impl Doors {
    /// Starts accepting connections.
    pub fn open(
        self,
        server: &Arc<Server>,
        listeners: Vec<listen::Listener>,
        threads: &mut Threads,
    ) -> io::Result<()> {
        let acceptor = accept::Acceptor::new(server.clone(), listeners, self)?;
        threads.spawn("accept", move || acceptor.run())
    }
}
