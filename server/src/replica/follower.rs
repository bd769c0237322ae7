//! The thread that keeps a replica linked to its primary.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use herdless_protocol::Output;

use super::applier::Applier;
use super::foreign::Scanner;
use super::greeting::{Offer, greet};
use crate::config::cluster::peer_tls;
use crate::config::replication::Address;
use crate::exec::Server;
use crate::platform::peer_connection::{PeerConnection, STEP};
use crate::replication::link::Fault;
use crate::replication::primary::history::Source;
use crate::replication::role::{Credentials, LinkState};
use crate::replication::{failover, link, role};
use crate::shared::client::Endpoints;
use crate::shared::replication_flags::ReplicationFlags;

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LAST_RETRY: Duration = Duration::from_secs(1);
const ACK_INTERVAL: Duration = Duration::from_secs(1);
const FAILOVER_STEP: Duration = Duration::from_millis(2);

pub fn run(server: &Arc<Server>) {
    let ((mut keyspace, outbox), shared) = (server.replication.keyspace(None), &server.replication.role);
    let (mut pause, mut stopped_under) = (FIRST_RETRY, None);
    while !server.keyspace_lock.is_closed() {
        let role = shared.lock();
        let (generation, primary, link) = (shared.generation(), role.primary.clone(), role.link);
        let credentials = role.credentials.clone();
        let is_asking = role.failover.as_ref().map(|failover| failover.is_asking);
        drop(role);
        let version = server.settings_version();
        let Some(primary) = primary.filter(|_| !server.flags.has(ReplicationFlags::HANDING_OVER)) else {
            if is_asking == Some(false) {
                failover::step(&server.replication, &mut keyspace, &outbox);
                outbox.flush();
            }
            shared.wait(generation, if is_asking.is_some() { FAILOVER_STEP } else { 2 * STEP });
            continue;
        };
        if link == LinkState::Stopped && stopped_under == Some(version) {
            shared.wait(generation, STEP);
            continue;
        }
        let Err(fault) = follow(server, generation, &primary, credentials.as_ref(), is_asking == Some(true));
        let was_up = shared.lock().link == LinkState::Connected;
        if matches!(fault, Fault::Cancelled) {
            pause = FIRST_RETRY;
            continue;
        }
        let (reason, is_final) =
            (fault.to_string(), matches!(fault, Fault::Unholdable(_) | Fault::Unreadable(_)));
        let is_astray = !matches!(fault, Fault::Broken(_));
        if (is_astray || is_asking.is_some())
            && let Some(permit) = server.keyspace_lock.outwait_alone()
        {
            if shared.generation() == generation && shared.lock().failover.is_some() {
                failover::abort(&server.replication, &mut keyspace, &permit, &reason);
            } else if shared.generation() == generation && is_astray {
                role::forget_history(&server.replication, &permit);
            }
            keyspace.finish();
            outbox.flush();
        }
        shared.update(server, generation, |role| {
            match role.trouble.replace(reason.clone()) {
                _ if is_astray => {
                    tracing::error!(%primary, reason, is_final, "the link to the primary has ended")
                }
                Some(earlier) if earlier == reason => {}
                _ => tracing::warn!(%primary, reason, "there is no link to the primary"),
            }
            role.link = if is_final { LinkState::Stopped } else { LinkState::Down };
        });
        stopped_under = Some(version);
        pause = if was_up && !is_astray { FIRST_RETRY } else { (2 * pause).min(LAST_RETRY) };
        shared.wait(generation, pause);
    }
}

/// One connection's life.
fn follow(
    server: &Arc<Server>,
    generation: u64,
    primary: &Address,
    credentials: Option<&Credentials>,
    hands_over: bool,
) -> Result<std::convert::Infallible, Fault> {
    let (settings, replication) = (server.settings(), &server.replication);
    let tls = if credentials.is_some() { peer_tls(&settings) } else { settings.replication.tls(&settings) };
    let check = link::check(replication, generation);
    let mut link = PeerConnection::connect(&primary.host, primary.port, tls.map_err(Fault::Broken)?, check)?;
    let [local, peer] = link.ends();
    let mut applier = Applier::new(server, generation, Endpoints { peer, local, ..Endpoints::default() });
    // The command that began this link may still be changing the role.
    applier.enter(false)?;
    applier.leave();
    let foreign = replication.role.lock().foreign.clone().map(|foreign| (foreign.id, foreign.offset));
    let history = replication.history.lock();
    let position = foreign
        .or_else(|| (history.source == Source::Relayed).then(|| (history.id.clone(), history.backlog.end())));
    drop(history);
    let offer = greet(&mut link, &settings, credentials, position.clone(), hands_over)?;
    if hands_over {
        applier.enter(true)?;
        failover::end(replication, applier.worker.permit());
        applier.leave();
    }
    match offer {
        Offer::Full { id, offset, last_token } => drop(applier.load(&mut link, (id, offset), last_token)?),
        Offer::Partial { .. } if position.is_none() => {
            return Err(Fault::Broken("it offers to go on from nowhere".into()));
        }
        Offer::Partial { id, is_herdless } => applier.go_on(id, is_herdless)?,
    }
    replication.role.update(server, generation, |role| {
        (role.link, role.trouble) = (LinkState::Connected, None);
        role.attended_us = server.clock.monotonic_us();
        // One that was in doubt has yet to catch up.
        role.trusted_from_us =
            role.trusted_from_us.min(role.attended_us + settings.replication.ack_timeout_ms * 1000);
    });
    tracing::info!(%primary, "in sync with the primary");
    let Err(fault) = stream(&mut applier, &mut link);
    drop(applier);
    if replication.role.lock().replaces_primary_of == Some(generation) {
        link.send(&["REPLCONF", "REPLACED", "1"])?;
        // Closing with unread input resets the connection, and that must not overtake this word.
        std::thread::sleep(STEP);
    }
    Err(fault)
}

fn stream(applier: &mut Applier, link: &mut PeerConnection) -> Result<std::convert::Infallible, Fault> {
    let (server, client) = (applier.server.clone(), applier.session.client.clone());
    let replication = &server.replication;
    let foreign = replication.role.lock().foreign.clone();
    applier.session.db = foreign.as_ref().map_or(0, |foreign| foreign.db);
    applier.session.publish(0, &Output::default());
    server.clients.add(client.clone());
    let (mut scanner, mut acked_at, mut acked) = (foreign.map(|_| Scanner::default()), None::<Instant>, 0);
    let started = Instant::now();
    loop {
        let progress = match &mut scanner {
            Some(scanner) => applier.apply_commands(scanner, link.buffered())?,
            None => applier.apply_journal(link.buffered())?,
        };
        link.consume(progress.used);
        let (settings, now_us, mut role) =
            (server.settings(), server.clock.monotonic_us(), replication.role.lock());
        if role.has_stalled(now_us, &settings.replication) {
            // What comes at once has waited in the socket, and does not show that the primary is still there.
            role.trusted_from_us = now_us + settings.replication.ack_timeout_ms * 1000;
        }
        role.attended_us = now_us;
        let foreign_offset = role.foreign.as_ref().map(|foreign| foreign.offset);
        drop(role);
        let offset = foreign_offset.unwrap_or_else(|| replication.history.lock().backlog.end());
        // Redis starts the stream after a diskless dump only once it has noticed the dump's end and then gets an
        // acknowledgement, so at first they are frequent.
        let interval =
            if offset != acked || started.elapsed() < ACK_INTERVAL { 2 * STEP } else { ACK_INTERVAL };
        if progress.is_asked || acked_at.is_none_or(|at| at.elapsed() >= interval) {
            // Once the link is cancelled, that offset may be another history's.
            super::applier::check_generation(&server, applier.generation)?;
            let priority = settings.replication.priority.to_string();
            link.send(&["REPLCONF", "ACK", &offset.to_string(), "PRIORITY", &priority])?;
            (acked_at, acked) = (Some(Instant::now()), offset);
            applier.session.last_active_us = replication.role.heard_us.load(Relaxed);
            applier.session.publish(link.buffered().len(), &Output::default());
            drop(client.take_mail());
        }
        if client.killed.load(Relaxed) {
            return Err(Fault::Broken("CLIENT KILL has closed the connection".into()));
        }
        link.fill()?;
    }
}

impl Applier {
    /// Takes up a partial sync.
    fn go_on(&mut self, id: Option<String>, is_herdless: bool) -> Result<(), Fault> {
        self.enter(false)?;
        let replication = &self.server.replication;
        let (mut role, mut history) = (replication.role.lock(), replication.history.lock());
        match (&mut role.foreign, id) {
            (foreign, _) if foreign.is_some() == is_herdless => {
                return Err(Fault::Astray("it offers to go on with another kind of stream".into()));
            }
            (Some(foreign), Some(id)) => foreign.id = id,
            (None, Some(id)) if id != history.id => history.rename(id),
            _ => {}
        }
        drop((role, history));
        self.leave();
        Ok(())
    }
}
