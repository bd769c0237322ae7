//! Copies share parts with their originals, and must not see each other's changes.

use herdless_collections::stream::{References, StreamId};
use herdless_collections::{Collection, End, Hash, List, Set, SortedSet, Stream};

/// Several segments, chunks, branches and runs.
const LEN: u32 = 9000;

fn name(number: u32) -> Vec<u8> {
    format!("item {number}").into_bytes()
}

fn add(collection: &mut Collection, number: u32) {
    let name = name(number);
    match collection {
        Collection::Hash(hash) if number.is_multiple_of(2) => _ = hash.insert(&name, b"lasting"),
        Collection::Hash(hash) => _ = hash.insert_until(&name, b"expiring", number.into()),
        Collection::Set(set) => _ = set.insert(&name),
        Collection::SortedSet(set) => _ = set.insert(&name, (number % 1000).into()),
        Collection::List(list) => list.insert(list.len() / 2, &name),
        Collection::Stream(stream) => {
            _ = stream.push(StreamId { ms: number.into(), sequence: 1 }, &[[b"f", &name]])
        }
    }
}

fn remove(collection: &mut Collection, number: u32) {
    match collection {
        Collection::Hash(hash) => _ = hash.remove(&name(number)),
        Collection::Set(set) => _ = set.remove(&name(number)),
        Collection::SortedSet(set) if number.is_multiple_of(1000) => set.remove_range(100..400),
        Collection::SortedSet(set) => _ = set.remove(&name(number)),
        Collection::List(list) => list.remove_range(End::Front.take(1, list.len())),
        Collection::Stream(stream) => {
            _ = stream.remove(StreamId { ms: number.into(), sequence: 1 }, References::Keep)
        }
    }
}

fn items(collection: &Collection) -> Vec<String> {
    match collection {
        Collection::Hash(hash) => {
            (0..hash.len()).map(|at| format!("{:?}", (hash.nth(at), hash.expiry(at)))).collect()
        }
        Collection::Set(set) => set.iter().map(|member| format!("{member:?}")).collect(),
        Collection::SortedSet(set) => set.range(0..set.len()).map(|pair| format!("{pair:?}")).collect(),
        Collection::List(list) => list.iter().map(|element| format!("{element:?}")).collect(),
        Collection::Stream(stream) => {
            stream.log().ascending(StreamId::MIN).map(|entry| format!("{:?}", entry.id)).collect()
        }
    }
}

#[test]
fn a_change_reaches_neither_a_clone_nor_a_view() {
    let empties: [Collection; 5] = [
        Hash::default().into(),
        Set::default().into(),
        SortedSet::default().into(),
        List::default().into(),
        Stream::default().into(),
    ];
    for empty in empties {
        let [mut original, mut never_copied] = [(); 2].map(|()| empty.clone());
        (0..LEN).for_each(|number| {
            [&mut original, &mut never_copied].into_iter().for_each(|one| add(one, number))
        });
        let (before, mut clone, view) = (items(&original), original.clone(), original.view());
        let change = |collection: &mut Collection| {
            (0..LEN).filter(|number| number % 3 < 2).for_each(|number| remove(collection, number));
            (LEN..LEN + 3000).for_each(|number| add(collection, number));
        };
        change(&mut original);
        change(&mut never_copied);
        assert!(items(&clone) == before && items(&view) == before, "{}", view.type_name());
        change(&mut clone);
        let after = items(&never_copied);
        assert!(
            after != before && items(&original) == after && items(&clone) == after && items(&view) == before
        );
        match view {
            Collection::Hash(hash) => {
                assert_eq!([7, LEN].map(|at| hash.get(&name(at)).is_some()), [true, false])
            }
            Collection::Set(set) => assert_eq!([7, LEN].map(|at| set.contains(&name(at))), [true, false]),
            Collection::SortedSet(set) => {
                assert_eq!([7, LEN].map(|at| set.score(&name(at))), [Some(7.0), None])
            }
            Collection::List(_) | Collection::Stream(_) => {}
        }
    }
}
