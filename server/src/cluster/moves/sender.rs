//! The thread that gives slots away: some to other primaries, or all to a replica.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use herdless_cluster::{Move, Seat, SlotSet};

use super::migration::Migration;
use crate::cluster::member::Member;
use crate::replication::primary::acks::Need;

const IDLE_PAUSE: Duration = Duration::from_millis(20);
/// These two double with each failure under one version of the map, so that even a huge key gets through.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const FIRST_PAUSE_PATIENCE: Duration = Duration::from_secs(1);
const MAX_DOUBLINGS: u32 = 5;

pub fn run(member: &Member) {
    let (mut keyspace, outbox) = member.replication.keyspace(None);
    let (mut attempt, mut logged, mut sends_whole) = (0, Vec::new(), false);
    // The version of the map, how often moves have failed under it, and when to try again.
    let (mut version, mut doublings, mut due) = (0, 0, Instant::now());
    while !member.shared.stopped.wait_for(IDLE_PAUSE) {
        let (state, view) = (member.state.lock(), member.ownership.view());
        if std::mem::replace(&mut version, view.layout.version) != version {
            (doublings, due, sends_whole) = (0, Instant::now(), false);
            member.moved.most_bytes.store(0, Relaxed);
        }
        let is_ready = |planned: &&Move| (planned.slots.clone() - &state.service.served).is_empty();
        let moves: Vec<Move> = view.layout.due_moves(&view.myself).filter(is_ready).cloned().collect();
        let is_idle = state.handed_to.is_some() || Instant::now() < due;
        drop(state);
        let is_idle = is_idle || !member.reaches_etcd();
        let patience = FIRST_PAUSE_PATIENCE * (1 << doublings);
        let failures = match view.own_shard().and_then(|shard| shard.successor()) {
            _ if is_idle => continue,
            Some(heir) => Vec::from_iter(
                hand_over(member, heir).err().map(|cause| (heir.node.address.clone(), cause.into())),
            ),
            None if moves.is_empty() => continue,
            None => {
                attempt += 1;
                Migration::new(member, &mut keyspace, &outbox, view.clone(), &mut sends_whole)
                    .run(moves, attempt, patience)
            }
        };
        for (to, cause) in failures.iter().filter(|failure| !logged.contains(*failure)) {
            tracing::warn!(%to, cause, "cannot move slots yet, and so goes on serving them");
        }
        if !failures.is_empty() {
            member.moved.failures.fetch_add(failures.len() as u64, Relaxed);
            (due, doublings) =
                (Instant::now() + FIRST_RETRY * (1 << doublings), MAX_DOUBLINGS.min(doublings + 1));
        }
        logged = failures;
    }
}

/// Pauses all slots until `heir`, which is a replica in sync, has the last write.
fn hand_over(member: &Member, heir: &Seat) -> Result<(), &'static str> {
    let name = &heir.node.id;
    let await_heir = || {
        let has_caught_up = member.replication.outwait(Need::Named(name.clone()), FIRST_PAUSE_PATIENCE);
        has_caught_up.then_some(()).ok_or("the replica has not caught up")
    };
    // Clients are not held up for one that is far behind.
    await_heir()?;
    member.pause(SlotSet::all()).ok_or("this node is stopping")?;
    let outcome = await_heir();
    member.end_pause(|state| {
        let view = member.ownership.view();
        let due = view.own_shard().and_then(|shard| shard.successor()).filter(|due| due.node == heir.node);
        state.handed_to = due.filter(|_| outcome.is_ok()).map(|_| name.clone());
    });
    outcome
}
