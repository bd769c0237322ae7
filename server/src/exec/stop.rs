//! A clean stop, the same for a signal and for `SHUTDOWN`.
//!
//! ```text
//! hold writes -> the replicas catch up, or a cluster takes the keys -> save -> close connections between commands
//! ```

use std::io;
use std::time::{Duration, Instant};

use herdless_store::ClientId;

use super::{Ending, Server};
use crate::cluster::reconcile::leaving;
use crate::config::process::Stop;
use crate::replication::failover;
use crate::replication::journal_freeze::{self, JournalFreeze};
use crate::replication::primary::acks::Need;
use crate::shared::client::Mail;
use crate::shared::gate::{Reason, Scope};
use crate::shared::replication_flags::ReplicationFlags;

/// How long clients have to read their last replies.
const DISMISSAL_TIME: Duration = Duration::from_secs(1);
const STEP: Duration = Duration::from_millis(5);

/// It waits for the workers, so no worker may call it. After an error, the server goes on.
/// The connection of the `asker` closes last, so that it finds the port free.
pub fn stop(server: &Server, plan: Stop, asker: ClientId) -> io::Result<()> {
    let settings = server.settings();
    let elastic = server.cluster.get().filter(|_| !settings.cluster.etcd_endpoints.is_empty());
    match elastic {
        Some(member) if !plan.is_now => leaving::drain(member),
        Some(_) => {}
        None => let_replicas_catch_up(server, plan)?,
    }
    // Another program's directory gets no dump unasked, and an elastic node would not use one.
    let saves_unasked =
        !settings.persistence.is_save_set && server.ending == Ending::Process && elastic.is_none();
    if plan.saves.unwrap_or(saves_unasked || !settings.persistence.save_points.is_empty())
        && let Err(error) = save(server)
        && !(plan.is_forced || server.persistence.state.lock().is_read_only)
    {
        tracing::error!("not shutting down, since the save failed; SHUTDOWN NOSAVE does not save");
        server.open_gate(Reason::Stop);
        return Err(error);
    }
    if elastic.is_none() {
        dismiss_clients(server, asker);
    }
    server.shut_down();
    Ok(())
}

fn let_replicas_catch_up(server: &Server, plan: Stop) -> io::Result<()> {
    // Beside a busy script no replica can be heard.
    let Some(permit) = server.keyspace_lock.enter_alone() else { return Ok(()) };
    let started_us = server.clock.monotonic_us();
    server.gate.close(Reason::Stop, Scope::Writes, started_us, u64::MAX, &permit);
    drop(permit);
    while !plan.is_now && !server.stopped.is_set() && !server.replication.outwait(Need::All, STEP) {
        if !server.gate.is_closed_for(Reason::Stop) {
            return Err(io::Error::other("the shutdown was aborted"));
        }
        if server.clock.monotonic_us() - started_us >= server.settings().process.catch_up_seconds * 1_000_000
        {
            tracing::warn!("stopping before every replica has caught up");
            break;
        }
    }
    Ok(())
}

/// After success, no command runs any more.
fn save(server: &Server) -> io::Result<()> {
    if server.keyspace_lock.is_busy() {
        tracing::warn!("waiting for a script to end before saving; SHUTDOWN NOSAVE does not wait");
    }
    let Some(permit) = server.keyspace_lock.outwait_alone() else { return Ok(()) };
    if !server.persistence.holds_all_keys() {
        tracing::warn!("not saving in the middle of a sync or a take-over");
        return Ok(());
    }
    let (mut keyspace, _outbox) = server.replication.keyspace(None);
    if server.replication.role.lock().failover.is_some() {
        failover::abort(&server.replication, &mut keyspace, &permit, "the server is stopping");
    }
    let freeze = JournalFreeze::begin(&server.replication, &permit).map_err(io::Error::other)?;
    server.persistence.save_last(&mut keyspace, freeze.saved_journal(), &permit)?;
    server.gate.close(Reason::Stop, Scope::All, server.clock.monotonic_us(), u64::MAX, &permit);
    freeze.make_final();
    Ok(())
}

/// Accepts no more connections, and closes each but `spared` once it has sent the replies that it owes.
pub fn dismiss_clients(server: &Server, spared: ClientId) {
    server.flags.set(ReplicationFlags::HANDING_OVER, true);
    let (outbox, started) = (server.outbox(), Instant::now());
    loop {
        journal_freeze::release_replicas(&server.replication, &outbox);
        let mut clients = server.clients.all();
        clients.retain(|client| {
            let activity = *client.activity.lock();
            client.id != spared && !activity.is_replica && !activity.is_primary
        });
        clients.iter().for_each(|client| outbox.post(client, Mail::Dismiss));
        outbox.flush();
        if clients.is_empty() || started.elapsed() >= DISMISSAL_TIME || server.stopped.wait_for(STEP) {
            return;
        }
    }
}
