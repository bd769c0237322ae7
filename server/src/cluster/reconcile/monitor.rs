//! The thread that notices what time and replicas have brought about.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use herdless_cluster::{Report, Shard};

use super::reroute_clients;
use super::slot_state::{Emptying, SlotState};
use crate::cluster::member::Member;
use crate::config::Settings;
use crate::replication::primary::acks::Need;
use crate::replication::primary::history::History;
use crate::shared::outbox::Outbox;

/// Well within the part of an etcd lease that follows the fencing deadline.
pub const ROUND: Duration = Duration::from_millis(20);
/// A shard that lacks a replica waits for a node to return, before it gives its slots away: for this many leases if
/// its writes fail meanwhile, and else for the next.
const LEASES_WITHOUT_WRITES: u32 = 2;
const TIME_WITHOUT_REPLICA: Duration = Duration::from_secs(60);

pub fn run(member: &Member) {
    let outbox = member.shared.outbox();
    let (mut was_fenced, mut short_since, mut reported) = (None, None, Report::default());
    while !member.shared.stopped.wait_for(ROUND) && !member.has_left.load(Relaxed) {
        guard_deadline(member, &mut was_fenced);
        let etcd = member.etcd_status().unwrap_or_default();
        let (settings, mut state) = (member.shared.settings(), member.state.lock());
        let view = member.ownership.view();
        if !etcd.reaches_etcd && !state.is_reported && (state.handed_to.is_some() || !state.sent.is_empty()) {
            // Nobody can have heard of it, so the slots need not wait for etcd.
            (state.handed_to, state.sent) = Default::default();
            member.publish(&mut state);
        }
        state.needs_replicas = missed_replicas(&settings, etcd.lease, view.own_shard(), &mut short_since);
        if let Some(shard) = view.own_shard() {
            let mut history = member.replication.history.lock();
            state.in_sync.update(shard, &mut history, &outbox);
            follow_emptying(&mut state, shard, &mut history, &outbox);
        }
        let report = state.report(&view);
        drop(state);
        outbox.flush();
        // Another node's version can undo a report that then comes again, between two rounds.
        if report != reported || report.emptied {
            member.nudge();
            reported = report;
        }
    }
}

/// Commands notice the fencing deadline by themselves. Clients that wait, listen or cache must be told.
/// The keys stay: while the map has this node, nobody else has had them.
fn guard_deadline(member: &Member, was_fenced: &mut Option<bool>) {
    let fenced = member.is_fenced();
    match (*was_fenced, fenced) {
        // A node that leaves will know where to send them.
        _ if member.has_left.load(Relaxed) => return,
        (None, true) => return,
        (Some(false), true) => {
            tracing::warn!(
                "not serving: the etcd lease was not renewed in time, and not every node confirms the map"
            );
            let _permit = member.shared.keyspace_lock.outwait_alone();
            reroute_clients(&member.shared);
        }
        (Some(true), false) => tracing::info!("serving again"),
        _ => {}
    }
    *was_fenced = Some(fenced);
}

fn follow_emptying(state: &mut SlotState, shard: &Shard, history: &mut History, outbox: &Outbox) {
    let is_clean = || !shard.emptying.is_empty() && (shard.emptying.clone() & &state.unclean).is_empty();
    if state.emptying == Emptying::Here && is_clean() {
        state.emptying = Emptying::OnReplicas(history.await_writes(Need::Heirs, outbox));
    }
    if matches!(&state.emptying, Emptying::OnReplicas(quorum) if history.is_met(quorum)) {
        state.emptying = Emptying::Done;
    }
}

/// How many replicas this node's writes need, once it has lacked one for too long.
fn missed_replicas(
    settings: &Settings,
    lease: Duration,
    shard: Option<&Shard>,
    short_since: &mut Option<Instant>,
) -> Option<usize> {
    let (options, acks) = (&settings.cluster, settings.replication.write_acks.unwrap_or(0));
    let needed = acks.max(1).min(options.replicas);
    let is_short = shard.is_some_and(|shard| shard.staying_replicas().count() < needed);
    *short_since = is_short.then(|| short_since.unwrap_or_else(Instant::now));
    let patience = if acks > 0 { lease * LEASES_WITHOUT_WRITES } else { TIME_WITHOUT_REPLICA };
    short_since.filter(|since| since.elapsed() >= patience).map(|_| needed)
}
