//! However late an invalidation is carried out, nobody can tell it from a `DEL` or `XSTALE` of each key.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;

const TAGS: [&[u8]; 4] = [b"a", b"b", b"c", b""];
const KEYS: u8 = 6;

/// Each database and key, with a description of its entry and its tags.
type Saved = BTreeMap<(usize, Vec<u8>), (String, Vec<Vec<u8>>)>;

fn tags_of(entry: &Entry) -> Vec<Vec<u8>> {
    entry.tags().iter().map(|tag| tag.name().to_vec()).collect()
}

struct Side<'s> {
    keyspace: Keyspace<'s>,
    is_eager: bool,
    rng: SmallRng,
    tokens: BTreeMap<(usize, u8), Token>,
    watches: BTreeMap<(usize, u8), Watch>,
}

impl Side<'_> {
    /// What a dump would hold.
    fn saved(&mut self) -> Saved {
        let (now, mut saved) = (self.keyspace.unix_ms(), BTreeMap::new());
        let mut snapshot = Snapshot::begin(&mut self.keyspace);
        while snapshot.step(&mut self.keyspace, |db, entry| {
            if entry.last_servable().or(entry.expiry()).is_none_or(|last| now <= last) {
                let is_stale = entry.is_stale() || entry.expiry().is_some_and(|expiry| expiry < now);
                let text = format!("{:?}", (entry.to_value(), entry.expiry(), entry.refresh(), is_stale));
                saved.insert((db, entry.key().to_vec()), (text, tags_of(entry)));
            }
            Visit::Next
        }) {}
        snapshot.end(&mut self.keyspace);
        saved
    }

    fn invalidate(&mut self, how: Invalidation, tag: &[u8]) {
        if !self.is_eager {
            return self.keyspace.invalidate_tags(how, &[tag]);
        }
        let selected = self.keyspace.db();
        for ((db, key), (_, tags)) in self.saved() {
            if db == selected && tags.iter().any(|own| own == tag) {
                let mut key = self.keyspace.key(&key);
                match how {
                    Invalidation::Delete => _ = key.delete(Event::DEL),
                    Invalidation::Stale => _ = key.make_stale(None),
                }
            }
        }
    }

    /// Does something at random, and returns what a client would see.
    fn step(&mut self) -> String {
        let Side { keyspace, rng, .. } = self;
        let (db, name, other) =
            (rng.random_range(0..2), [rng.random_range(0..KEYS)], [rng.random_range(0..KEYS)]);
        let value = vec![rng.random::<u8>(); [3, 600, 5000][rng.random_range(0..3)]];
        let names: Vec<_> =
            (0..rng.random_range(0..4)).map(|_| TAGS[rng.random_range(0..TAGS.len())]).collect();
        let fill = Fill {
            value: rng.random_bool(0.9).then_some(&value),
            ttl: rng.random_bool(0.7).then(|| rng.random_range(1..60)),
            grace: Some(rng.random_range(0..3) * 30),
            if_error: rng.random_range(0..2) * 45,
            ..Fill::default()
        };
        let (now, tag) = (keyspace.unix_ms(), TAGS[rng.random_range(0..TAGS.len())]);
        keyspace.select(db);
        match rng.random_range(0..30) {
            0..8 => _ = keyspace.key(&name).fill(fill, &TagList::new(&names).unwrap()),
            8 => self.invalidate(Invalidation::Delete, tag),
            9..12 => self.invalidate(Invalidation::Stale, tag),
            12 => keyspace.key(&name).set(Value::Bytes(&value), Ttl::Keep, Event::SET),
            13 => keyspace.key(&name).set_expiry(rng.random_bool(0.5).then_some(now + 20)),
            14 => keyspace.key(&name).edit_string(700).unwrap().changed("setrange"),
            15 => {
                if let Some(entry) = keyspace.key(&name).take(Event::DEL) {
                    let (expiry, refresh) = (entry.expiry(), entry.refresh());
                    keyspace
                        .key_in(0, &other)
                        .insert_anew(entry.relabel(&other, expiry, refresh), Event::SET);
                }
            }
            16 => {
                if let Some(copy) = keyspace.key(&name).get().map(|entry| entry.copy_as(&other)) {
                    keyspace.key_in(1, &other).insert_anew(copy, Event::SET);
                }
            }
            17..20 => {
                let mut key = keyspace.key(&name);
                let verdict = key.acquire(reader(25)).unwrap();
                if let Hint::Refresh(token) = verdict.hint {
                    self.tokens.insert((db, name[0]), token);
                }
                return format!("{verdict:?} {:?}", TagNames::from(key.tags(verdict)));
            }
            20..22 => {
                let Some(token) = self.tokens.remove(&(db, name[0])) else { return String::new() };
                return keyspace
                    .key(&name)
                    .fill(Fill { token: Some(token), ..fill }, &TagList::default())
                    .to_string();
            }
            22 => {
                let mut keys = BTreeSet::new();
                keyspace.scan(0, usize::MAX, |key, _| _ = keys.insert(key.to_vec()));
                return format!("{keys:?} {}", keyspace.random_key(None, usize::MAX).unwrap().is_some());
            }
            23..26 => match self.watches.remove(&(db, name[0])) {
                Some(watch) => return keyspace.unwatch(db, &name, watch).to_string(),
                None if keyspace.key(&name).exists() => {
                    _ = self.watches.insert((db, name[0]), keyspace.watch(db, &name))
                }
                None => {}
            },
            26 => return format!("{:?}", self.saved()),
            27 => {
                let mut sweeper = Sweeper::default();
                sweeper.start(keyspace);
                sweeper.step(keyspace, 0, 1);
            }
            _ => {}
        }
        String::new()
    }
}

#[test]
fn a_stamp_does_what_a_command_on_each_key_would() {
    for seed in 0..4 {
        let stores = [(); 2].map(|()| Arc::new(Store::new(Config::default(), seed, Some(1))));
        let mut sides = [0, 1].map(|index| Side {
            keyspace: keyspace_of(&stores[index], Rc::new(())),
            is_eager: index == 0,
            rng: SmallRng::seed_from_u64(seed),
            tokens: BTreeMap::new(),
            watches: BTreeMap::new(),
        });
        for step in 0..4000 {
            let [eager, lazy] = sides.each_mut().map(|side| {
                set_time(&mut side.keyspace, START_MS + step);
                side.keyspace.fire_timers();
                let seen = side.step();
                side.keyspace.finish();
                seen
            });
            assert_eq!(lazy, eager, "seed {seed}, step {step}");
        }
        sides.iter_mut().for_each(|side| sweep(&mut side.keyspace, 2));
        let [eager, lazy] = sides.each_mut().map(|side| [0, 1].map(|db| side.keyspace.size(db)));
        assert_eq!(lazy, eager);
        assert_eq!(stores[1].tag_totals().tags, stores[0].tag_totals().tags);
    }
}

#[test]
fn a_snapshot_has_what_was_invalidated_after_its_cut_and_not_before() {
    let store = Arc::new(Store::new(Config::default(), 1, None));
    let mut keyspace = keyspace_of(&store, Rc::new(()));
    for name in [b"early", b"later"] {
        keyspace
            .key(name)
            .fill(Fill { value: Some(b"v"), ..Fill::default() }, &TagList::new(&[name]).unwrap());
        keyspace.finish();
    }
    keyspace.invalidate_tags(Invalidation::Delete, &[b"early"]);
    let (mut snapshot, mut seen) = (Snapshot::begin(&mut keyspace), Vec::new());
    keyspace.invalidate_tags(Invalidation::Delete, &[b"later"]);
    while snapshot.step(&mut keyspace, |_, entry| {
        seen.push(entry.key().to_vec());
        Visit::Next
    }) {}
    assert_eq!(seen, [b"later"]);
}
