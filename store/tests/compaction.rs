//! Compaction, under an allocator that calls every slab sparse, or none.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use herdless_store::*;

struct AllAlike {
    free_share: f32,
    asked: Cell<usize>,
}

impl Slabs for AllAlike {
    fn free_shares_of(&self, allocations: &[Allocation<'_>]) -> Vec<f32> {
        self.asked.set(self.asked.get() + allocations.len());
        vec![self.free_share; allocations.len()]
    }

    fn without_reuse(&self, work: &mut dyn FnMut()) {
        work();
    }
}

#[test]
fn a_lap_moves_every_entry_unchanged_and_only_waste_keeps_it_going() {
    let mut compactor = Compactor::default();
    let store = Arc::new(Store::new(Config::default(), 1, None));
    let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
    let keys: Vec<String> = (0..12_000).map(|index| index.to_string()).collect();
    for (index, key) in keys.iter().enumerate() {
        let value = vec![index as u8; [10, 1000, 9000][index % 3]];
        let mut locked = keyspace.key(key.as_bytes());
        locked.fill(
            Fill { value: Some(&value), ttl: Some(99), grace: Some(5), ..Fill::default() },
            &TagList::default(),
        );
        assert!(index % 2 == 0 || locked.make_stale(None).unwrap());
        keyspace.finish();
    }
    let contents = |keyspace: &mut Keyspace<'_>| {
        keyspace.report_memory();
        let read = |key: &String| {
            let mut locked = keyspace.key(key.as_bytes());
            let state = locked.describe().unwrap().state;
            let entry = locked.value(Verdict { hint: Hint::Use, state, ms: 0 }).unwrap();
            let string = entry.string().unwrap();
            ((state, entry.expiry(), entry.refresh(), string.to_vec()), string.as_ptr())
        };
        let (values, addresses): (Vec<_>, Vec<_>) = keys.iter().map(read).unzip();
        keyspace.unlock();
        ((values, store.used_memory()), addresses)
    };
    let (before, old_addresses) = contents(&mut keyspace);
    let sparse = AllAlike { free_share: 0.5, asked: Cell::new(0) };
    while compactor.step(&mut keyspace, &sparse, 0, 1) {}
    let (after, new_addresses) = contents(&mut keyspace);
    assert_eq!(sparse.asked.get(), keys.len());
    assert!(before == after && old_addresses.iter().zip(&new_addresses).all(|(old, new)| old != new));
    assert!(!compactor.step(&mut keyspace, &AllAlike { free_share: 0.0, ..sparse }, 0, 1));
}

#[test]
fn a_small_store_is_compacted_only_for_a_while_after_it_has_shrunk() {
    let mut compactor = Compactor::default();
    let store = Arc::new(Store::new(Config::default(), 1, None));
    let (mut keyspace, sparse) =
        (Keyspace::new(&store, Rc::new(()), 1), AllAlike { free_share: 0.5, asked: Cell::new(0) });
    let mut lap_after_writing = |size: usize| {
        for key in 0..2000u32 {
            keyspace.key(&key.to_be_bytes()).set(Value::Bytes(&vec![0; size]), Ttl::Never, Event::SET);
            keyspace.finish();
        }
        keyspace.report_memory();
        while compactor.step(&mut keyspace, &sparse, 0, 1) {}
        sparse.asked.take()
    };
    assert_eq!([lap_after_writing(3000), lap_after_writing(100)], [0, 2000]);
    assert!((0..20).any(|_| lap_after_writing(100) == 0));
}

#[test]
fn a_collection_is_judged_by_the_block_that_holds_its_items() {
    struct SparseAt(*const u8);
    impl Slabs for SparseAt {
        fn free_shares_of(&self, allocations: &[Allocation<'_>]) -> Vec<f32> {
            allocations
                .iter()
                .map(|allocation| if allocation.as_ptr() == self.0 { 0.5 } else { 0.0 })
                .collect()
        }

        fn without_reuse(&self, work: &mut dyn FnMut()) {
            work();
        }
    }
    let mut compactor = Compactor::default();
    let store = Arc::new(Store::new(Config::default(), 1, None));
    let mut keyspace = Keyspace::new(&store, Rc::new(()), 1);
    keyspace.key(b"ballast").set(Value::Shared(vec![0; 33 << 20].into()), Ttl::Never, Event::SET);
    keyspace.finish();
    for fields in [5u32, 600] {
        let mut hash = herdless_collections::Hash::default();
        (0..fields).for_each(|field| _ = hash.insert(&field.to_be_bytes(), b"value"));
        keyspace.key(b"hash").set(Value::Collection(hash.into()), Ttl::Never, Event::SET);
        keyspace.report_memory();
        let state = |keyspace: &mut Keyspace<'_>| {
            let locked = keyspace.key(b"hash");
            let state =
                locked.get().unwrap().collection().map(|hash| (hash.sample_block().as_ptr(), hash.len()));
            keyspace.finish();
            state.unwrap()
        };
        let (block, len) = state(&mut keyspace);
        assert!((0..4).any(|_| {
            compactor.step(&mut keyspace, &SparseAt(block), 0, 1);
            state(&mut keyspace).0 != block
        }));
        assert_eq!(state(&mut keyspace).1, len);
    }
}
