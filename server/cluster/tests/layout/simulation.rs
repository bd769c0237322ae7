//! Nodes come, leave, die, lag and lose etcd at random, while clients write. A slot's keys are a count of its writes.
//! `SEEDS=1000` makes a longer run.

use std::collections::BTreeMap;

use herdless_cluster::{Failsafe, PROMISE_US};

use super::*;

const WATCHED: [u16; 8] = [0, 2500, 5000, 7500, 9000, 11_000, 14_000, 16_383];
const LEASE_US: u64 = 2_000_000;

struct Simulated {
    registered: Seat,
    /// The version that it goes by.
    layout: Layout,
    served: SlotSet,
    keys: BTreeMap<u16, u64>,
    /// Its word, until it adopts another version.
    report: Report,
    failsafe: Failsafe,
    reaches_etcd: bool,
    /// When etcd ends its registration.
    lease_ends_us: u64,
    /// Its fencing deadline.
    serves_until_us: u64,
}

impl Simulated {
    fn new(registered: Seat) -> Simulated {
        let (layout, served, keys, report, failsafe) = Default::default();
        let (reaches_etcd, lease_ends_us, serves_until_us) = (true, 0, 0);
        Simulated {
            registered,
            layout,
            served,
            keys,
            report,
            failsafe,
            reaches_etcd,
            lease_ends_us,
            serves_until_us,
        }
    }
}

/// On its way to etcd, where it may arrive much later.
struct Proposal {
    replaces: i64,
    layout: Layout,
}

#[derive(Default)]
struct World {
    layout: Layout,
    nodes: Vec<Simulated>,
    /// The last acknowledged write of each slot. A loss resets it.
    latest: BTreeMap<u16, u64>,
    writes: u64,
    /// Those that a node took when it had no lease.
    failsafe_writes: u64,
    now_us: u64,
    /// Counts the writes of the map.
    revision: i64,
    proposals: Vec<Proposal>,
    /// The dead whose address refuses connections. The others are silent.
    refusing: Vec<Node>,
}

impl World {
    fn registered(&self) -> Vec<Seat> {
        self.nodes
            .iter()
            .filter(|node| self.now_us < node.lease_ends_us)
            .map(|node| node.registered.clone())
            .collect()
    }

    fn serving(&self) -> impl Iterator<Item = &Simulated> {
        self.nodes.iter().filter(|node| self.now_us < node.serves_until_us)
    }

    fn find(&mut self, id: &str) -> Option<&mut Simulated> {
        self.nodes.iter_mut().find(|node| node.registered.node.id == id)
    }

    /// Lets time pass. Nodes that reach etcd renew their leases, and the others ask for confirmations.
    fn tick(&mut self, rng: &mut SmallRng) {
        self.now_us += rng.random_range(0..100_000);
        for at in 0..self.nodes.len() {
            let (node, now_us) = (&mut self.nodes[at], self.now_us);
            if node.reaches_etcd && now_us < node.lease_ends_us {
                (node.lease_ends_us, node.serves_until_us) = (now_us + LEASE_US, now_us + LEASE_US);
            } else if let Some(version) = node.failsafe.kept_version() {
                let (asker, layout) = (node.registered.node.id.clone(), node.layout.clone());
                let confirms = |seat: &&Seat| {
                    let other = self.find(&seat.node.id).filter(|_| rng.random_bool(0.95));
                    other.is_some_and(|other| other.failsafe.confirm(&asker, version, now_us))
                };
                if layout.seats().filter(confirms).count() == layout.seats().count() {
                    let deadline = &mut self.nodes[at].serves_until_us;
                    *deadline = (*deadline).max(now_us + PROMISE_US);
                }
            }
        }
    }

    /// Reads etcd, and registers if need be. Says whether it could.
    fn read(&mut self, at: usize) -> bool {
        if !self.nodes[at].reaches_etcd {
            return false;
        }
        let mut seat = self.nodes[at].registered.clone();
        if self.nodes[at].layout.seat(&seat.node.id).is_some() && self.layout.seat(&seat.node.id).is_none() {
            seat.node.id += "'";
            self.nodes[at] = Simulated::new(seat.clone());
        }
        self.adopt(at);
        let node = &mut self.nodes[at];
        if self.now_us >= node.lease_ends_us {
            (node.lease_ends_us, node.serves_until_us) = (self.now_us + LEASE_US, self.now_us + LEASE_US);
            self.revision += 1;
        }
        node.failsafe.adopt(&self.layout, self.revision, &seat.node);
        true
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
        let (mut alive, mut dead) = (self.registered(), self.refusing.clone());
        let missed: Vec<Seat> = self.layout.seats_besides(&alive).cloned().collect();
        dead.retain(|node| missed.iter().any(|seat| seat.node == *node));
        let is_replaced = |node: &Node| alive.iter().any(|seat| seat.node.address == node.address);
        dead.extend(missed.iter().map(|seat| seat.node.clone()).filter(is_replaced));
        let Simulated { registered, report, failsafe, .. } = &mut self.nodes[at];
        let Some(layout) =
            failsafe.next(&self.layout, (&alive, &dead), (&registered.node, report), self.now_us)
        else {
            return;
        };
        failsafe.propose(self.revision);
        alive.extend(missed.into_iter().filter(|seat| layout.seat(&seat.node.id).is_some()));
        if layout != self.layout {
            assert_eq!(layout.next(&alive, None), None, "one version does all that needs no report");
        }
        self.proposals.push(Proposal { replaces: self.revision, layout });
    }

    /// etcd gets the latest proposal that is under way.
    fn decide(&mut self) {
        let proposal = self.proposals.pop().filter(|proposal| proposal.replaces == self.revision);
        let Some(Proposal { layout: next, .. }) = proposal else { return };
        let could_go_on = |shard: &&Shard| {
            let heirs = shard.replicas.iter().filter(|replica| replica.in_sync).map(|replica| &replica.seat);
            heirs.chain([&shard.primary]).any(|seat| next.seat(&seat.node.id).is_some())
        };
        let safe = self.layout.shards.iter().filter(could_go_on);
        let safe = safe.fold(SlotSet::default(), |all, shard| all | &shard.slots);
        self.latest.retain(|slot, _| safe.contains(*slot));
        (self.layout, self.revision) = (next, self.revision + 1);
    }

    fn write(&mut self, at: usize, slot: u16) {
        let node = &self.nodes[at];
        let serves = node.served.contains(slot) && self.now_us < node.serves_until_us;
        let Some(shard) = node.layout.led_by(&node.registered.node).filter(|_| serves) else { return };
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
            self.failsafe_writes += u64::from(self.now_us >= node.lease_ends_us);
            let number = self.writes;
            awaited.iter().for_each(|id| _ = self.find(id).unwrap().keys.insert(slot, number));
            self.latest.insert(slot, number);
        }
    }

    fn check(&self, seed: u64) {
        let served = self.serving().fold(SlotSet::default(), |all, node| all | &node.served).len();
        let each: usize = self.serving().map(|node| node.served.len()).sum();
        assert_eq!(each, served, "seed {seed}: a slot is served twice");
        for node in self.serving() {
            for slot in WATCHED.iter().filter(|slot| node.served.contains(**slot)) {
                assert_eq!(
                    node.keys.get(slot),
                    self.latest.get(slot),
                    "seed {seed}: the keys of slot {slot}"
                );
            }
        }
    }

    /// Time passes, and one node reads, works or takes writes.
    fn step(&mut self, rng: &mut SmallRng) {
        let (count, at) = (self.nodes.len(), rng.random_range(0..self.nodes.len()));
        self.tick(rng);
        match rng.random_range(0..9) {
            0..2 => (0..count).for_each(|at| _ = self.read(at)),
            2..6 if self.read(at) => {
                if self.nodes[at].report == Report::default() {
                    self.work(at, rng);
                }
                if rng.random_bool(0.8) {
                    self.propose(at);
                }
                if rng.random_bool(0.8) {
                    self.decide();
                }
            }
            6 => self.decide(),
            _ => WATCHED.into_iter().for_each(|slot| self.write(at, slot)),
        }
    }

    fn set_reach(&mut self, reaches_etcd: bool) {
        self.nodes.iter_mut().for_each(|node| node.reaches_etcd = reaches_etcd);
    }
}

fn seeds() -> impl Iterator<Item = u64> {
    (0..std::env::var("SEEDS").map_or(24, |seeds| seeds.parse().unwrap()))
        .inspect(|seed| println!("seed {seed}"))
}

#[test]
fn an_outage_of_etcd_stops_no_node_and_costs_no_key_even_if_a_new_node_reaches_it() {
    for seed in seeds() {
        let (mut rng, mut world, replicas) =
            (SmallRng::seed_from_u64(seed), World::default(), seed as usize % 2);
        world.nodes.extend((0..4).map(|number| Simulated::new(registered(number, number, replicas))));
        (0..400).for_each(|_| world.step(&mut rng));
        let before = world.layout.clone();
        world.set_reach(false);
        world.nodes.push(Simulated::new(registered(4, 4, replicas)));
        for _ in 0..400 {
            world.step(&mut rng);
            assert_eq!(world.serving().map(|node| node.served.len()).sum::<usize>(), SLOTS, "seed {seed}");
        }
        assert!(world.failsafe_writes > 0 && world.registered().len() == 1, "seed {seed}");
        world.nodes.pop();
        world.set_reach(true);
        for _ in 0..100 {
            world.step(&mut rng);
            world.check(seed);
            // The watch wakes each node.
            (0..4).for_each(|at| _ = world.read(at));
        }
        assert_eq!(world.layout, before, "seed {seed}");
    }
}

#[test]
fn no_slot_is_served_twice_and_no_write_is_lost_or_undone_while_a_copy_lives() {
    let (mut writes, mut failsafe_writes) = (0, 0);
    for seed in seeds() {
        let (mut rng, mut world, replicas) =
            (SmallRng::seed_from_u64(seed), World::default(), seed as usize % 4);
        // Some runs are all upheaval, and in others the cluster often comes to rest.
        let calm = [40, 100, 250][seed as usize % 3];
        for step in 0..1500 {
            let (count, at) = (world.nodes.len(), rng.random_range(0..world.nodes.len().max(1)));
            match rng.random_range(0..calm) {
                choice if count < 2 || choice < 2 && count < 8 => {
                    world.nodes.push(Simulated::new(registered(step, rng.random_range(0..3), replicas)));
                }
                2 => {
                    let dead = world.nodes.remove(at).registered.node;
                    world.refusing.extend(rng.random_bool(0.8).then_some(dead));
                }
                3 if step % 2 == 0 => world.nodes[at].registered.profile.leaving = true,
                4 => world.nodes[at].reaches_etcd ^= true,
                5 => world.set_reach(step % 2 == 0),
                _ => world.step(&mut rng),
            }
            world.check(seed);
        }
        (writes, failsafe_writes) = (writes + world.writes, failsafe_writes + world.failsafe_writes);
        let mut alive: Vec<Seat> = world.nodes.into_iter().map(|node| node.registered).collect();
        alive.push(registered(1500, 0, replicas));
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
    assert!(writes > 1000 && failsafe_writes > 100, "{writes} and {failsafe_writes}");
}
