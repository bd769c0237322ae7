use std::collections::{BTreeMap, BTreeSet};

use herdless_collections::Hash;
use rand::Rng;

use crate::Run;

#[test]
fn behaves_as_a_map() {
    Run::each(|run| {
        let (mut hash, mut model) = (Hash::default(), BTreeMap::new());
        while run.next_step() {
            let field = run.string();
            assert_eq!(hash.get(&field), model.get(&field).map(Vec::as_slice));
            if run.should_add() {
                let value = run.string();
                assert_eq!(hash.insert(&field, &value), model.insert(field, value).is_none());
            } else {
                assert_eq!(hash.remove(&field), model.remove(&field).is_some());
            }
            assert_eq!(hash.len(), model.len());
            if run.should_compare_all() {
                hash = hash.clone();
                let mut pairs: Vec<_> = hash.iter().collect();
                assert!(pairs.iter().enumerate().take(50).all(|(index, &pair)| hash.nth(index) == pair));
                pairs.sort();
                assert!(pairs.into_iter().eq(model.iter().map(|(field, value)| (&field[..], &value[..]))));
                assert!(hash.memory() >= model.iter().map(|(field, value)| field.len() + value.len()).sum());
            }
        }
        model.keys().for_each(|field| assert!(hash.remove(field)));
        assert!(hash.memory() < 400, "{} bytes are left", hash.memory());
    });
}

#[test]
fn a_scan_returns_every_field_that_stays() {
    Run::each(|run| {
        let mut hash = Hash::default();
        for _ in 0..run.universe {
            hash.insert(&run.string(), b"");
        }
        let mut unseen: BTreeSet<_> = hash.iter().map(|(field, _)| field.to_vec()).collect();
        let mut cursor = 0;
        loop {
            let (next, pairs) = hash.scan(cursor, 7);
            pairs.for_each(|(field, _)| _ = unseen.remove(field));
            cursor = next;
            if cursor == 0 {
                break;
            }
            for _ in 0..4 {
                let field = run.string();
                hash.remove(&field);
                unseen.remove(&field);
            }
            hash.insert(&run.string(), b"");
        }
        assert_eq!(unseen, BTreeSet::new());
    });
}

#[test]
fn each_field_keeps_its_own_expiry() {
    Run::each(|run| {
        let (mut hash, mut model) = (Hash::default(), BTreeMap::<Vec<u8>, Option<i64>>::new());
        while run.next_step() {
            let (field, now) = (run.string(), run.step as i64);
            let expiry = now + run.rng.random_range(0..2 * run.universe as i64);
            assert_eq!(hash.index_of(&field).map(|index| hash.expiry(index)), model.get(&field).copied());
            match (run.should_add(), run.rng.random_range(0..5), hash.index_of(&field)) {
                (false, ..) => assert_eq!(hash.remove(&field), model.remove(&field).is_some()),
                (_, 0, _) => assert_eq!(hash.insert(&field, b"v"), model.insert(field, None).is_none()),
                (_, 1, index) => {
                    assert_eq!(hash.update(&field, &run.string()), index.is_none());
                    model.entry(field).or_default();
                }
                (_, 2, Some(index)) => {
                    let expiry = Some(expiry).filter(|_| run.rng.random());
                    hash.set_expiry(index, expiry);
                    model.insert(field, expiry);
                }
                _ => assert_eq!(
                    hash.insert_until(&field, b"v", expiry),
                    model.insert(field, Some(expiry)).is_none()
                ),
            }
            if run.should_compare_all() {
                hash = hash.clone();
                assert_eq!(hash.next_expiry(), model.values().flatten().min().copied());
                let due = model.extract_if(.., |_, expiry| expiry.is_some_and(|expiry| expiry < now)).count();
                assert_eq!(hash.remove_expired(now, 1), due.min(1));
                assert_eq!(hash.remove_expired(now, usize::MAX), due.saturating_sub(1));
                assert_eq!(hash.len(), model.len());
            }
        }
        model.keys().for_each(|field| assert!(hash.remove(field)));
        assert!(hash.memory() < 500, "{} bytes are left", hash.memory());
    });
}
