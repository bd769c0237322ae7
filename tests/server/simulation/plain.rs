//! A seeded crowd that knows only `GET`, `MGET`, `SET` and `DEL`, under a rule with every word. Some of its loaders
//! die, some write after their leases have lapsed, and one key is never filled. No read may be outdated, and each nil
//! must have a reason. That holds even where a writer stores a new value after its delete, on any connection.

use std::collections::BTreeSet;

use herdless_testkit::{Client, Reply, eventually};
use rand::rngs::SmallRng;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};

use super::{ask_each, seeds};
use crate::harness::Simulated;

const KEYS: [&str; 4] = ["k0", "k1", "k2", "k3"];
const NEVER_FILLED: usize = 3;
const BUDGET: usize = 2;
const PROTECT_MS: u64 = 200;
const WAIT_MS: u64 = 450;
const ACTORS: usize = 8;

#[derive(Clone, Copy)]
struct Load {
    /// `None` if several readers got nil at once.
    holder: Option<usize>,
    version: u64,
    deadline: u64,
    /// Whether its write is still to come.
    writes: bool,
    /// Whether a write has been dropped that may have ended its lease.
    may_be_over: bool,
}

#[derive(Default)]
struct Key {
    /// The origin's, which goes up before each delete and serves as the value.
    version: u64,
    load: Option<Load>,
    lapses: u32,
    /// Until then, a load without a lease may be under way, and writes may be dropped for it.
    fenced_until: u64,
    first_grant: Option<u64>,
    is_given_up: bool,
}

/// A load that outlasts its lease, and keeps its connection to itself.
#[derive(Clone, Copy)]
struct SlowLoad {
    actor: usize,
    key: usize,
    version: u64,
    ends: u64,
}

struct Read {
    /// Each with its version when the read began.
    keys: Vec<(usize, u64)>,
    is_batch: bool,
    since: u64,
}

struct World {
    server: Simulated,
    probe: Client,
    actors: Vec<(Client, Option<Read>)>,
    keys: [Key; KEYS.len()],
    slow_loads: Vec<SlowLoad>,
    now: u64,
    rng: SmallRng,
    seen: BTreeSet<&'static str>,
}

impl World {
    fn open_loads(&self) -> usize {
        self.keys.iter().filter(|key| key.load.is_some()).count()
    }

    fn is_free(&self, actor: usize) -> bool {
        self.actors[actor].1.is_none() && self.slow_loads.iter().all(|load| load.actor != actor)
    }

    fn read(&mut self, actor: usize) {
        let count = self.rng.random_range(0..5usize).saturating_sub(1).max(1);
        let keys = sample(&mut self.rng, KEYS.len(), count).into_vec();
        let names: Vec<_> = keys.iter().map(|key| KEYS[*key]).collect();
        let (client, pending) = &mut self.actors[actor];
        // The exempt key must neither wait nor take a lease. It also parts this read from the last one.
        client.check("GET k:exempt", "nil");
        client.send(&format!("{} {}", if count > 1 { "MGET" } else { "GET" }, names.join(" ")));
        let keys = keys.into_iter().map(|key| (key, self.keys[key].version)).collect();
        *pending = Some(Read { keys, is_batch: count > 1, since: self.now });
    }

    /// One of the connections that are free, often that of the key's loader. `None` is the probe.
    fn pick_connection(&mut self, key: usize) -> Option<usize> {
        let holder = self.keys[key].load.and_then(|load| load.holder).filter(|_| self.rng.random_bool(0.5));
        let start = holder.unwrap_or(self.rng.random_range(0..ACTORS));
        // Where the holder is not known, neither is what a write from an actor would come to.
        let is_known = self.keys[key].load.is_none_or(|load| load.holder.is_some());
        (start..ACTORS).find(|actor| is_known && self.is_free(*actor))
    }

    fn client(&mut self, actor: Option<usize>) -> &mut Client {
        actor.map_or(&mut self.probe, |actor| &mut self.actors[actor].0)
    }

    /// Writes a load's value.
    fn write(&mut self, key: usize) {
        let Some(load) = self.keys[key].load.as_mut().filter(|load| load.writes) else { return };
        load.writes = false;
        let (version, actor) = (load.version, self.pick_connection(key));
        self.set(key, version, actor);
    }

    fn set(&mut self, key: usize, version: u64, actor: Option<usize>) {
        let Key { version: current, load, fenced_until, .. } = self.keys[key];
        let may_be_fenced = load.is_some_and(|load| load.version < current) || self.now <= fenced_until;
        let name = KEYS[key];
        let adds = self.rng.random_bool(0.3) && self.probe.run(&format!("EXISTS {name}")).int() == 0;
        let client = self.client(actor);
        let dropped = |client: &mut Client| client.run("XRULE LIST").items()[1].field("fenced-writes").int();
        let before = dropped(client);
        client.check(&format!("SET {name} {version} PX 120 {}", if adds { "NX" } else { "" }), "+OK");
        let is_stored = dropped(client) == before;
        assert!(is_stored || may_be_fenced, "a write of {name} is dropped for no reason");
        assert!(!is_stored || version == current, "an outdated value of {name} is stored");
        let Key { load, lapses, .. } = &mut self.keys[key];
        (*load, *lapses) = (load.filter(|_| !is_stored).map(|load| Load { may_be_over: true, ..load }), 0);
        self.seen.insert(match (is_stored, version == current) {
            (true, _) => "stored",
            (false, true) => "a new value dropped",
            (false, false) if self.keys[key].load.is_none() => "fenced after its lease",
            (false, false) => "fenced",
        });
    }

    /// Changes the origin and tells the cache, sometimes with the new value.
    fn invalidate(&mut self, key: usize, command: &str) {
        let actor = self.pick_connection(key);
        self.client(actor).run(&format!("{command} {}", KEYS[key]));
        self.keys[key].version += 1;
        if self.rng.random_bool(0.3) {
            self.set(key, self.keys[key].version, actor);
        }
    }

    fn advance(&mut self, ms: u64) {
        let is_late = |key: &Key, now| key.load.is_some_and(|load| load.writes && load.deadline <= now + ms);
        while let Some(key) = self.keys.iter().position(|key| is_late(key, self.now)) {
            self.write(key);
            self.check();
        }
        self.server.advance(ms);
        self.now += ms;
        for (index, key) in self.keys.iter_mut().enumerate() {
            if let Some(lapsed) = key.load.take_if(|load| load.deadline <= self.now) {
                (key.lapses, key.fenced_until) = (key.lapses + 1, self.now + 10 * PROTECT_MS);
                key.is_given_up =
                    index == NEVER_FILLED && Some(lapsed.deadline) >= key.first_grant.map(|at| at + WAIT_MS);
            }
        }
        self.check();
        while let Some(index) = self.slow_loads.iter().position(|load| load.ends <= self.now) {
            let SlowLoad { actor, key, version, .. } = self.slow_loads.remove(index);
            self.set(key, version, Some(actor));
            self.check();
        }
    }

    fn step(&mut self) {
        // So that a new lease can be told from the last by its deadline.
        self.advance(1);
        let (actor, key) = (self.rng.random_range(0..ACTORS), self.rng.random_range(0..NEVER_FILLED));
        match self.rng.random_range(0..100) {
            0..45 if self.is_free(actor) => self.read(actor),
            0..58 => self.write(key),
            58..74 => self.invalidate(key, if actor < 2 { "XSTALE" } else { "DEL" }),
            _ => {
                let ms = self.rng.random_range(1..90);
                self.advance(ms);
            }
        }
        self.check();
    }

    /// Waits until each read is either answered or queued within its time, and returns the answered ones.
    fn settle(&mut self) -> Vec<(usize, Read, Reply)> {
        let mut answered = Vec::new();
        eventually("each read is answered, or waits within its time", || {
            ask_each(&mut self.probe, "XINSPECT", &KEYS);
            for (actor, (client, read)) in self.actors.iter_mut().enumerate() {
                answered
                    .extend(read.take_if(|_| client.has_input()).map(|read| (actor, read, client.read())));
            }
            let waiting: Vec<&Read> = self.actors.iter().filter_map(|(_, read)| read.as_ref()).collect();
            waiting.iter().all(|read| self.now < read.since + WAIT_MS)
                && self.probe.info_in("stampede", "waiters") == waiting.len().to_string()
        });
        answered
    }

    fn check(&mut self) {
        let (answered, mut nils) = (self.settle(), KEYS.map(|_| Vec::new()));
        for (actor, read, reply) in &answered {
            let values = if read.is_batch { reply.items() } else { std::slice::from_ref(reply) };
            for (&(key, oldest), value) in read.keys.iter().zip(values) {
                if value.is_nil() {
                    nils[key].push((*actor, read));
                    continue;
                }
                let version: u64 = value.text().parse().unwrap();
                assert!(version >= oldest, "an outdated read of {}", KEYS[key]);
                if version < self.keys[key].version {
                    self.seen.insert(if read.is_batch { "handed to a batch" } else { "handed over" });
                }
            }
        }
        let inspections = ask_each(&mut self.probe, "XINSPECT", &KEYS);
        let granted: Vec<bool> = (0..KEYS.len())
            .map(|key| self.check_lease(key, inspections[key].field("lease-ms").int() as u64, &nils[key]))
            .collect();
        assert!(self.open_loads() <= BUDGET, "over budget");
        for (key, inspection) in inspections.iter().enumerate() {
            let reasons: Vec<_> =
                nils[key].iter().filter_map(|(actor, read)| self.reason_for_nil(key, *actor, read)).collect();
            assert!(
                nils[key].len() <= reasons.len() + usize::from(granted[key]),
                "a second load of {}",
                KEYS[key]
            );
            if reasons.iter().any(|reason| ["timed out", "batch over budget"].contains(reason)) {
                self.keys[key].fenced_until = self.now + 10 * PROTECT_MS;
            }
            self.seen.extend(reasons.into_iter().filter(|_| !granted[key]));
            if inspection.field("waiters").int() > 0 {
                assert!(!self.keys[key].is_given_up, "a wait for a key that is never filled");
                assert!(self.keys[key].load.is_some() || self.open_loads() == BUDGET, "a wait for nothing");
                self.seen.extend(self.keys[key].load.is_none().then_some("queued for the budget"));
            }
        }
    }

    /// Compares a key's lease with the model, and says whether it has just been granted.
    fn check_lease(&mut self, key: usize, left_ms: u64, nils: &[(usize, &Read)]) -> bool {
        let Key { version, load, lapses, first_grant, is_given_up, .. } = &mut self.keys[key];
        load.take_if(|load| std::mem::take(&mut load.may_be_over) && load.deadline != self.now + left_ms);
        if load.is_some() || left_ms == 0 {
            assert_eq!(
                load.map_or(0, |load| load.deadline - self.now),
                left_ms,
                "the lease of {}",
                KEYS[key]
            );
            return false;
        }
        assert!(!nils.is_empty() && !*is_given_up, "a lease of {} for nobody", KEYS[key]);
        assert!((PROTECT_MS..=PROTECT_MS << *lapses).contains(&left_ms), "a lease of {left_ms} ms");
        first_grant.get_or_insert(self.now);
        self.seen.extend((*lapses > 0).then_some("taken over"));
        let holder = (nils.len() == 1).then(|| nils[0].0);
        let (deadline, writes) = (self.now + left_ms, key != NEVER_FILLED && self.rng.random_bool(0.7));
        *load = Some(Load { holder, version: *version, deadline, writes, may_be_over: false });
        if let Some(actor) = holder.filter(|_| !writes && key != NEVER_FILLED && !nils[0].1.is_batch) {
            let ends = deadline + self.rng.random_range(0..3 * PROTECT_MS);
            self.slow_loads.push(SlowLoad { actor, key, version: *version, ends });
        }
        true
    }

    /// Why a read may get nil without a new lease.
    fn reason_for_nil(&self, key: usize, actor: usize, read: &Read) -> Option<&'static str> {
        let Key { load, is_given_up, .. } = &self.keys[key];
        let reasons = [
            (self.now >= read.since + WAIT_MS, "timed out"),
            (*is_given_up, "never filled"),
            (load.is_some_and(|load| load.holder.is_none_or(|holder| holder == actor)), "rechecked"),
            (
                read.is_batch && self.open_loads() == BUDGET && (load.is_none() || read.since < self.now),
                "batch over budget",
            ),
        ];
        reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
    }
}

#[test]
fn plain_clients_load_once_and_read_nothing_outdated() {
    let mut seen = BTreeSet::new();
    for seed in seeds() {
        println!("seed {seed}");
        let server = Simulated::start(&format!(
            "--rule k* mget fence budget {BUDGET} wait {WAIT_MS} protect {PROTECT_MS} recheck --rule k:exempt first"
        ));
        let mut world = World {
            probe: server.connect(),
            actors: (0..ACTORS).map(|_| (server.connect(), None)).collect(),
            server,
            keys: Default::default(),
            slow_loads: Vec::new(),
            now: 0,
            rng: SmallRng::seed_from_u64(seed),
            seen,
        };
        KEYS[..NEVER_FILLED].iter().for_each(|key| world.probe.check(&format!("SET {key} 0 PX 1"), "+OK"));
        (0..600).for_each(|_| world.step());
        seen = world.seen;
    }
    let outcomes = [
        "a new value dropped",
        "batch over budget",
        "fenced",
        "fenced after its lease",
        "handed over",
        "handed to a batch",
        "never filled",
        "queued for the budget",
        "rechecked",
        "stored",
        "taken over",
        "timed out",
    ];
    assert_eq!(Vec::from_iter(seen), outcomes);
}
