//! Which replicas a primary calls in sync. Only those are promoted, so under `write-acks` it answers no write that
//! one of them lacks.
//!
//! ```text
//! lagging -> awaited by every write -> has all that came before: reported -> in sync in the map
//! ```
//!
//! On the way back a replica stays awaited for as long as the map has it in sync, or may yet come to.

use std::collections::{BTreeMap, BTreeSet};

use herdless_cluster::{Replica, Shard};

use super::monitor::ROUND;
use crate::cluster::ownership::View;
use crate::replication::primary::history::History;
use crate::replication::primary::roster::Roster;
use crate::shared::outbox::Outbox;

/// How long a replica may lack a write and stay in sync, where `write-acks` is a number.
const MAX_LAG_MS: u64 = 2000;
/// A round without a connection counts as this many.
const ABSENCE_WEIGHT: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum SyncState {
    Lagging,
    Awaited,
    InSync,
}

struct Watch {
    state: SyncState,
    /// What it is to acknowledge next.
    offset: u64,
    /// Rounds of the monitor are counted and not time, so that a primary which was frozen does not blame its replicas.
    rounds: u64,
}

impl Watch {
    fn new(state: SyncState, offset: u64) -> Watch {
        Watch { state, offset, rounds: 0 }
    }

    /// The journal's last change ends at `end`. To come into sync, a replica must be twice as quick as to stay so.
    fn step(&mut self, acked: Option<u64>, end: u64, most_rounds: u64) {
        let is_lagging = self.state == SyncState::Lagging;
        self.rounds += if acked.is_some() { 1 } else { ABSENCE_WEIGHT };
        if acked >= Some(self.offset) {
            *self = Watch::new(if is_lagging { SyncState::Awaited } else { SyncState::InSync }, end);
        } else if self.rounds > if is_lagging { most_rounds / 2 } else { most_rounds } {
            *self = Watch::new(SyncState::Lagging, end);
        }
    }
}

#[derive(Default)]
pub struct InSyncTracker {
    watches: BTreeMap<String, Watch>,
    /// Those that were reported under the present version of the map.
    promised: BTreeSet<String>,
}

fn id(replica: &Replica) -> String {
    replica.seat.node.id.clone()
}

impl InSyncTracker {
    pub fn adopt(&mut self, view: &View, history: &mut History, outbox: &Outbox) {
        self.promised.clear();
        let roster = view.own_shard().map(|shard| self.roster(shard)).unwrap_or_default();
        self.watches.retain(|name, _| roster.members.contains(name));
        history.set_roster(roster, outbox);
    }

    pub fn update(&mut self, shard: &Shard, history: &mut History, outbox: &Outbox) {
        let (end, options) = (history.changed_through, &history.options);
        let lag_ms = options.write_acks.map_or(options.ack_timeout_ms, |_| MAX_LAG_MS);
        let most_rounds = lag_ms.div_ceil(ROUND.as_millis() as u64);
        for name in shard.replicas.iter().map(id) {
            let acked = history.acked_by(&name);
            self.watches.entry(name).or_insert(Watch::new(SyncState::Lagging, end)).step(
                acked,
                end,
                most_rounds,
            );
        }
        history.set_roster(self.roster(shard), outbox);
        history.ask_for_acks(outbox);
    }

    fn state(&self, replica: &Replica) -> SyncState {
        self.watches.get(&replica.seat.node.id).map_or(SyncState::Lagging, |watch| watch.state)
    }

    fn is_promised(&self, replica: &Replica) -> bool {
        self.promised.contains(&replica.seat.node.id)
    }

    /// A promise is repeated until it is in the map. That makes a new version, under which it can be taken back.
    pub fn in_sync(&self, shard: &Shard) -> Vec<String> {
        let is_in_sync =
            |replica: &&Replica| match (replica.in_sync, self.state(replica) == SyncState::InSync) {
                (true, is_current) => is_current,
                (false, is_current) => is_current && shard.emptying.is_empty() || self.is_promised(replica),
            };
        shard.replicas.iter().filter(is_in_sync).map(id).collect()
    }

    pub fn promise(&mut self, names: &[String]) {
        self.promised.extend(names.iter().cloned());
    }

    fn roster(&self, shard: &Shard) -> Roster {
        let is_awaited = |replica: &&Replica| {
            replica.in_sync || self.is_promised(replica) || self.state(replica) != SyncState::Lagging
        };
        Roster {
            own_name: shard.primary.node.id.clone(),
            members: shard.replicas.iter().map(id).collect(),
            awaited: shard.replicas.iter().filter(is_awaited).map(id).collect(),
            heirs: (!shard.slots.is_empty())
                .then(|| shard.replicas.iter().filter(|replica| replica.in_sync).count()),
        }
    }
}

#[cfg(test)]
mod tests {
    use herdless_cluster::{Layout, Node, Profile, Seat};

    use super::*;

    fn shard_with_replica(in_sync: bool) -> Shard {
        let mut shard = Layout::fixed(&["primary:1".parse().unwrap()]).shards.remove(0);
        let seat = Seat { node: Node::fixed("replica:1".parse().unwrap()), profile: Profile::default() };
        shard.replicas.push(Replica { seat, in_sync });
        shard.emptying = Default::default();
        shard
    }

    #[test]
    fn a_replica_is_awaited_from_before_it_is_reported_until_no_map_can_have_it_in_sync() {
        let (outside, inside) = (shard_with_replica(false), shard_with_replica(true));
        let (name, mut in_sync) = (id(&outside.replicas[0]), InSyncTracker::default());
        in_sync.watches.insert(name.clone(), Watch::new(SyncState::Lagging, 10));
        let step = |in_sync: &mut InSyncTracker, acked, end| {
            in_sync.watches.get_mut(&name).unwrap().step(acked, end, 100)
        };
        let state = |in_sync: &InSyncTracker, shard| {
            (in_sync.roster(shard).awaited.len(), in_sync.in_sync(shard).len())
        };
        step(&mut in_sync, Some(9), 20);
        assert_eq!(state(&in_sync, &outside), (0, 0));
        step(&mut in_sync, Some(10), 20);
        step(&mut in_sync, Some(19), 30);
        assert_eq!(state(&in_sync, &outside), (1, 0), "it may lack a write that was answered without it");
        step(&mut in_sync, Some(20), 30);
        in_sync.promise(&in_sync.in_sync(&outside));
        (0..=100).for_each(|_| step(&mut in_sync, Some(20), 30));
        assert_eq!(state(&in_sync, &outside), (1, 1), "the proposal may still be on its way");
        in_sync.promised.clear();
        assert_eq!([state(&in_sync, &inside), state(&in_sync, &outside)], [(1, 0), (0, 0)]);
    }
}
