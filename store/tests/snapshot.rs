//! A snapshot is exactly the state at its cut, whatever is written while it is read.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use herdless_collections::{Collection, Hash};
use herdless_store::{
    Config, Entry, Event, Fill, Keyspace, Now, Snapshot, Store, Sweeper, TagList, Ttl, Value, Visit,
};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

type State = BTreeMap<(usize, Vec<u8>), String>;

fn describe(entry: &Entry) -> String {
    let fields: Option<Vec<_>> = match entry.collection() {
        Some(Collection::Hash(hash)) => Some(hash.iter().collect()),
        _ => None,
    };
    let value = entry.string().map(String::from_utf8_lossy);
    format!("{:?}", (value, fields, entry.expiry(), entry.refresh(), entry.is_stale()))
}

/// Keys that crowd a few shards, so that tables grow, shrink and move entries.
fn crowded_keys(keyspace: &mut Keyspace<'_>) -> Vec<Vec<u8>> {
    for number in 0..40_000 {
        keyspace.key(number.to_string().as_bytes()).set(Value::Bytes(b""), Ttl::Never, Event::SET);
        keyspace.finish();
    }
    let mut keys = Vec::new();
    keyspace.scan(0, 150, |key, _| keys.push(key.to_vec()));
    keyspace.flush(0);
    keys
}

fn write(keyspace: &mut Keyspace<'_>, keys: &[Vec<u8>], rng: &mut SmallRng) {
    let [key, other] = [(); 2].map(|()| &keys[rng.random_range(0..keys.len())]);
    let (value, now) = (rng.random::<u32>().to_string().into_bytes(), keyspace.now());
    let later = keyspace.unix_ms() + rng.random_range(1..60);
    keyspace.select(rng.random_range(0..3));
    let mut locked = keyspace.key(key);
    match rng.random_range(0..1000) {
        0..200 => locked.set(Value::Bytes(&value), Ttl::Never, Event::SET),
        200..210 => locked.set(Value::Bytes(&value.repeat(500)), Ttl::Never, Event::SET),
        210..300 => locked.set(Value::Bytes(&value), Ttl::At(later), Event::SET),
        300..450 => drop(locked.delete(Event::DEL)),
        450..500 => locked.set_expiry(Some(later)),
        500..600 => {
            let value = rng.random_bool(0.7).then_some(&value[..]);
            locked
                .fill(Fill { value, ttl: Some(10), grace: Some(40), ..Fill::default() }, &TagList::default());
        }
        600..630 => drop(locked.make_stale(Some(30))),
        630..700 => locked.edit_string(rng.random_range(1..20)).into_iter().for_each(|mut edit| {
            edit.bytes()[0] ^= 1;
            edit.changed("setbit");
        }),
        700..850 => locked.edit_or_create::<Hash>().into_iter().for_each(|mut edit| {
            if rng.random_bool(0.8) {
                edit.insert(&value, b"v");
                edit.changed("hset");
            }
        }),
        850..940 => {
            if let Some(entry) = locked.take(Event::DEL) {
                let moved = if key == other { entry } else { entry.relabel(other, None, None) };
                keyspace.key_in(rng.random_range(0..3), other).insert_anew(moved, Event::SET);
            }
        }
        940..998 => {
            keyspace.set_time(Now { unix_us: now.unix_us + 2000, ..now });
            let mut sweeper = Sweeper::default();
            sweeper.start(keyspace);
            while sweeper.step(keyspace, 0, 1) {}
        }
        _ => keyspace.flush(keyspace.db()),
    }
    keyspace.finish();
}

fn read_undisturbed(keyspace: &mut Keyspace<'_>) -> State {
    let (mut snapshot, mut state) = (Snapshot::begin(keyspace), State::new());
    while snapshot.step(keyspace, |db, entry| {
        state.insert((db, entry.key().to_vec()), describe(entry));
        Visit::Next
    }) {}
    let stored = (0..3).map(|db| keyspace.size(db)).map(|size| size.keys + size.hidden).sum::<usize>();
    assert_eq!(state.len(), stored);
    state
}

#[test]
fn writes_between_steps_never_show() {
    let store = Arc::new(Store::new(Config::default(), 1, None));
    let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
    let keys = crowded_keys(&mut keyspace);
    for seed in 0..150 {
        let mut rng = SmallRng::seed_from_u64(seed);
        (0..400).for_each(|_| write(&mut keyspace, &keys, &mut rng));
        let expected = read_undisturbed(&mut keyspace);
        let (mut snapshot, mut seen, mut unfinished) = (Snapshot::begin(&mut keyspace), State::new(), None);
        let abandoned = seed % 5 == 4;
        for _ in 0..if abandoned { 20 } else { usize::MAX } {
            (0..rng.random_range(0..=seed % 12)).for_each(|_| write(&mut keyspace, &keys, &mut rng));
            let more = snapshot.step(&mut keyspace, |db, entry| {
                let key = (db, entry.key().to_vec());
                assert!(unfinished.take().is_none_or(|unfinished| unfinished == key), "seed {seed}");
                assert_eq!(expected.get(&key), Some(&describe(entry)), "seed {seed}");
                let outcome = [Visit::Next, Visit::Pause, Visit::Again][rng.random_range(0..3)];
                if outcome == Visit::Again {
                    unfinished = Some(key);
                } else {
                    assert_eq!(seen.insert(key, describe(entry)), None, "seed {seed}");
                }
                outcome
            });
            if !more {
                break;
            }
        }
        snapshot.end(&mut keyspace);
        assert!(abandoned || seen == expected, "seed {seed}");
    }
    (0..3).for_each(|db| keyspace.flush(db));
    keyspace.report_memory();
    assert_eq!(store.used_memory(), 0);
}

#[test]
fn a_replaced_or_deleted_value_is_moved_aside_and_not_copied() {
    let store = Arc::new(Store::new(Config::default(), 1, None));
    let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
    let mut addresses = Vec::new();
    for key in [b"a", b"b"] {
        keyspace.key(key).set(Value::Bytes(b"old"), Ttl::Never, Event::SET);
        addresses.push(keyspace.peek(key).unwrap().key().as_ptr());
        keyspace.finish();
    }
    let mut snapshot = Snapshot::begin(&mut keyspace);
    keyspace.key(b"a").set(Value::Bytes(b"new"), Ttl::Never, Event::SET);
    keyspace.key(b"b").delete(Event::DEL);
    keyspace.finish();
    let mut seen = Vec::new();
    while snapshot.step(&mut keyspace, |_, entry| {
        seen.push(entry.key().as_ptr());
        Visit::Next
    }) {}
    assert_eq!(seen, addresses);
}
