//! `COMPRESS`: what is compressed and when, what it takes, and that nobody can tell.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use herdless_store::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const KEYS: u32 = 1500;

fn key(number: u32) -> Vec<u8> {
    format!("doc:{number}").into_bytes()
}

/// About 900 bytes, of which all documents of a `kind` have the most in common.
fn document(kind: u64, number: u32) -> Vec<u8> {
    let (mut names, mut values) = (SmallRng::seed_from_u64(kind), SmallRng::seed_from_u64(number.into()));
    (0..30)
        .flat_map(|_| {
            format!("\"{:x}-field\":{},", names.random::<u64>(), values.random::<u8>()).into_bytes()
        })
        .collect()
}

fn config(compress: bool) -> Config {
    let mut rule = Rule::new(Glob::new(b"doc:*").unwrap(), RuleTerms::default());
    rule.options.compress = compress;
    Config { rules: vec![Arc::new(rule)].into(), ..Config::default() }
}

struct Scene<'s> {
    store: &'s Store,
    keyspace: Keyspace<'s>,
    compressor: Compressor,
    now_ms: u64,
}

impl<'s> Scene<'s> {
    fn new(store: &'s Arc<Store>) -> Scene<'s> {
        Scene {
            store,
            keyspace: Keyspace::new(store, Rc::new(()), 1),
            compressor: Compressor::default(),
            now_ms: 0,
        }
    }

    fn pass(&mut self, ms: u64) {
        self.now_ms += ms;
        self.keyspace.set_time(Now { unix_us: self.now_ms as i64 * 1000, monotonic_us: self.now_ms * 1000 });
    }

    fn set(&mut self, key: &[u8], value: &[u8]) {
        self.keyspace.key(key).set(Value::Bytes(value), Ttl::Never, Event::SET);
        self.keyspace.finish();
    }

    fn write_all(&mut self, kind: u64) {
        (0..KEYS).for_each(|number| self.set(&key(number), &document(kind, number)));
    }

    fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        let value = self.keyspace.key(key).read_string().unwrap().map(<[u8]>::to_vec);
        self.keyspace.finish();
        value
    }

    fn is_compressed(&mut self, key: &[u8]) -> bool {
        let locked = self.keyspace.key(key);
        let is_compressed = locked.get().is_some_and(|entry| entry.memory() < entry.string_len().unwrap());
        self.keyspace.finish();
        is_compressed
    }

    /// Lets the compressor work for some seconds, and gives the memory that is then in use.
    fn settle(&mut self) -> u64 {
        for _ in 0..4 {
            self.pass(1000);
            while self.compressor.step(&mut self.keyspace) != Progress::Resting {}
        }
        self.keyspace.report_memory();
        self.store.used_memory()
    }

    fn counts(&self) -> (u64, u64) {
        self.keyspace.config().rules[0].counts.compressed()
    }
}

#[test]
fn cold_strings_of_the_rule_shrink_and_all_memory_is_counted_and_given_back() {
    let store = Arc::new(Store::new(config(true), 1, None));
    let mut scene = Scene::new(&store);
    scene.write_all(1);
    let mut noise = [0; 2000];
    SmallRng::seed_from_u64(1).fill(&mut noise);
    let others: [(&[u8], &[u8], bool); 6] = [
        (b"doc:short", &[b'a'; 255], false),
        (b"doc:long enough", &[b'a'; 256], true),
        (b"doc:large", &vec![b'a'; 8 << 20], true),
        (b"doc:too large", &vec![b'a'; (8 << 20) + 1], false),
        (b"doc:noise", &noise, false),
        (b"elsewhere", &[b'a'; 2000], false),
    ];
    others.iter().for_each(|(key, value, _)| scene.set(key, value));
    scene.settle();
    for (key, value, is_compressed) in others {
        assert_eq!(scene.is_compressed(key), is_compressed, "{}", key.escape_ascii());
        assert!(scene.get(key).unwrap() == value);
        scene.keyspace.key(key).delete(Event::DEL);
        scene.keyspace.finish();
    }
    let (used, (values, saved)) = (scene.settle(), scene.counts());
    let plain = (0..KEYS).map(|number| document(1, number).len() as u64).sum::<u64>();
    assert!(values == KEYS.into() && used < plain * 3 / 4, "{values} values in {used} of {plain} bytes");
    assert!((plain..plain + 150 * values).contains(&(used + saved)), "{used} and {saved} of {plain}");
    assert!((0..KEYS).all(|number| scene.get(&key(number)) == Some(document(1, number))));
    assert_eq!(scene.settle(), used);
    scene.pass(1000);
    assert_eq!(scene.compressor.step(&mut scene.keyspace), Progress::Resting);
    scene.keyspace.flush(0);
    assert_eq!((scene.settle(), scene.counts()), (0, (0, 0)));
}

#[test]
fn a_hot_string_stays_or_becomes_plain_under_any_policy() {
    for eviction in [EvictionPolicy::Adaptive, EvictionPolicy::AllKeysLfu] {
        let store = Arc::new(Store::new(Config { eviction, ..config(true) }, 1, None));
        let mut scene = Scene::new(&store);
        scene.write_all(1);
        for _ in 0..4 {
            scene.pass(1000);
            // Laps may follow each other at once, so the key is read throughout.
            while scene.get(&key(0)).is_some()
                && scene.compressor.step(&mut scene.keyspace) != Progress::Resting
            {}
        }
        assert_eq!([0, 1].map(|number| scene.is_compressed(&key(number))), [false, true], "{eviction:?}");
        for reads in 1..=16 {
            assert_eq!(scene.get(&key(1)), Some(document(1, 1)));
            assert_eq!(scene.is_compressed(&key(1)), reads < 16);
        }
        scene.settle();
        assert_eq!(scene.counts().0, KEYS.into());
    }
}

#[test]
fn reads_take_no_memory_that_a_write_could_be_refused_for() {
    let store = Arc::new(Store::new(config(true), 1, None));
    let mut scene = Scene::new(&store);
    scene.write_all(1);
    let used = scene.settle();
    scene.keyspace.configure(Config { max_memory: used + 100, ..scene.keyspace.config().clone() });
    (0..100).for_each(|_| _ = scene.get(&key(0)));
    assert!(scene.is_compressed(&key(0)) && make_room(&mut scene.keyspace).is_ok());
}

#[test]
fn values_of_a_new_kind_get_a_new_dictionary_and_outlive_their_rule() {
    let store = Arc::new(Store::new(config(true), 1, None));
    let mut scene = Scene::new(&store);
    scene.write_all(1);
    let used = scene.settle();
    scene.write_all(2);
    assert!(scene.settle() > used * 5 / 4);
    for _ in 0..6 {
        scene.write_all(2);
        scene.settle();
    }
    assert!(scene.settle() < used * 11 / 10);
    scene.keyspace.configure(Config::default());
    scene.set(&key(0), &document(2, 0));
    scene.settle();
    assert!((0..KEYS).all(|number| scene.get(&key(number)) == Some(document(2, number))));
    assert_eq!([0, 1].map(|number| scene.is_compressed(&key(number))), [false, true]);
    scene.keyspace.flush(0);
    assert_eq!(scene.settle(), 0);
}

fn describe(entry: &Entry) -> String {
    let tags: Vec<_> = entry.tags().iter().map(Tag::name).collect();
    let string = entry.string().map(String::from_utf8_lossy);
    format!("{:?}", (string, entry.expiry(), entry.refresh(), entry.is_stale(), tags))
}

/// All that a seeded run of operations and snapshots sees, with the compressor's steps in between.
fn observations(compress: bool) -> (Vec<String>, u64) {
    let store = Arc::new(Store::new(config(compress), 1, Some(1)));
    let (mut scene, mut rng, mut seen) = (Scene::new(&store), SmallRng::seed_from_u64(1), Vec::new());
    scene.write_all(1);
    let (mut snapshot, mut saved, mut most_compressed) = (None, BTreeMap::new(), 0);
    for step in 0..12_000 {
        scene.pass(5);
        (0..8).for_each(|_| _ = scene.compressor.step(&mut scene.keyspace));
        most_compressed = most_compressed.max(scene.counts().0);
        let (name, other, value) =
            (key(rng.random_range(0..KEYS)), key(rng.random_range(0..KEYS)), document(1, step));
        let (keyspace, expiry) = (&mut scene.keyspace, scene.now_ms as i64 + rng.random_range(1..20_000));
        let mut locked = keyspace.key(&name);
        match rng.random_range(0..10) {
            0 => locked.set(Value::Bytes(&value), Ttl::Keep, Event::SET),
            1 => {
                let fill =
                    Fill { value: Some(&value), ttl: Some(4000), grace: Some(9000), ..Fill::default() };
                locked.fill(fill, &TagList::new(&[b"tag"]).unwrap());
            }
            2 => locked.set_expiry(rng.random_bool(0.7).then_some(expiry)),
            3 => {
                let mut edit = locked.edit_string(rng.random_range(1..1200)).unwrap();
                edit.bytes()[0] = step as u8;
                edit.changed("setrange");
            }
            4 => _ = locked.make_stale(Some(5000)),
            choice @ (5 | 6) => {
                let moved = |entry: Entry| {
                    let (expiry, refresh) = (entry.expiry(), entry.refresh());
                    entry.relabel(&other, expiry, refresh)
                };
                let entry = if choice == 5 {
                    locked.get().map(|entry| entry.copy_as(&other))
                } else {
                    locked.take(Event::DEL).map(moved)
                };
                entry.into_iter().for_each(|entry| keyspace.key(&other).insert(entry, Event::SET));
            }
            _ => {
                let terms = LeaseTerms { length_ms: 1, bound_to: None };
                let verdict = locked.acquire(Reader::Strict { terms, stale: true }).unwrap();
                seen.push(format!(
                    "{:?}",
                    (verdict.state, locked.value(verdict).map(describe), locked.idle_seconds())
                ));
            }
        }
        keyspace.finish();
        if step % 4000 == 1500 {
            snapshot = Some(Snapshot::begin(keyspace));
        }
        let mut visit = |_, entry: &Entry| {
            saved.insert((step / 4000, entry.key().to_vec()), describe(entry));
            Visit::Next
        };
        let is_over = |snapshot: &mut Snapshot| (0..2).any(|_| !snapshot.step(keyspace, &mut visit));
        snapshot.take_if(is_over).into_iter().for_each(|snapshot| snapshot.end(keyspace));
    }
    assert!(snapshot.is_none() && saved.len() > 2000);
    seen.extend(saved.into_values());
    seen.push(store.counters.lifetime(Counter::Changes as usize).to_string());
    scene.keyspace.flush(0);
    scene.pass(100_000);
    scene.keyspace.fire_timers();
    assert_eq!(scene.settle(), store.bookkeeping_bytes(Bookkeeping::Records));
    (seen, most_compressed)
}

#[test]
fn no_read_write_or_snapshot_can_tell() {
    let [(plain, none), (compressed, many)] = [false, true].map(observations);
    assert!(none == 0 && many > 500, "{many}");
    assert_eq!(plain.len(), compressed.len());
    plain.iter().zip(&compressed).for_each(|(plain, compressed)| assert_eq!(plain, compressed));
}

#[test]
fn a_write_beside_the_compressor_is_never_undone() {
    let store = Arc::new(Store::new(config(true), 1, None));
    let mut writer = Scene::new(&store);
    writer.write_all(1);
    writer.settle();
    std::thread::scope(|scope| {
        // The writer's clock stands still, so to this thread all that it writes is cold.
        let compressor = scope.spawn(|| {
            let mut scene = Scene::new(&store);
            scene.pass(10_000);
            (0..15).for_each(|_| _ = scene.settle());
        });
        let mut versions = [0, 1, 2, 3];
        while !compressor.is_finished() {
            for (number, version) in (0..).zip(&mut versions) {
                assert_eq!(writer.get(&key(number)), Some(document(1, *version)));
                *version += 1;
                writer.set(&key(number), &document(1, *version));
            }
        }
    });
}
