//! The old process's side.

use std::io::{self, Error, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use herdless_protocol::Output;
use rustix::io::Errno;
use rustix::net::RecvFlags;
use sd_notify::NotifyState;
use socket2::Socket;

use super::inheritance::{Inheritance, Message};
use super::{CALL, LOADED, TAKEN, WELCOME, door};
use crate::exec::{Server, stop};
use crate::platform::control_plane::ControlLink;
use crate::platform::service;
use crate::replication::journal_freeze;
use crate::replication::journal_freeze::JournalFreeze;
use crate::replication::primary::feed::{Flow, Subscription};
use crate::replication::primary::history::TOO_FAR_BEHIND;
use crate::shared::gate::{Reason, Scope};
use crate::shared::replication_flags::ReplicationFlags;

/// How long the new process may be silent while it copies, and while all clients wait for it.
const COPY_PATIENCE: Duration = Duration::from_secs(10);
const SWITCH_PATIENCE: Duration = Duration::from_secs(1);
const STEP: Duration = Duration::from_micros(250);

/// Answers calls at the `doors`, one at a time. `sockets` are copies of all that the server listens on.
pub fn offer(
    server: &Arc<Server>,
    doors: Vec<Socket>,
    mut sockets: Vec<Socket>,
    control: &ControlLink,
) -> io::Result<()> {
    sockets.extend(doors.iter().map(Socket::try_clone).collect::<io::Result<Vec<_>>>()?);
    let (sockets, _runtime) = (Arc::new(tokio::sync::Mutex::new(sockets)), control.0.enter());
    for door in doors {
        let (door, shared, sockets) =
            (tokio::net::UnixListener::from_std(door.into())?, server.clone(), sockets.clone());
        let task = tokio::spawn(async move {
            loop {
                let Ok(stream) = door.accept().await.and_then(|(stream, _)| stream.into_std()) else {
                    // There may be no descriptor left for now.
                    tokio::time::sleep(SWITCH_PATIENCE).await;
                    continue;
                };
                let Ok(Some(process)) = door::own_users_process(&stream) else {
                    tracing::warn!("refusing a take-over by another user");
                    continue;
                };
                let (server, sockets) = (shared.clone(), sockets.clone().lock_owned().await);
                // It fails only when the runtime ends.
                let _ =
                    tokio::task::spawn_blocking(move || answer(&server, &stream, process, &sockets)).await;
            }
        });
        server.stopped.when_set(move || task.abort());
    }
    Ok(())
}

fn answer(server: &Arc<Server>, stream: &UnixStream, process: u32, sockets: &[Socket]) {
    tracing::info!(process, "a process asks to take over");
    let outcome = welcome(server, stream, sockets).and_then(|side| {
        // A process that needs this message fails by itself without it.
        let tell = |message: Message| drop(message.send(&side));
        let tell_state = || tell(Message::Inheritance(Inheritance::of(server)));
        tell_state();
        let outcome = copy(server, stream).and_then(|feed| switch(server, stream, feed, tell_state));
        outcome.inspect_err(|error| tell(Message::Failure(error.to_string())))
    });
    if let Err(error) = outcome {
        return tracing::warn!(%error, "the take-over has failed, and this server goes on");
    }
    service::notify(NotifyState::MainPid(process));
    stop::dismiss_clients(server, 0);
    server.shut_down();
}

/// Gives the side channel.
fn welcome(server: &Server, mut stream: &UnixStream, sockets: &[Socket]) -> io::Result<UnixStream> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(SWITCH_PATIENCE))?;
    stream.set_write_timeout(Some(COPY_PATIENCE))?;
    let mut call = [0; CALL.len()];
    stream.read_exact(&mut call)?;
    let refusal = if call != CALL {
        "it does not know this version's way of taking over"
    } else if server.cluster.get().is_some() {
        "it is a node of a cluster"
    } else if server.flags.get().intersects(ReplicationFlags::LOADING | ReplicationFlags::HANDING_OVER) {
        "it is loading keys, or in another take-over"
    } else {
        let (side, theirs) = UnixStream::pair()?;
        side.set_write_timeout(Some(SWITCH_PATIENCE))?;
        return door::send_with_sockets(stream, WELCOME, sockets, &theirs).map(|()| side);
    };
    stream.write_all(format!("-{refusal}").as_bytes())?;
    Err(Error::other(refusal))
}

/// Sends all that the feed has now.
fn pass_on(server: &Server, mut stream: &UnixStream, feed: &mut Subscription) -> io::Result<()> {
    let mut out = Output::default();
    loop {
        let flow = feed.pull(&mut out);
        out.slices().try_for_each(|bytes| stream.write_all(&bytes))?;
        out.consume(out.len());
        match flow {
            _ if server.keyspace_lock.is_closed() => return Err(Error::other("this server is stopping")),
            Flow::More => {}
            Flow::Idle => return Ok(()),
            Flow::Ended => {
                // The backlog drops what a reader past that limit lacks, which the reader may notice first.
                let reason =
                    server.replication.history.lock().successor_dropped_for.take().unwrap_or(TOO_FAR_BEHIND);
                return Err(Error::other(format!("the new process was dropped, since {reason}")));
            }
        }
    }
}

/// Returns once the new process has loaded the snapshot, and lacks no more than is in the socket.
fn copy(server: &Arc<Server>, stream: &UnixStream) -> io::Result<Subscription> {
    let (mut feed, mut sent_at) = (journal_freeze::subscribe(&server.replication), None);
    loop {
        let mut byte = [0];
        let received = rustix::net::recv(stream, &mut byte, RecvFlags::DONTWAIT);
        pass_on(server, stream, &mut feed)?;
        match received {
            Ok(_) if byte == [LOADED] => return Ok(feed),
            Err(Errno::WOULDBLOCK | Errno::INTR) => sleep(STEP),
            _ => return Err(Error::other("the new process has gone")),
        }
        if feed.has_had_its_dump() && sent_at.get_or_insert_with(Instant::now).elapsed() > COPY_PATIENCE {
            return Err(Error::other("the new process does not answer"));
        }
    }
}

/// Holds everything still until the new process has it all. After success, no command runs here any more.
fn switch(
    server: &Arc<Server>,
    mut stream: &UnixStream,
    mut feed: Subscription,
    tell_state: impl Fn(),
) -> io::Result<()> {
    let started = Instant::now();
    stream.set_write_timeout(Some(SWITCH_PATIENCE))?;
    let permit = server.keyspace_lock.enter_alone().ok_or_else(|| Error::other("a script is busy"))?;
    let freeze = JournalFreeze::begin(&server.replication, &permit).map_err(Error::other)?;
    pass_on(server, stream, &mut feed)?;
    stream.write_all(freeze.farewell())?;
    tell_state();
    let mut byte = [0];
    if stream.read_exact(&mut byte).is_err() {
        stream.shutdown(Shutdown::Read)?;
        stream
            .read_exact(&mut byte)
            .map_err(|_| Error::other("the new process has gone, or does not answer"))?;
    }
    if byte != [TAKEN] {
        return Err(Error::other("the new process says something else than expected"));
    }
    server.gate.close(Reason::TakeOver, Scope::All, server.clock.monotonic_us(), u64::MAX, &permit);
    freeze.make_final();
    tracing::info!(pause_us = started.elapsed().as_micros() as u64, "handed over");
    Ok(())
}
