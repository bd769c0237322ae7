//! Sockets and threads: one thread accepts, and deals connections out to the workers' event loops.

mod accept;
mod connection;
pub mod listen;
pub mod stream;
mod tls;
mod worker;

use std::io;

use crate::clients::inbox::Inbox;
use crate::config::Settings;
use crate::platform::clock::Clock;
use crate::{Server, StartError};

/// Binds the sockets and starts the threads.
pub fn start(settings: Settings, clock: Clock) -> Result<&'static Server, StartError> {
    crate::platform::host::raise_descriptor_limit();
    let listeners = listen::bind(&settings)?;
    let polls = (0..settings.threads).map(|_| mio::Poll::new()).collect::<io::Result<Vec<_>>>()?;
    let inboxes = polls.iter().map(Inbox::new).collect::<io::Result<_>>()?;
    let server = Server::new(settings, clock, inboxes)?;
    server.warm_start()?;
    for (index, poll) in polls.into_iter().enumerate() {
        crate::spawn(&format!("worker-{index}"), move || worker::run(server, index, poll))?;
    }
    server.serve_metrics()?;
    server.join_cluster()?;
    let acceptor = accept::Acceptor::new(server, listeners)?;
    crate::spawn("accept", move || acceptor.run())?;
    Ok(server)
}
