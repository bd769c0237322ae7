//! A seeded crowd whose loads bring tags, while others invalidate them. No key is looked at unless an actor reads
//! it, so an invalidation may be carried out by a read, by a fill, by the sweep or not at all.

use std::collections::BTreeSet;

use herdless_testkit::{Client, Reply, eventually};
use rand::rngs::SmallRng;
use rand::seq::index::sample;
use rand::{Rng, SeedableRng};

use super::{ask_each, seeds};
use crate::harness::Simulated;

const KEYS: [&str; 4] = ["k0", "k1", "k2", "k3"];
const TAGS: [&str; 5] = ["t0", "t1", "t2", "t3", "t4"];
const ACTORS: usize = 8;

/// A moment, counted in steps.
type Step = usize;

/// What has invalidated a key or a tag, and whether it was more than marking it stale.
type History = Vec<(Step, bool)>;

#[derive(Clone)]
struct Value {
    /// The step that wrote it.
    text: String,
    tags: Vec<usize>,
    is_stale: bool,
}

struct Load {
    key: usize,
    token: String,
    granted: Step,
    lapses: u32,
}

struct World {
    server: Simulated,
    probe: Client,
    /// Each with the key that it waits for, and since when.
    actors: Vec<(Client, Option<(usize, Step)>)>,
    values: [Option<Value>; KEYS.len()],
    key_histories: [History; KEYS.len()],
    tag_histories: [History; TAGS.len()],
    loads: Vec<Load>,
    now: Step,
    rng: SmallRng,
    seen: BTreeSet<&'static str>,
}

fn spell(tags: &[usize]) -> Vec<&'static str> {
    tags.iter().map(|tag| TAGS[*tag]).collect()
}

fn assert_carries(reply: &Reply, value: Option<&Value>) {
    let [text, .., tags] = reply.items() else { panic!("{reply}") };
    assert_eq!(
        (!text.is_nil()).then(|| text.text()),
        value.map(|value| value.text.clone()),
        "promise 6: {reply}"
    );
    let tags: Vec<_> = tags.items().iter().map(Reply::text).collect();
    assert_eq!(tags, value.map_or(Vec::new(), |value| spell(&value.tags)), "{reply}");
}

impl World {
    fn take_reply(&mut self, key: usize, reply: &Reply, takes_stale: bool) {
        let value = self.values[key].as_ref().filter(|value| takes_stale || !value.is_stale);
        assert_carries(reply, value);
        let state = value.map_or("miss", |value| if value.is_stale { "stale" } else { "fresh" });
        assert_eq!(reply.items()[2].text(), state, "promise 6: {reply}");
        if reply.items()[1].text() == "refresh" {
            assert!(self.loads.iter().all(|load| load.key != key || load.lapses > 0), "promise 1");
            self.loads.push(Load { key, token: reply.items()[3].text(), granted: self.now, lapses: 0 });
        }
    }

    fn read(&mut self, actor: usize, key: usize) {
        let (name, fresh) = (KEYS[key], self.values[key].as_ref().filter(|value| !value.is_stale));
        match self.rng.random_range(0..4) {
            0 => self.probe.check(
                &format!("GET {name}"),
                &fresh.map_or("nil".into(), |value| format!("'{}'", value.text)),
            ),
            1 => {
                let reply = self.probe.run(&format!("XGET {name} WITHTAGS"));
                self.take_reply(key, &reply, true);
            }
            _ => {
                self.actors[actor].0.send(&format!("LEASE {name} WAIT 600000 WITHTAGS"));
                self.actors[actor].1 = Some((key, self.now));
            }
        }
    }

    fn new_value(&mut self) -> (Value, String) {
        let count = self.rng.random_range(0..=3);
        let tags = sample(&mut self.rng, TAGS.len(), count).into_vec();
        let words = format!("{} GRACE 1000000000 TAGS {count} {}", self.now, spell(&tags).join(" "));
        (Value { text: self.now.to_string(), tags, is_stale: false }, words)
    }

    fn replace(&mut self, key: usize, value: Option<Value>) {
        self.values[key] = value;
        self.key_histories[key].push((self.now, true));
    }

    fn fill(&mut self, index: usize) {
        let (Load { key, token, granted, lapses }, (value, words)) =
            (self.loads.remove(index), self.new_value());
        let histories =
            value.tags.iter().map(|tag| &self.tag_histories[*tag]).chain([&self.key_histories[key]]);
        let missed: History = histories.flatten().copied().filter(|(step, _)| *step > granted).collect();
        let stored = self.probe.run(&format!("XSET {} {words} TOKEN {token}", KEYS[key])).int() == 1;
        assert_eq!(stored, missed.is_empty(), "promise 7: the fill of {} missed {missed:?}", KEYS[key]);
        let Some(void_since) = missed.iter().map(|(step, _)| *step).min() else {
            let others = self.tag_histories.iter().flatten().any(|(step, _)| *step > granted);
            self.seen.extend(others.then_some("a fill that other tags left alone"));
            return self.replace(key, Some(value));
        };
        if self.key_histories[key].iter().all(|(step, _)| *step < granted) {
            self.seen
                .insert(["a fill void by its own tags", "the same after a lapse"][usize::from(lapses > 0)]);
        }
        // Later waiters must get something else, which `settle` checks.
        for (client, waiting) in &mut self.actors {
            if waiting.take_if(|(awaited, since)| *awaited == key && *since < void_since).is_some() {
                assert_carries(&client.read(), Some(&value));
                self.seen.insert("handed over");
            } else if waiting.is_some_and(|(awaited, _)| awaited == key) {
                self.seen.insert("a waiter too late for a fill");
            }
        }
        if lapses == 0 && self.values[key].is_some() && missed.iter().all(|(_, is_final)| !is_final) {
            self.values[key] = Some(Value { is_stale: true, ..value });
            self.seen.insert("a stale value replaced");
        }
    }

    fn invalidate(&mut self, tag: usize, deletes: bool) {
        self.probe.check(&format!("XTAG {} {}", if deletes { "DEL" } else { "STALE" }, TAGS[tag]), "+OK");
        self.tag_histories[tag].push((self.now, deletes));
        for (value, history) in self.values.iter_mut().zip(&mut self.key_histories) {
            if value.as_ref().is_some_and(|value| value.tags.contains(&tag)) {
                history.push((self.now, deletes));
                *value = value.take().filter(|_| !deletes).map(|value| Value { is_stale: true, ..value });
            }
        }
    }

    /// Lapses every lease. A token is used no later than two such steps on, within its 60 seconds.
    fn lapse(&mut self) {
        self.server.advance(20_000);
        ask_each(&mut self.probe, "XINSPECT", &KEYS);
        self.loads.iter_mut().for_each(|load| load.lapses += 1);
        self.loads.retain(|load| load.lapses <= 2);
    }

    fn step(&mut self) {
        self.now += 1;
        let [actor, key, tag, load] =
            [ACTORS, KEYS.len(), TAGS.len(), 6].map(|count| self.rng.random_range(0..count));
        match self.rng.random_range(0..100) {
            0..40 if self.actors[actor].1.is_none() => self.read(actor, key),
            40..68 if load < self.loads.len() => self.fill(load),
            68..80 => self.invalidate(tag, true),
            80..92 => self.invalidate(tag, false),
            92..95 => {
                let (value, words) = self.new_value();
                self.probe.check(&format!("XSET {} {words}", KEYS[key]), "1");
                self.replace(key, Some(value));
            }
            95..98 => {
                self.probe.run(&format!("DEL {}", KEYS[key]));
                self.replace(key, None);
            }
            98.. => self.lapse(),
            _ => return,
        }
        self.settle();
    }

    fn settle(&mut self) {
        eventually("each read is answered, or waits", || {
            for actor in 0..ACTORS {
                let (client, waiting) = &mut self.actors[actor];
                if let Some((key, _)) = waiting.take_if(|_| client.has_input()) {
                    let reply = client.read();
                    self.take_reply(key, &reply, false);
                }
            }
            let waiting = self.actors.iter().filter(|(_, waiting)| waiting.is_some()).count();
            self.probe.info_in("stampede", "waiters") == waiting.to_string()
        });
        for (key, _) in self.actors.iter().filter_map(|(_, waiting)| *waiting) {
            assert!(self.loads.iter().any(|load| load.key == key && load.lapses == 0), "promise 3");
        }
    }
}

#[test]
fn no_invalidation_of_a_tag_is_lost_and_no_other_load_suffers() {
    let mut seen = BTreeSet::new();
    for seed in seeds() {
        println!("seed {seed}");
        let server = Simulated::start("");
        let mut world = World {
            probe: server.connect(),
            actors: (0..ACTORS).map(|_| (server.connect(), None)).collect(),
            server,
            values: Default::default(),
            key_histories: Default::default(),
            tag_histories: Default::default(),
            loads: Vec::new(),
            now: 0,
            rng: SmallRng::seed_from_u64(seed),
            seen,
        };
        (0..1500).for_each(|_| world.step());
        seen = world.seen;
        world.actors.clear();
        world.probe.check(&format!("XTAG DEL {}", TAGS.join(" ")), "+OK");
        world.server.await_info("mem_tags", 0);
    }
    assert_eq!(seen.len(), 6, "only {seen:?}");
}
