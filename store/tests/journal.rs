//! Every change passes one place: a copy that is kept from the journal alone stays equal to the store.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use herdless_store::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

type Contents = BTreeMap<(usize, Vec<u8>), String>;

fn describe(entry: &Entry) -> String {
    format!("{:?}", (entry.to_value(), entry.expiry(), entry.refresh(), entry.is_stale()))
}

#[derive(Default)]
struct Replica {
    contents: RefCell<Contents>,
    heard: RefCell<BTreeSet<String>>,
}

impl Listener for Replica {
    fn journal(&self, mutation: Mutation<'_>) {
        let mut contents = self.contents.borrow_mut();
        self.heard.borrow_mut().insert(match mutation {
            Mutation::Key { db, key, change, entry } => {
                contents.remove(&(db, key.to_vec()));
                contents.extend(entry.map(|entry| ((db, key.to_vec()), describe(entry))));
                format!("{change:?}")
            }
            Mutation::Flush { db, entries } => {
                assert_eq!(contents.extract_if(.., |(other, _), _| *other == db).count(), entries);
                "Flush".into()
            }
            _ => unreachable!("this test makes no other change"),
        });
    }
}

fn contents(keyspace: &mut Keyspace<'_>) -> Contents {
    let (mut snapshot, mut contents) = (Snapshot::begin(keyspace), Contents::new());
    while snapshot.step(keyspace, |db, entry| {
        contents.insert((db, entry.key().to_vec()), describe(entry));
        Visit::Next
    }) {}
    snapshot.end(keyspace);
    contents
}

fn change_a_key(keyspace: &mut Keyspace<'_>, rng: &mut SmallRng) {
    let (name, value) = ([b'0' + rng.random_range(0..8)], [rng.random::<u8>(); 3]);
    let expiry = keyspace.unix_ms() + rng.random_range(-2..30);
    let mut key = keyspace.key_in(rng.random_range(0..2), &name);
    let fill = Fill {
        value: rng.random_bool(0.8).then_some(&value),
        ttl: Some(9),
        grace: Some(40),
        ..Fill::default()
    };
    match rng.random_range(0..11) {
        0 => key.set(Value::Bytes(&value), Ttl::At(expiry), Event::SET),
        1 => _ = key.fill(fill, &TagList::default()),
        2 => key.set_expiry(rng.random_bool(0.5).then_some(expiry)),
        3 => _ = key.delete(Event::DEL),
        4 => _ = key.take(Event::DEL),
        5 => _ = key.make_stale(Some(rng.random_range(0..3) * 10)),
        6 => {
            _ = key.load(
                Entry::new(&name, Value::Bytes(&value), Some(expiry), None),
                false,
                &TagList::default(),
            )
        }
        7 => key.edit_string(5).unwrap().changed("setrange"),
        8 => _ = key.acquire(Reader::Protected),
        _ => {
            let reader = Reader::Strict { terms: LeaseTerms { length_ms: 5, bound_to: None }, stale: false };
            let Hint::Refresh(token) = key.acquire(reader).unwrap().hint else { return };
            match rng.random_range(0..3) {
                0 => _ = key.release(token, Release::Bypass(3)),
                1 => _ = key.make_stale(None),
                _ => {}
            }
            key.fill(Fill { token: Some(token), ..fill }, &TagList::default());
        }
    }
}

#[test]
fn the_journal_alone_keeps_a_copy_equal() {
    let mut rule =
        Rule::new(Glob::new(b"[0-3]").unwrap(), RuleTerms { protect: Some(20), ..RuleTerms::default() });
    rule.options.fence = true;
    let rules = vec![Arc::new(rule)];
    let config = Config {
        max_memory: 1500,
        eviction: EvictionPolicy::AllKeysRandom,
        rules: rules.into(),
        ..Config::default()
    };
    let (store, replica) = (Arc::new(Store::new(config, 1, Some(1))), Rc::new(Replica::default()));
    let (mut keyspace, mut rng) = (Keyspace::new(&store, replica.clone(), 1), SmallRng::seed_from_u64(1));
    store.keep_journal(true);
    for step in 10..6000 {
        keyspace.set_time(Now { unix_us: step * 1000, monotonic_us: step as u64 * 1000 });
        match rng.random_range(0..100) {
            0 => keyspace.flush(rng.random_range(0..2)),
            1 => {
                let mut cursor = Some(0);
                while let Some(from) = cursor {
                    cursor = slots::disown_step(&mut keyspace, from, |key| key[0] % 2 == 0);
                }
            }
            2..5 => _ = make_room(&mut keyspace),
            5..8 => {
                let mut sweeper = Sweeper::default();
                sweeper.start(&mut keyspace);
                while sweeper.step(&mut keyspace, 0, 1) {}
            }
            _ => change_a_key(&mut keyspace, &mut rng),
        }
        keyspace.finish();
        assert_eq!(contents(&mut keyspace), *replica.contents.borrow(), "step {step}");
    }
    let heard = Vec::from_iter(replica.heard.take()).join(" ");
    assert_eq!(
        heard,
        "Deleted Disowned Evicted Expired Flush HiddenEvicted Loaded MadeStale NewExpiry StaleReplaced Written"
    );
    assert_ne!(store.config().rules[0].counts.fenced_writes.load(std::sync::atomic::Ordering::Relaxed), 0);
}
