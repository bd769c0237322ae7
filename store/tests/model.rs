//! Entries of every shape against a `HashMap`, with the books checked at the end. Run it under valgrind too.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use herdless_collections::List;
use herdless_store::*;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

/// Both sides of each size at which an entry changes its shape.
const LENGTHS: [usize; 12] = [0, 1, 32, 255, 256, 511, 512, 1000, 1024, 4095, 4096, 20_000];

#[test]
fn entries_keep_their_contents_through_every_change() {
    let store = Arc::new(Store::new(Config::default(), 1, None));
    let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
    let mut rng = SmallRng::seed_from_u64(1);
    let keys: Vec<Vec<u8>> = [0, 1, 16, 255, 256, 5000]
        .iter()
        .flat_map(|length| [vec![b'a'; *length], vec![0; *length]])
        .collect();
    let mut model: HashMap<&[u8], (Vec<u8>, Option<i64>)> = HashMap::new();
    keyspace.set_time(Now { unix_us: 1000, monotonic_us: 0 });
    for step in 0..5000 {
        let key = &**keys.choose(&mut rng).unwrap();
        let value = vec![step as u8; *LENGTHS.choose(&mut rng).unwrap()];
        let expiry =
            *[None, Some(9), Some((1 << 48) - 1), Some(1 << 48), Some(i64::MAX)].choose(&mut rng).unwrap();
        let mut locked = keyspace.key(key);
        match rng.random_range(0..7) {
            0 => {
                locked.set(Value::Bytes(&value), expiry.map_or(Ttl::Never, Ttl::At), Event::SET);
                model.insert(key, (value, expiry));
            }
            1 => {
                locked.fill(
                    Fill { value: Some(&value), ttl: Some(8), grace: Some(5), ..Fill::default() },
                    &TagList::default(),
                );
                model.insert(key, (value, Some(9)));
            }
            2 => {
                locked.set_expiry(expiry);
                model.entry(key).and_modify(|entry| entry.1 = expiry);
            }
            3 => {
                let old = &mut model.entry(key).or_default().0;
                let mut string = locked.edit_string(old.len() + value.len()).unwrap();
                string.bytes()[old.len()..].copy_from_slice(&value);
                string.changed("append");
                old.extend(value);
            }
            4 => {
                let target = &**keys.choose(&mut rng).unwrap();
                if let Some(entry) = locked.take(Event::DEL) {
                    let refresh = entry.refresh();
                    keyspace.key(target).insert(entry.relabel(target, expiry, refresh), Event::SET);
                    let (value, _) = model.remove(key).unwrap();
                    model.insert(target, (value, expiry));
                }
            }
            5 => {
                locked.fill(Fill { value: None, ..Fill::default() }, &TagList::default());
                // An edit that changes nothing leaves the cached "not found" as it was.
                drop(locked.edit_or_create::<List>().unwrap());
                assert_eq!(keyspace.key(key).describe().unwrap().state, State::Fresh);
                model.remove(key);
            }
            _ => assert_eq!(locked.delete(Event::DEL), model.remove(key).is_some()),
        }
        for key in &keys {
            let stored =
                keyspace.key(key).get().map(|entry| (entry.string().unwrap().to_vec(), entry.expiry()));
            assert!(stored.as_ref() == model.get(&**key), "step {step}");
        }
        keyspace.finish();
        let size = keyspace.size(0);
        assert_eq!(
            (size.keys, size.expiring),
            (model.len(), model.values().filter(|entry| entry.1.is_some()).count())
        );
    }
    assert_eq!(keys.iter().filter(|key| keyspace.key(key).delete(Event::DEL)).count(), model.len());
    keyspace.report_memory();
    assert_eq!((store.used_memory(), keyspace.size(0)), (0, DatabaseSize::default()));
}
