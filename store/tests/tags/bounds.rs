//! The time and memory that tags take.

use std::cell::Cell;

use super::*;

fn store_with(config: Config) -> Arc<Store> {
    Arc::new(Store::new(config, 1, None))
}

fn write(keyspace: &mut Keyspace<'_>, key: &str, token: Option<Token>, tags: &[&str]) -> bool {
    let fill = Fill { value: Some(b"value"), token, grace: Some(1000), ..Fill::default() };
    let stored = keyspace.key(key.as_bytes()).fill(fill, &TagList::new(tags).unwrap());
    keyspace.finish();
    stored
}

fn write_many(keyspace: &mut Keyspace<'_>, count: usize) {
    for number in 0..count {
        write(keyspace, &format!("key{number}"), None, &["all", &format!("own{number}")]);
        make_room(keyspace).unwrap();
    }
    keyspace.report_memory();
}

fn lease(keyspace: &mut Keyspace<'_>, key: &str) -> Option<Token> {
    let hint = keyspace.key(key.as_bytes()).acquire(reader(10_000)).unwrap().hint;
    keyspace.finish();
    let Hint::Refresh(token) = hint else { panic!("{hint:?} for {key}") };
    Some(token)
}

fn delete(keyspace: &mut Keyspace<'_>, tag: &str) {
    keyspace.invalidate_tags(Invalidation::Delete, &[tag.as_bytes()]);
}

#[derive(Default)]
struct Changes(Cell<usize>);

impl Listener for Changes {
    fn journal(&self, _: Mutation<'_>) {
        self.0.set(self.0.get() + 1);
    }
}

#[test]
fn an_invalidation_touches_no_key_and_the_sweep_frees_every_byte() {
    let (store, changes) = (store_with(Config::default()), Rc::new(Changes::default()));
    let mut keyspace = keyspace_of(&store, changes.clone());
    write_many(&mut keyspace, 5000);
    assert_eq!(store.tag_totals().tags, 5001);
    store.keep_journal(true);
    delete(&mut keyspace, "all");
    assert_eq!(
        (changes.0.get(), keyspace.size(0).keys, keyspace.random_key(None, usize::MAX).unwrap()),
        (1, 5000, None)
    );
    sweep(&mut keyspace, 1);
    assert_eq!((changes.0.get(), store.used_memory(), store.tag_totals()), (5001, 0, TagTotals::default()));
}

#[test]
fn a_tag_that_is_invalidated_again_during_its_sweep_misses_no_value() {
    let store = store_with(Config::default());
    let mut keyspace = keyspace_of(&store, Rc::new(()));
    let in_first_shard =
        |keyspace: &mut Keyspace<'_>, key: &String| keyspace.prefetch_bucket(key.as_bytes()).shard() == 0;
    let keys: Vec<_> = (0..)
        .map(|number| format!("{number}"))
        .filter(|key| in_first_shard(&mut keyspace, key))
        .take(600)
        .collect();
    for (number, key) in keys.iter().enumerate() {
        write(&mut keyspace, key, None, &[["even", "odd"][number % 2]]);
    }
    delete(&mut keyspace, "even");
    Sweeper::default().step(&mut keyspace, 0, 1);
    assert!((301..600).contains(&keyspace.size(0).keys));
    delete(&mut keyspace, "odd");
    sweep(&mut keyspace, 1);
    assert_eq!(keyspace.size(0).keys, 0);
}

#[test]
fn tags_count_towards_the_limit_and_go_with_their_values() {
    let store =
        store_with(Config { max_memory: 300_000, eviction: EvictionPolicy::AllKeysLru, ..Config::default() });
    let mut keyspace = keyspace_of(&store, Rc::new(()));
    write_many(&mut keyspace, 3000);
    let (totals, keys) = (store.tag_totals(), keyspace.size(0).keys);
    assert!(store.used_memory() <= 300_000 && totals.bytes > keys * 120 && keys < 1500);
    assert_eq!(totals.tags, keys + 1);
    keyspace.flush(0);
    keyspace.report_memory();
    assert_eq!((store.used_memory(), store.tag_totals()), (0, TagTotals::default()));
}

#[test]
fn invalidated_values_make_room_before_any_other() {
    let store = store_with(Config {
        max_memory: 400_000,
        eviction: EvictionPolicy::AllKeysRandom,
        ..Config::default()
    });
    let mut keyspace = keyspace_of(&store, Rc::new(()));
    write_many(&mut keyspace, 2000);
    delete(&mut keyspace, "all");
    store.counters.reset();
    for number in 0..500 {
        write(&mut keyspace, &format!("new{number}"), None, &[]);
        make_room(&mut keyspace).unwrap();
    }
    assert_eq!(store.counters.totals()[Counter::EvictedKeys as usize], 0);
}

#[test]
fn invalidations_are_remembered_only_while_a_token_could_need_them() {
    let store = store_with(Config::default());
    let mut keyspace = keyspace_of(&store, Rc::new(()));
    let remembered = || store.bookkeeping_bytes(Bookkeeping::Invalidations);
    delete(&mut keyspace, "before");
    assert_eq!(remembered(), 0);
    let slow = lease(&mut keyspace, "slow");
    delete(&mut keyspace, "t");
    let one = remembered();
    (0..100).for_each(|_| delete(&mut keyspace, "t"));
    let later = lease(&mut keyspace, "later");
    // Both leases lapse, and their tokens can still fill.
    set_time(&mut keyspace, START_MS + 20_000);
    keyspace.fire_timers();
    sweep(&mut keyspace, 3);
    assert!(one > 0 && remembered() == one);
    assert!(!write(&mut keyspace, "slow", slow, &["t"]));
    sweep(&mut keyspace, 3);
    assert_eq!(remembered(), 0);
    assert!(write(&mut keyspace, "later", later, &["t", "before"]));
}

#[test]
fn a_flood_of_invalidations_stays_in_bounds_and_lets_no_void_fill_pass() {
    let config = Config { max_memory: 8 << 20, ..Config::default() };
    let (share, store) = (config.share_of(Bookkeeping::Invalidations), store_with(config));
    let mut keyspace = keyspace_of(&store, Rc::new(()));
    let tokens: Vec<_> = (0..200).map(|number| lease(&mut keyspace, &number.to_string())).collect();
    (0..10_000).for_each(|number| delete(&mut keyspace, &format!("t{number}")));
    assert!((share * 9 / 10..=share).contains(&store.bookkeeping_bytes(Bookkeeping::Invalidations)));
    let mut fills = |numbers: std::ops::Range<usize>, prefix: &str| {
        let fills = |number: &usize| {
            write(&mut keyspace, &number.to_string(), tokens[*number], &[&format!("{prefix}{number}")])
        };
        numbers.filter(fills).count()
    };
    assert_eq!(fills(0..100, "t"), 0);
    assert!(fills(100..200, "unrelated") >= 95);
    sweep(&mut keyspace, 3);
    assert_eq!(store.bookkeeping_bytes(Bookkeeping::Invalidations), 0);
}

#[test]
fn the_steps_of_a_sweep_go_with_the_tagged_values_and_not_with_all() {
    let store = store_with(Config::default());
    let mut keyspace = keyspace_of(&store, Rc::new(()));
    (0..50_000).for_each(|number| {
        _ = write(&mut keyspace, &number.to_string(), None, &[&format!("t{}", number % 500)])
    });
    delete(&mut keyspace, "t7");
    (0..2).for_each(|_| _ = Sweeper::default().step(&mut keyspace, 0, 1));
    assert_eq!(keyspace.size(0).keys, 49_900);
}
