//! Keeping the shards' shares equal to within one slot, with as few slots moved as that takes.

use std::cmp::Reverse;

use super::{Layout, Move, Shard};
use crate::{Node, SLOTS, SlotSet};

/// To one receiver. That bounds its load, and how many givers write the map while their clients wait.
const MOVES_AT_ONCE: usize = 2;

impl Shard {
    /// A new shard gets no keys until it can keep them.
    fn may_receive(&self) -> bool {
        let is_copied = self.replicas.is_empty() || self.replicas.iter().any(|replica| replica.in_sync);
        self.is_open() && (is_copied || !self.slots.is_empty())
    }
}

impl Layout {
    /// The moves that `giver` is to work on now. The others wait for their receivers.
    pub fn due_moves<'a>(&'a self, giver: &'a Node) -> impl Iterator<Item = &'a Move> {
        let is_due = |(at, due): &(usize, &Move)| {
            due.from == giver.id
                && self.moves[..*at].iter().filter(|ahead| ahead.to == due.to).count() < MOVES_AT_ONCE
        };
        self.moves.iter().enumerate().filter(is_due).map(|(_, due)| due)
    }

    /// Each shard's share, if those that `take_part` divide all slots. Odd ones stay with those who have the most.
    fn shares(&self, take_part: impl Fn(&Shard) -> bool) -> Vec<usize> {
        let mut ranked: Vec<usize> =
            (0..self.shards.len()).filter(|at| take_part(&self.shards[*at])).collect();
        ranked.sort_by_cached_key(|at| Reverse(self.shards[*at].slots.len()));
        let mut shares = vec![0; self.shards.len()];
        for (rank, at) in ranked.iter().enumerate() {
            shares[*at] = SLOTS / ranked.len() + usize::from(rank < SLOTS % ranked.len());
        }
        shares
    }

    /// Slots whose shard is gone start empty.
    pub(super) fn assign_lost_slots(&mut self) {
        let lost = self.shards.iter().fold(SlotSet::all(), |lost, shard| lost - &shard.slots);
        let (mut lost, are_all_closed) = (lost.iter(), self.open_shards().next().is_none());
        let shares = self.shares(|shard| shard.is_open() || are_all_closed);
        for (shard, share) in self.shards.iter_mut().zip(shares) {
            let gained: SlotSet = lost.by_ref().take(share.saturating_sub(shard.slots.len())).collect();
            shard.emptying = gained.clone() | &shard.emptying;
            shard.slots = gained | &shard.slots;
        }
    }

    /// Whether the moves under way lead to equal shares.
    fn is_on_course(&self) -> bool {
        let mut outcome: Vec<usize> = self.shards.iter().map(|shard| shard.slots.len()).collect();
        for under_way in &self.moves {
            let Some((from, to)) = self.index_of(&under_way.from).zip(self.index_of(&under_way.to)) else {
                return false;
            };
            outcome[from] -= under_way.slots.len();
            outcome[to] += under_way.slots.len();
        }
        let count = self.shards.iter().filter(|shard| shard.may_receive()).count();
        let is_fair = |(shard, slots): (&Shard, usize)| {
            if shard.may_receive() {
                (SLOTS / count..=SLOTS.div_ceil(count)).contains(&slots)
            } else {
                slots == 0
            }
        };
        self.shards.iter().zip(outcome).all(is_fair)
    }

    /// A move that is still called for goes on as it is. The others are called off.
    pub(super) fn plan_moves(&mut self, version: u64) {
        if self.is_on_course() {
            return;
        }
        let (shares, earlier) = (self.shares(Shard::may_receive), std::mem::take(&mut self.moves));
        let shards = || self.shards.iter().zip(&shares);
        let mut needs: Vec<usize> =
            shards().map(|(shard, share)| share.saturating_sub(shard.slots.len())).collect();
        for (giver, share) in shards() {
            let mut surplus = giver.slots.iter().skip(*share);
            for (taker, need) in self.shards.iter().zip(&mut needs).filter(|(_, need)| **need > 0) {
                let slots: SlotSet = surplus.by_ref().take(*need).collect();
                if slots.is_empty() {
                    break;
                }
                *need -= slots.len();
                let (from, to) = (giver.primary.node.id.clone(), taker.primary.node.id.clone());
                let same =
                    earlier.iter().find(|old| (&old.from, &old.to, &old.slots) == (&from, &to, &slots));
                self.moves.push(Move { since: same.map_or(version, |old| old.since), from, to, slots });
            }
        }
    }
}
