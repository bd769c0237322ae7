//! Which replicas a primary calls in sync. Only those are promoted, so under `write-acks` it answers no write that
//! one of them lacks.
//!
//! ```text
//! trailing -> awaited by every write -> has all that came before: vouched for -> in sync in the map
//! ```
//!
//! On the way back a replica stays awaited for as long as the map has it in sync, or may yet come to.

use std::collections::{BTreeMap, BTreeSet};

use herdless_cluster::{Replica, Shard};

use crate::cluster::ownership::View;
use crate::replication::primary::history::History;
use crate::replication::primary::roster::Roster;
use crate::shared::outbox::Outbox;

/// For how many rounds of the patrol a replica may lack a write, to be trusted and to stay so. Rounds are counted
/// and not time, so that a primary which has been frozen does not blame its replicas.
const ROUNDS_TO_GAIN_TRUST: u32 = 50;
const ROUNDS_TO_KEEP_TRUST: u32 = 100;
/// A round without a connection counts as this many.
const ABSENCE_WEIGHT: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trust {
    Trailing,
    Awaited,
    Vouched,
}

struct Watch {
    trust: Trust,
    /// What it is to acknowledge next.
    offset: u64,
    rounds: u32,
}

impl Watch {
    fn new(trust: Trust, offset: u64) -> Watch {
        Watch { trust, offset, rounds: 0 }
    }

    /// The journal's last change ends at `end`.
    fn step(&mut self, acked: Option<u64>, end: u64) {
        let is_trailing = self.trust == Trust::Trailing;
        self.rounds += if acked.is_some() { 1 } else { ABSENCE_WEIGHT };
        if acked >= Some(self.offset) {
            *self = Watch::new(if is_trailing { Trust::Awaited } else { Trust::Vouched }, end);
        } else if self.rounds > if is_trailing { ROUNDS_TO_GAIN_TRUST } else { ROUNDS_TO_KEEP_TRUST } {
            *self = Watch::new(Trust::Trailing, end);
        }
    }
}

#[derive(Default)]
pub struct Vouching {
    watches: BTreeMap<String, Watch>,
    /// Those that were reported under the present version of the map.
    promised: BTreeSet<String>,
}

fn id(replica: &Replica) -> String {
    replica.seat.node.id.clone()
}

impl Vouching {
    pub fn adopt(&mut self, view: &View, history: &mut History, outbox: &Outbox) {
        self.promised.clear();
        let roster = view.own_shard().map(|shard| self.roster(shard)).unwrap_or_default();
        self.watches.retain(|name, _| roster.members.contains(name));
        history.set_roster(roster, outbox);
    }

    pub fn patrol(&mut self, shard: &Shard, history: &mut History, outbox: &Outbox) {
        let end = history.changed_through;
        for name in shard.replicas.iter().map(id) {
            let acked = history.acked_by(&name);
            self.watches.entry(name).or_insert(Watch::new(Trust::Trailing, end)).step(acked, end);
        }
        history.set_roster(self.roster(shard), outbox);
        history.ask_for_acks(outbox);
    }

    fn trust(&self, replica: &Replica) -> Trust {
        self.watches.get(&replica.seat.node.id).map_or(Trust::Trailing, |watch| watch.trust)
    }

    fn is_promised(&self, replica: &Replica) -> bool {
        self.promised.contains(&replica.seat.node.id)
    }

    /// A promise is repeated until it is in the map. That makes a new version, under which it can be taken back.
    pub fn in_sync(&self, shard: &Shard) -> Vec<String> {
        let is_in_sync = |replica: &&Replica| match (replica.in_sync, self.trust(replica) == Trust::Vouched) {
            (true, is_vouched) => is_vouched,
            (false, is_vouched) => is_vouched && shard.emptying.is_empty() || self.is_promised(replica),
        };
        shard.replicas.iter().filter(is_in_sync).map(id).collect()
    }

    pub fn promise(&mut self, names: &[String]) {
        self.promised.extend(names.iter().cloned());
    }

    fn roster(&self, shard: &Shard) -> Roster {
        let is_awaited = |replica: &&Replica| {
            replica.in_sync || self.is_promised(replica) || self.trust(replica) != Trust::Trailing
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
        shard
    }

    #[test]
    fn a_replica_is_awaited_from_before_it_is_reported_until_no_map_can_have_it_in_sync() {
        let (outside, inside) = (shard_with_replica(false), shard_with_replica(true));
        let (name, mut vouching) = (id(&outside.replicas[0]), Vouching::default());
        vouching.watches.insert(name.clone(), Watch::new(Trust::Trailing, 10));
        let step =
            |vouching: &mut Vouching, acked, end| vouching.watches.get_mut(&name).unwrap().step(acked, end);
        let state = |vouching: &Vouching, shard| {
            (vouching.roster(shard).awaited.len(), vouching.in_sync(shard).len())
        };
        step(&mut vouching, Some(9), 20);
        assert_eq!(state(&vouching, &outside), (0, 0));
        step(&mut vouching, Some(10), 20);
        step(&mut vouching, Some(19), 30);
        assert_eq!(state(&vouching, &outside), (1, 0), "it may lack a write that was answered without it");
        step(&mut vouching, Some(20), 30);
        vouching.promise(&vouching.in_sync(&outside));
        (0..=ROUNDS_TO_KEEP_TRUST).for_each(|_| step(&mut vouching, Some(20), 30));
        assert_eq!(state(&vouching, &outside), (1, 1), "the proposal may still be on its way");
        vouching.promised.clear();
        assert_eq!([state(&vouching, &inside), state(&vouching, &outside)], [(1, 0), (0, 0)]);
    }
}
