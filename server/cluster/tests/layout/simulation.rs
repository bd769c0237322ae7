//! Nodes come, leave, die and lag at random, while clients write. A slot's keys are a count of its writes.
//! `SEEDS=1000` makes a longer run.

use std::collections::BTreeMap;

use super::*;

const WATCHED: [u16; 8] = [0, 2500, 5000, 7500, 9000, 11_000, 14_000, 16_383];

struct Simulated {
    registered: Seat,
    /// The version that it goes by.
    layout: Layout,
    served: SlotSet,
    keys: BTreeMap<u16, u64>,
    /// Its word, until it adopts another version.
    report: Report,
}

#[derive(Default)]
struct World {
    layout: Layout,
    nodes: Vec<Simulated>,
    /// The last acknowledged write of each slot. A loss resets it.
    latest: BTreeMap<u16, u64>,
    writes: u64,
}

impl World {
    fn alive(&self) -> Vec<Seat> {
        self.nodes.iter().map(|node| node.registered.clone()).collect()
    }

    fn find(&mut self, id: &str) -> Option<&mut Simulated> {
        self.nodes.iter_mut().find(|node| node.registered.node.id == id)
    }

    fn adopt(&mut self, at: usize) {
        let (node, layout) = (&mut self.nodes[at], &self.layout);
        if node.layout != *layout {
            let myself = &node.registered.node;
            let emptying = |layout: &Layout| layout.led_by(myself).map(|shard| shard.emptying.clone());
            let kept = node.served.clone() & &emptying(&node.layout).unwrap_or_default();
            let cold = emptying(layout).unwrap_or_default() - &kept;
            node.keys.retain(|slot, _| !cold.contains(*slot));
            (node.served, node.layout, node.report) =
                (layout.servable_by(myself), layout.clone(), Report::default());
        }
    }

    /// Copies `slots`, if the receiver is alive and knows what is going on.
    fn copy(&mut self, from: usize, to: &str, slots: &SlotSet) -> bool {
        let (keys, version) = (self.nodes[from].keys.clone(), self.nodes[from].layout.version);
        let Some(receiver) = self.find(to).filter(|node| node.layout.version == version) else {
            return false;
        };
        receiver.keys.retain(|slot, _| !slots.contains(*slot));
        receiver.keys.extend(keys.into_iter().filter(|(slot, _)| slots.contains(*slot)));
        true
    }

    /// Does some of a primary's work.
    fn work(&mut self, at: usize, rng: &mut SmallRng) {
        let layout = self.nodes[at].layout.clone();
        let Some(shard) = layout.led_by(&self.nodes[at].registered.node) else { return };
        let mut report = all_done(&layout, shard, rng.random_bool(0.2).then_some(1));
        report.in_sync.retain(|id| rng.random_bool(0.9) && self.copy(at, id, &SlotSet::all()));
        report.handed_over &= shard.successor().is_some_and(|heir| report.in_sync.contains(&heir.node.id));
        report.sent.retain(|sent| {
            let mut receivers = layout.shards.iter().filter(|shard| shard.primary.node.id == sent.to);
            let is_ready = shard.emptying.is_empty() && rng.random_bool(0.7);
            is_ready
                && receivers.next().unwrap().seats().all(|seat| self.copy(at, &seat.node.id, &sent.slots))
        });
        let node = &mut self.nodes[at];
        let stopped = if report.handed_over { SlotSet::all() } else { SlotSet::default() };
        node.served = node.served.clone() - &report.sent.iter().fold(stopped, |all, sent| all | &sent.slots);
        node.report = report;
    }

    fn propose(&mut self, at: usize) {
        let (node, alive) = (&self.nodes[at], self.alive());
        let Some(next) = self.layout.next(&alive, Some((&node.registered.node, &node.report))) else {
            return;
        };
        assert_eq!(next.next(&alive, None), None, "one version does all that needs no report");
        let could_go_on = |shard: &&Shard| {
            let heirs = shard.replicas.iter().filter(|replica| replica.in_sync).map(|replica| &replica.seat);
            heirs.chain([&shard.primary]).any(|seat| alive.iter().any(|alive| alive.node == seat.node))
        };
        let safe = self.layout.shards.iter().filter(could_go_on);
        let safe = safe.fold(SlotSet::default(), |all, shard| all | &shard.slots);
        self.latest.retain(|slot, _| safe.contains(*slot));
        self.layout = next;
    }

    fn write(&mut self, at: usize, slot: u16) {
        let node = &self.nodes[at];
        let Some(shard) = node.layout.led_by(&node.registered.node).filter(|_| node.served.contains(slot))
        else {
            return;
        };
        let in_sync = shard.replicas.iter().filter(|replica| replica.in_sync);
        let mut awaited: Vec<String> = in_sync.map(|replica| replica.seat.node.id.clone()).collect();
        awaited.extend(node.report.in_sync.clone());
        let follows = |id: &String| {
            let replica = self.nodes.iter().find(|replica| replica.registered.node.id == *id);
            let followed = replica.and_then(|replica| replica.layout.followed_by(&replica.registered.node));
            followed.is_some_and(|(followed, _)| followed.primary.node == shard.primary.node)
        };
        if awaited.iter().all(follows) {
            awaited.push(shard.primary.node.id.clone());
            self.writes += 1;
            let number = self.writes;
            awaited.iter().for_each(|id| _ = self.find(id).unwrap().keys.insert(slot, number));
            self.latest.insert(slot, number);
        }
    }

    fn check(&self, seed: u64) {
        let served = self.nodes.iter().fold(SlotSet::default(), |all, node| all | &node.served).len();
        let each: usize = self.nodes.iter().map(|node| node.served.len()).sum();
        assert_eq!(each, served, "seed {seed}: a slot is served twice");
        for node in &self.nodes {
            for slot in WATCHED.iter().filter(|slot| node.served.contains(**slot)) {
                assert_eq!(
                    node.keys.get(slot),
                    self.latest.get(slot),
                    "seed {seed}: the keys of slot {slot}"
                );
            }
        }
    }
}

#[test]
fn no_slot_is_served_twice_and_no_write_is_lost_or_undone_while_a_copy_lives() {
    let mut writes = 0;
    for seed in 0..std::env::var("SEEDS").map_or(24, |seeds| seeds.parse().unwrap()) {
        let (mut rng, mut world, replicas) =
            (SmallRng::seed_from_u64(seed), World::default(), seed as usize % 4);
        for step in 0..400 {
            let (count, at) = (world.nodes.len(), rng.random_range(0..world.nodes.len().max(1)));
            match rng.random_range(0..40) {
                choice if count < 2 || choice < 2 && count < 8 => {
                    let (registered, (layout, served, keys, report)) =
                        (registered(step, rng.random_range(0..3), replicas), Default::default());
                    world.nodes.push(Simulated { registered, layout, served, keys, report });
                }
                2 => drop(world.nodes.remove(at)),
                3 if step % 2 == 0 => world.nodes[at].registered.profile.leaving = true,
                4..12 => (0..count).for_each(|at| world.adopt(at)),
                12..28 => {
                    world.adopt(at);
                    if world.nodes[at].report == Report::default() {
                        world.work(at, &mut rng);
                    }
                    if rng.random_bool(0.8) {
                        world.propose(at);
                    }
                }
                _ => WATCHED.into_iter().for_each(|slot| world.write(at, slot)),
            }
            world.check(seed);
        }
        writes += world.writes;
        let mut alive = world.alive();
        alive.push(registered(400, 0, replicas));
        let layout = settled(&world.layout, &alive, Some(replicas));
        let staying = layout.seats().filter(|seat| !seat.profile.leaving).count();
        let shards = (staying / (replicas + 1)).max(1);
        assert_eq!(replica_counts(&layout), vec![replicas.min(staying - 1); shards], "seed {seed}");
        for shard in &layout.shards {
            assert!(shard.seats().all(|seat| !seat.profile.leaving), "seed {seed}");
            assert!(
                layout.servable_by(&shard.primary.node).len().abs_diff(SLOTS / shards) <= 1,
                "seed {seed}"
            );
        }
    }
    assert!(writes > 1000, "{writes}");
}
