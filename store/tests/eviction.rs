//! The adaptive policy beside the named ones, and eviction among many lasting keys.

use std::rc::Rc;
use std::sync::Arc;

use herdless_store::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const VALUE: [u8; 400] = [b'v'; 400];
/// Room for about 2,000 keys.
const LIMIT: u64 = 1_000_000;
const NEVER_DUE: Ttl = Ttl::At(1 << 40);

fn store_with(eviction: EvictionPolicy, max_memory: u64) -> Arc<Store> {
    Arc::new(Store::new(Config { max_memory, eviction, ..Config::default() }, 1, None))
}

fn at(ms: u64) -> Now {
    Now { unix_us: ms as i64 * 1000, monotonic_us: ms * 1000 }
}

fn write(keyspace: &mut Keyspace<'_>, key: u32, ttl: Ttl) {
    make_room(keyspace).unwrap();
    keyspace.key(&key.to_be_bytes()).set(Value::Bytes(&VALUE), ttl, Event::SET);
    keyspace.finish();
}

fn read(keyspace: &mut Keyspace<'_>, key: u32) -> bool {
    let is_hit = keyspace.key(&key.to_be_bytes()).read().is_some();
    keyspace.finish();
    is_hit
}

/// A hundred reads a second, which the clock of `lru` can follow.
fn misses(eviction: EvictionPolicy, trace: &[u32]) -> f64 {
    let store = store_with(eviction, LIMIT);
    let (mut keyspace, mut misses) = (Keyspace::new(&store, Rc::new(()), 1), 0.0);
    for (index, key) in trace.iter().enumerate() {
        keyspace.set_time(at(index as u64 * 10));
        if !read(&mut keyspace, *key) {
            misses += 1.0;
            write(&mut keyspace, *key, NEVER_DUE);
        }
    }
    misses
}

/// Ranks with about Zipf's law, each turned into a key along with its place in the trace.
fn trace(key: impl Fn(u32, u32) -> u32) -> Vec<u32> {
    let mut rng = SmallRng::seed_from_u64(1);
    (0..60_000).map(|index| key(index, 20_000f64.powf(rng.random()) as u32)).collect()
}

#[test]
fn the_default_is_about_as_good_as_the_better_of_lru_and_lfu() {
    let workloads = [
        ("frequency", trace(|_, rank| rank), 1.02),
        ("scans", trace(|index, rank| if index % 15_000 < 10_000 { rank } else { 100_000 + index }), 1.02),
        ("a hot set that moves", trace(|index, rank| rank + index / 10_000 * 20_000), 1.04),
        ("recency", trace(|index, rank| 20_000 + index / 4 - rank % 1500), 1.06),
        ("a loop", trace(|index, _| index % 3000), 0.85),
    ];
    for (name, trace, bound) in workloads {
        let [adaptive, lru, lfu] =
            [EvictionPolicy::Adaptive, EvictionPolicy::VolatileLru, EvictionPolicy::VolatileLfu]
                .map(|policy| misses(policy, &trace));
        assert!(adaptive < bound * lru.min(lfu), "{name}: {adaptive} misses, lru {lru}, lfu {lfu}");
    }
}

/// How many of the even keys and of the odd ones are left, when the odd ones took a hundred times as long to load.
fn survivors(eviction: EvictionPolicy, reader: Reader) -> [usize; 2] {
    let rule = Rule::new(Glob::new(b"*").unwrap(), RuleTerms { protect: Some(9000), ..RuleTerms::default() });
    let config =
        Config { max_memory: LIMIT, eviction, rules: vec![Arc::new(rule)].into(), ..Config::default() };
    let store = Arc::new(Store::new(config, 1, None));
    let (mut keyspace, mut now) = (Keyspace::new(&store, Rc::new(()), 1), 0);
    for key in 0..10_000u32 {
        let Hint::Refresh(token) = keyspace.key(&key.to_be_bytes()).acquire(reader).unwrap().hint else {
            panic!()
        };
        keyspace.finish();
        now += if key % 2 == 0 { 5 } else { 500 };
        keyspace.set_time(at(now));
        if reader == Reader::Protected {
            write(&mut keyspace, key, NEVER_DUE);
        } else {
            make_room(&mut keyspace).unwrap();
            let fill =
                Fill { value: Some(&VALUE), token: Some(token), ttl: Some(1 << 40), ..Fill::default() };
            assert!(keyspace.key(&key.to_be_bytes()).fill(fill, &TagList::default()));
            keyspace.finish();
        }
    }
    [0, 1].map(|first| (first..10_000).step_by(2).filter(|key| read(&mut keyspace, *key)).count())
}

#[test]
fn dear_values_stay_longer_unless_a_policy_is_named() {
    let terms = LeaseTerms { length_ms: 9000, bound_to: None };
    for reader in [Reader::Strict { terms, stale: false }, Reader::Protected] {
        let [cheap, dear] = survivors(EvictionPolicy::Adaptive, reader);
        assert!(dear > 2 * cheap && cheap > 50, "{cheap} and {dear}");
        let [cheap, dear] = survivors(EvictionPolicy::VolatileLru, reader);
        assert!(cheap.abs_diff(dear) < 100, "{cheap} and {dear}");
    }
}

#[test]
fn a_new_key_gets_time_to_be_read_among_keys_that_are_read_regularly() {
    let store = store_with(EvictionPolicy::Adaptive, LIMIT);
    let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
    for key in 0..8000 {
        write(&mut keyspace, key, NEVER_DUE);
        read(&mut keyspace, key % 1500);
        assert!(read(&mut keyspace, key.max(1540) - 40) || key < 1540, "{key}");
    }
}

#[test]
fn the_history_is_counted_refuses_no_write_and_goes_with_the_pressure() {
    let store = store_with(EvictionPolicy::Adaptive, LIMIT);
    let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
    (0..1000).for_each(|key| write(&mut keyspace, key, NEVER_DUE));
    assert_eq!(store.eviction_history_bytes(), 0);
    for empties_by_flush in [true, false] {
        (0..5000).for_each(|key| write(&mut keyspace, key, NEVER_DUE));
        assert!((5000..=LIMIT / 48).contains(&store.eviction_history_bytes()));
        assert!(store.used_memory() < LIMIT + 1000);
        if empties_by_flush {
            keyspace.flush(0);
        } else {
            keyspace.configure(Config { max_memory: 1, ..Config::default() });
            while make_room(&mut keyspace).is_ok() && keyspace.size(0).keys > 0 {}
            assert_eq!(make_room(&mut keyspace), Ok(()));
            assert_eq!(store.used_memory(), store.eviction_history_bytes());
            keyspace.configure(Config { max_memory: LIMIT, ..Config::default() });
            Sweeper::default().start(&mut keyspace);
        }
        keyspace.report_memory();
        assert_eq!((store.used_memory(), store.eviction_history_bytes()), (0, 0));
    }
}

#[test]
fn every_rare_key_with_an_expiry_is_found_however_it_got_one() {
    const LASTING: u32 = 60_000;
    for eviction in [EvictionPolicy::Adaptive, EvictionPolicy::VolatileTtl] {
        let store = store_with(eviction, 0);
        let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
        (0..LASTING).for_each(|key| write(&mut keyspace, key, Ttl::Never));
        (LASTING..LASTING + 500).for_each(|key| write(&mut keyspace, key, NEVER_DUE));
        keyspace.report_memory();
        keyspace.configure(Config { max_memory: store.used_memory(), eviction, ..Config::default() });
        for round in 1..=3 {
            (0..2000).for_each(|key| write(&mut keyspace, round * 100_000 + key, NEVER_DUE));
            // These make expiries common for a while, and leave a few behind.
            for (keys, expiry) in [(0..20_000, Some(1 << 40)), (100..20_000, None)] {
                for key in keys {
                    keyspace.key(&u32::to_be_bytes(key)).set_expiry(expiry);
                    keyspace.finish();
                }
            }
        }
        keyspace.configure(Config { max_memory: 1, eviction, ..Config::default() });
        while make_room(&mut keyspace).is_ok() {}
        let size = keyspace.size(0);
        assert_eq!((size.keys, size.expiring), (LASTING as usize - 100, 0));
    }
}

#[test]
fn memory_that_is_held_back_makes_only_the_default_evict_and_refuses_no_write() {
    let filled_to = |eviction, ttl, keys| {
        let store = store_with(eviction, LIMIT);
        store.hold_back_memory(LIMIT / 4);
        let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
        (0..keys).for_each(|key| write(&mut keyspace, key, ttl));
        keyspace.report_memory();
        (store.used_memory() as f64 / LIMIT as f64 * 20.0).round() as u64 * 5
    };
    assert_eq!(filled_to(EvictionPolicy::Adaptive, NEVER_DUE, 5000), 75);
    assert_eq!(filled_to(EvictionPolicy::VolatileLru, NEVER_DUE, 5000), 100);
    assert!(filled_to(EvictionPolicy::Adaptive, Ttl::Never, 1900) > 80);
}

/// How many of 200 keys that fill no miss are left after each tenth of a turnover of the fills beside them.
fn unread_keys_left(eviction: EvictionPolicy, fill_bytes: usize, own_bytes: usize) -> Vec<usize> {
    let store = store_with(eviction, 2 * LIMIT);
    let (mut keyspace, mut next) = (Keyspace::new(&store, Rc::new(()), 1), 1000u32);
    let mut set = |keyspace: &mut Keyspace<'_>, key: Option<u32>, bytes: usize| {
        next += 1;
        keyspace.set_time(at(next.into()));
        make_room(keyspace).unwrap();
        assert!(key.is_some() || !read(keyspace, next));
        keyspace.key(&key.unwrap_or(next).to_be_bytes()).set(
            Value::Bytes(&vec![0; bytes]),
            NEVER_DUE,
            Event::SET,
        );
        keyspace.finish();
    };
    (0..50_000).for_each(|_| set(&mut keyspace, None, fill_bytes));
    let held = keyspace.size(0).keys;
    (0..200).for_each(|key| set(&mut keyspace, Some(key), own_bytes));
    let after_a_tenth = |_| {
        (0..held / 10).for_each(|_| set(&mut keyspace, None, fill_bytes));
        let left = (0..200u32).filter(|key| keyspace.key(&key.to_be_bytes()).exists()).count();
        keyspace.finish();
        left
    };
    (0..20).map(after_a_tenth).collect()
}

#[test]
fn sessions_and_locks_last_as_long_as_under_lru() {
    for (fill_bytes, own_bytes) in [(200, 1024), (16, 100)] {
        let [adaptive, lru] = [EvictionPolicy::Adaptive, EvictionPolicy::VolatileLru]
            .map(|policy| unread_keys_left(policy, fill_bytes, own_bytes));
        assert_eq!(adaptive[..5], [200; 5]);
        // Both go by samples, so the mean lifetimes of 200 keys differ by a few percent either way.
        let [own, least] = [&adaptive, &lru].map(|left| left.iter().sum::<usize>());
        assert!(own * 100 >= least * 95 && adaptive[19] < 20, "{adaptive:?} against {lru:?}");
    }
}
