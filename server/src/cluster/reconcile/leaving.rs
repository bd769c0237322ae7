//! Leaving the cluster: first the keys, for as long as that makes progress, and then the lease.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use herdless_cluster::Shard;
use sd_notify::NotifyState;

use super::monitor::ROUND;
use super::reroute_clients;
use crate::cluster::member::Member;
use crate::shared::client::Client;

/// How long a node that leaves waits for etcd.
const ETCD_PATIENCE: Duration = Duration::from_secs(3);
/// How long it stays after its last slot has gone, so that busy clients learn of that by `MOVED`.
const REDIRECTING_TIME: Duration = Duration::from_millis(500);
/// How long it gives the workers to redirect the clients that wait.
const PARTING_PATIENCE: Duration = Duration::from_millis(500);
/// Further full syncs of its replicas are repetitions, and no progress.
const MAX_SYNCS: u64 = 4;
const LAST: &str = "no other node stays";

/// Returns once the map has no more use for this node, or never will.
pub fn drain(member: &Member) {
    if member.membership.get().is_none() {
        return;
    }
    let had_slots = member.ownership.view().own_shard().is_some();
    let most_syncs = member.replication.history.lock().counts.full_syncs + MAX_SYNCS;
    let (mut last_mark, mut marked) = (None, Instant::now());
    member.is_leaving.store(true, Relaxed);
    member.nudge();
    tracing::info!("leaving the cluster");
    let outcome = loop {
        let patience = Duration::from_secs(member.shared.settings().cluster.drain_seconds);
        let mark = Some(progress(member, most_syncs));
        if std::mem::replace(&mut last_mark, mark) != mark {
            marked = Instant::now();
            let extension_us = (patience + 2 * ETCD_PATIENCE).as_micros().try_into().unwrap_or(u32::MAX);
            // Should systemd not hear of it, its own time-out holds.
            let _ = sd_notify::notify(&[NotifyState::ExtendTimeoutUsec(extension_us)]);
        }
        match outcome(member, marked.elapsed() >= patience) {
            Some(outcome) => break outcome,
            None if member.shared.stopped.wait_for(ROUND) => return,
            None => {}
        }
    };
    match outcome {
        Ok(()) if had_slots => drop(member.shared.stopped.wait_for(REDIRECTING_TIME)),
        Ok(()) => {}
        Err(reason) => {
            tracing::warn!(reason, "leaving without having handed all keys over");
            let (view, stays) = (member.ownership.view(), reason != LAST);
            let is_only_copy = |shard: &Shard| {
                !shard.slots.is_empty() && !shard.replicas.iter().any(|replica| replica.in_sync)
            };
            member.abandons_keys.store(stays && view.own_shard().is_some_and(is_only_copy), Relaxed);
        }
    }
}

/// Changes whenever the map does, a move gets further than before, or a replica takes more of its dump.
fn progress(member: &Member, most_syncs: u64) -> (u64, u64, Option<u64>) {
    let history = member.replication.history.lock();
    let syncing = history
        .replicas()
        .filter(|replica| replica.acked.is_none() && history.counts.full_syncs <= most_syncs);
    let synced_us = syncing.map(|replica| replica.heard_us).max();
    (member.ownership.view().layout.version, member.moved.most_bytes.load(Relaxed), synced_us)
}

/// `None` while there is reason to wait.
fn outcome(member: &Member, is_stuck: bool) -> Option<Result<(), &'static str>> {
    let view = member.ownership.view();
    let (layout, myself) = (&view.layout, &view.myself);
    if view.own_shard().is_none() && layout.followed_by(myself).is_none() {
        return Some(Ok(()));
    }
    let obstacles = [
        (layout.seats().all(|seat| seat.profile.leaving || seat.node == *myself), LAST),
        (member.is_fenced(), "its etcd lease was not renewed"),
        (is_stuck, "there has been no progress for cluster-drain-timeout"),
    ];
    obstacles.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| Err(reason))
}

/// Gives up the lease, and what slots are left with it. It takes no permit.
pub fn depart(member: &Member) {
    let Some(membership) = member.membership.get().cloned() else { return };
    member.has_left.store(true, Relaxed);
    let left = member
        .peers
        .control
        .wait(async move { tokio::time::timeout(ETCD_PATIENCE, membership.leave()).await });
    let left = left.and_then(Result::ok).ok_or_else(|| "etcd does not answer".to_owned());
    match left.and_then(|layout| layout.map_err(|error| error.to_string())) {
        Ok(layout) => {
            tracing::info!("left the cluster");
            member.ownership.set_view(layout, member.ownership.view().myself.clone());
        }
        Err(error) => {
            tracing::warn!(error, "the cluster will go on without this node once its etcd lease has ended")
        }
    }
    reroute_clients(&member.shared);
    let started = Instant::now();
    let is_unanswered = |client: &Arc<Client>| {
        let activity = *client.activity.lock();
        !activity.is_primary && (client.has_mail() || activity.is_waiting)
    };
    loop {
        let answered = !member.shared.clients.all().iter().any(is_unanswered);
        // A worker sends its replies a moment after it has shown that it has them.
        sleep(ROUND);
        if answered || started.elapsed() >= PARTING_PATIENCE {
            break;
        }
    }
}
