//! Which nodes are primaries, replicas and spares. Each step makes one improvement, and says whether it found one.

use std::cmp::Reverse;

use super::{Layout, Replica, Seat, Shard};
use crate::Node;

const STEPS_PER_NODE: usize = 32;

impl Shard {
    fn is_beside_primary(&self, seat: &Seat) -> bool {
        seat.profile.host == self.primary.profile.host
    }

    fn replica_count(&self) -> usize {
        self.staying_replicas().count()
    }

    /// A primary that is leaving needs one more, to take its place.
    fn wanted(&self, replicas: usize) -> usize {
        replicas + usize::from(replicas > 0 && self.primary.profile.leaving)
    }

    fn adopt(&mut self, seat: Seat) {
        self.replicas.push(Replica { seat, in_sync: false });
    }
}

impl Layout {
    /// `short` is a primary that has long lacked a replica, and how many its writes need.
    pub(super) fn assign_roles(&mut self, short: Option<(&Node, usize)>) {
        let staying = || self.seats().filter(|seat| !seat.profile.leaving);
        let (nodes, replicas) = (staying().count(), staying().map(|seat| seat.profile.replicas).max());
        let Some(replicas) = replicas.map(|replicas| replicas.min(nodes)) else { return };
        // Every node runs this, so steps that went in a circle would hang them all.
        let most_steps = STEPS_PER_NODE * self.seats().count();
        let improve = |layout: &mut Layout| {
            let improves = |_: &usize| {
                layout.release_replica(replicas)
                    || layout.fill_gap(replicas)
                    || layout.dissolve_shard()
                    || layout.borrow_replica(replicas)
                    || layout.add_replica_elsewhere(replicas)
                    || layout.add_shard(nodes, replicas)
            };
            let steps = (0..most_steps).take_while(improves).count();
            debug_assert!(steps < most_steps, "the steps undo each other: {layout:?}");
        };
        improve(self);
        if let Some((primary, needed)) = short.filter(|_| replicas > 0) {
            let most = nodes.div_ceil(replicas + 1).min(nodes / (needed.clamp(1, replicas) + 1));
            self.retire(primary, most.max(1));
            improve(self);
        }
    }

    pub(super) fn open_shards(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().filter(|shard| shard.is_open())
    }

    fn staying_spares(&self) -> impl Iterator<Item = (usize, &Seat)> + Clone {
        self.spares.iter().enumerate().filter(|(_, seat)| !seat.profile.leaving)
    }

    /// Each shard that may get a replica, with each spare.
    fn pairings(&self) -> impl Iterator<Item = ((usize, &Shard), (usize, &Seat))> {
        let may_get = |shard: &Shard| !shard.retiring && (shard.is_open() || !shard.slots.is_empty());
        let shards = self.shards.iter().enumerate().filter(move |(_, shard)| may_get(shard));
        shards.flat_map(|shard| self.staying_spares().map(move |spare| (shard, spare)))
    }

    fn pair(&mut self, chosen: Option<(usize, usize)>) -> bool {
        chosen.map(|(shard, spare)| self.shards[shard].adopt(self.spares.remove(spare))).is_some()
    }

    fn fill_gap(&mut self, replicas: usize) -> bool {
        let gaps = self.pairings().filter(|((_, shard), _)| shard.replica_count() < shard.wanted(replicas));
        let best = gaps
            .min_by_key(|((_, shard), (_, spare))| (shard.replica_count(), shard.is_beside_primary(spare)));
        self.pair(best.map(|((shard, _), (spare, _))| (shard, spare)))
    }

    /// The replica that it is to replace stays until the new one is in sync.
    fn add_replica_elsewhere(&mut self, replicas: usize) -> bool {
        let found = self.pairings().find(|((_, shard), (_, spare))| {
            let elsewhere =
                shard.staying_replicas().filter(|replica| !shard.is_beside_primary(&replica.seat));
            !shard.is_beside_primary(spare) && elsewhere.count() < shard.wanted(replicas)
        });
        self.pair(found.map(|((shard, _), (spare, _))| (shard, spare)))
    }

    /// One that is leaving or is one too many goes once that costs no copy that is in sync.
    fn release_replica(&mut self, replicas: usize) -> bool {
        for shard in &mut self.shards {
            let mut ranked: Vec<(usize, &Replica)> = shard.replicas.iter().enumerate().collect();
            ranked.sort_by_key(|(_, replica)| {
                (replica.seat.profile.leaving, shard.is_beside_primary(&replica.seat), !replica.in_sync)
            });
            let (kept, rest) = ranked.split_at(shard.wanted(replicas).min(shard.replica_count()));
            let is_covered = kept.iter().all(|(_, replica)| replica.in_sync);
            if let Some(&(index, _)) = rest.iter().find(|(_, replica)| is_covered || !replica.in_sync) {
                self.spares.push(shard.replicas.remove(index).seat);
                return true;
            }
        }
        false
    }

    fn dissolve_shard(&mut self) -> bool {
        let is_done =
            |shard: &Shard| shard.slots.is_empty() && (shard.retiring || shard.primary.profile.leaving);
        let Some(index) = self.shards.iter().position(is_done) else { return false };
        self.spares.extend(self.shards.remove(index).seats().cloned());
        true
    }

    fn borrow_replica(&mut self, replicas: usize) -> bool {
        let shards = self.shards.iter().enumerate();
        let counts = shards
            .filter(|(_, shard)| !shard.retiring && !shard.primary.profile.leaving)
            .map(|(index, shard)| (shard.replica_count(), index));
        let extremes = counts.clone().min().zip(counts.max());
        let Some(((_, poor), (_, rich))) =
            extremes.filter(|((least, _), (most, _))| *least < replicas && least + 2 <= *most)
        else {
            return false;
        };
        let (lender, borrower) = (&self.shards[rich], &self.shards[poor]);
        let staying = lender.replicas.iter().enumerate().filter(|(_, replica)| !replica.seat.profile.leaving);
        let lent = staying.min_by_key(|(_, Replica { seat, in_sync })| {
            (*in_sync, borrower.is_beside_primary(seat), Reverse(lender.is_beside_primary(seat)))
        });
        let (index, _) = lent.expect("it has two or more");
        let seat = self.shards[rich].replicas.remove(index).seat;
        self.shards[poor].adopt(seat);
        true
    }

    fn add_shard(&mut self, nodes: usize, replicas: usize) -> bool {
        let open = self.open_shards().count();
        if open >= (nodes / (replicas + 1)).max(1) {
            return false;
        }
        if let Some(shard) = self.shards.iter_mut().find(|shard| shard.retiring) {
            shard.retiring = false;
            return true;
        }
        let neighbours =
            |seat: &Seat| self.open_shards().filter(|shard| shard.is_beside_primary(seat)).count();
        let has_enough = open == 0 || self.staying_spares().count() > replicas;
        let primary = self.staying_spares().min_by_key(|(_, seat)| neighbours(seat)).filter(|_| has_enough);
        let Some((index, _)) = primary else { return false };
        self.shards.push(Shard::new(self.spares.remove(index)));
        true
    }

    /// Two shards exchange replicas, if that takes one away from its primary's host and brings none to it.
    /// Both are then a copy short for a while, so all else must be at rest, with no move left to plan.
    pub(super) fn swap_replicas(&mut self) {
        let places = || {
            let shards = self.shards.iter().enumerate();
            shards.flat_map(|(at, shard)| {
                shard.replicas.iter().enumerate().map(move |replica| (at, shard, replica))
            })
        };
        let is_at_rest = self.moves.is_empty()
            && places().all(|(.., (_, replica))| replica.in_sync)
            && self.seats().all(|seat| !seat.profile.leaving);
        let mut misplaced =
            places().filter(|(_, shard, (_, replica))| shard.is_beside_primary(&replica.seat));
        let found = misplaced.find_map(|(one, first, (index, replica))| {
            let (other, _, (other_index, _)) = places().find(|(_, second, (_, theirs))| {
                !first.is_beside_primary(&theirs.seat) && !second.is_beside_primary(&replica.seat)
            })?;
            Some([(one, index), (other, other_index)])
        });
        let Some(pair) = found.filter(|_| is_at_rest) else { return };
        let [first, second] = pair.map(|(shard, index)| self.shards[shard].replicas.remove(index).seat);
        self.shards[pair[0].0].adopt(second);
        self.shards[pair[1].0].adopt(first);
    }

    fn retire(&mut self, primary: &Node, most_shards: usize) {
        let fewest = self.open_shards().map(Shard::replica_count).min();
        if let Some(own) = self.index_of(&primary.id).filter(|_| self.open_shards().count() > most_shards) {
            let shard = &mut self.shards[own];
            shard.retiring |= shard.is_open() && Some(shard.replica_count()) == fewest;
        }
    }
}
