//! Bookkeeping is counted as it is allocated, keeps to its share, and is flushed in one step.

use std::alloc::{GlobalAlloc, Layout, System};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use herdless_collections::allocation_size;
use herdless_store::*;

thread_local! {
    static LIVE_BYTES: Cell<i64> = const { Cell::new(0) };
    static FREES: Cell<u64> = const { Cell::new(0) };
}

/// Counts each thread's memory by jemalloc's size classes.
struct Counting;

// SAFETY: each call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.set(LIVE_BYTES.get() + allocation_size(layout.size()) as i64);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - allocation_size(layout.size()) as i64);
        FREES.set(FREES.get() + 1);
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Keeps the garbage, as a host would until its background thread frees it.
#[derive(Default)]
struct Janitor(RefCell<Vec<Box<dyn Any + Send>>>);

impl Listener for Janitor {
    fn discard(&self, garbage: Box<dyn Any + Send>) {
        self.0.borrow_mut().push(garbage);
    }
}

const KEYS: usize = 30_000;
const LEASE: Reader = Reader::Strict { terms: LeaseTerms { length_ms: 1, bound_to: None }, stale: false };
const BOUND: Reader = Reader::Strict { terms: LeaseTerms { length_ms: 1, bound_to: Some(1) }, stale: false };

fn lease(keyspace: &mut Keyspace<'_>, key: &[u8], reader: Reader) -> Option<Token> {
    match keyspace.key(key).acquire(reader).unwrap().hint {
        Hint::Refresh(token) => Some(token),
        _ => None,
    }
}

fn lapse(keyspace: &mut Keyspace<'_>) {
    keyspace.finish();
    keyspace.set_time(Now { unix_us: 0, monotonic_us: keyspace.now().monotonic_us + 1000 });
    keyspace.fire_timers();
}

type Act = fn(&mut Keyspace<'_>, &[u8]);

/// The ways to make the store remember a key without a value, as far as it has room.
const WAYS: [(Bookkeeping, Act); 7] = [
    (Bookkeeping::Leases, |keyspace, key| _ = lease(keyspace, key, LEASE)),
    (Bookkeeping::Leases, |keyspace, key| _ = lease(keyspace, key, BOUND)),
    (Bookkeeping::Records, |keyspace, key| {
        lease(keyspace, key, LEASE);
        lapse(keyspace);
    }),
    (Bookkeeping::Records, |keyspace, key| {
        let token = lease(keyspace, key, LEASE).unwrap();
        keyspace.key(key).release(token, Release::Failed);
    }),
    (Bookkeeping::Tracked, |keyspace, key| keyspace.key(key).track(1)),
    (Bookkeeping::Waiters, |keyspace, key| {
        lease(keyspace, key, LEASE);
        keyspace.key(key).wait(1, LEASE);
    }),
    (Bookkeeping::Watched, |keyspace, key| {
        if keyspace.has_room_to_observe(&[key]) {
            keyspace.key(key).block(1, 1);
        }
    }),
];

/// Runs `act` on distinct keys of `length` bytes, and then `check` with the bytes that this has allocated.
fn after(max_memory: u64, act: Act, length: usize, check: impl FnOnce(&Store, &mut Keyspace<'_>, u64)) {
    let store = Arc::new(Store::new(Config { max_memory, ..Config::default() }, 1, None));
    let mut keyspace = Keyspace::new(&store, Rc::new(Janitor::default()), 1);
    keyspace.size(0);
    let before = LIVE_BYTES.get();
    for index in 0..KEYS {
        act(&mut keyspace, format!("{index:0length$}").as_bytes());
        keyspace.finish();
    }
    keyspace.report_memory();
    check(&store, &mut keyspace, (LIVE_BYTES.get() - before) as u64);
}

#[test]
fn what_is_counted_is_what_is_allocated() {
    for (way, (kind, act)) in WAYS.into_iter().enumerate() {
        for length in [16, 300] {
            after(0, act, length, |store, _, allocated| {
                let counted = store.used_memory();
                println!(
                    "way {way}, keys of {length}: {} bytes allocated, {} counted",
                    allocated / KEYS as u64,
                    counted / KEYS as u64
                );
                assert_eq!(counted, Bookkeeping::ALL.map(|kind| store.bookkeeping_bytes(kind)).iter().sum());
                assert!(allocated <= counted + counted / 8, "{kind:?} is undercounted");
                // These also count the copies of the key that the host's connections keep.
                let has_copies = matches!(kind, Bookkeeping::Waiters | Bookkeeping::Watched);
                assert!(counted <= allocated * if has_copies { 4 } else { 3 } / 2, "{kind:?} is overcounted");
            });
        }
    }
}

#[test]
fn each_kind_fills_its_share_and_no_more() {
    for (kind, act) in WAYS {
        after(32 << 20, act, 200, |store, keyspace, _| {
            let (used, share) = (store.bookkeeping_bytes(kind), keyspace.config().share_of(kind));
            assert!(used.abs_diff(share) < 2000, "{kind:?} takes {used} of {share}");
        });
    }
    let config = Config { max_memory: 256 << 20, ..Config::default() };
    assert_eq!(Bookkeeping::ALL.map(|kind| config.share_of(kind)).iter().sum::<u64>(), 64 << 20);
}

#[test]
fn a_key_that_is_longer_than_the_share_can_still_be_loaded() {
    let store = Arc::new(Store::new(Config { max_memory: 1, ..Config::default() }, 1, None));
    let (mut keyspace, long) = (Keyspace::new(&store, Rc::new(()), 1), vec![b'k'; 2 << 20]);
    let token = lease(&mut keyspace, &long, LEASE).unwrap();
    assert_eq!(lease(&mut keyspace, b"next", LEASE), None);
    assert!(keyspace.key(&long).release(token, Release::Plain));
    assert!(lease(&mut keyspace, b"next", LEASE).is_some());
}

#[test]
fn a_flush_leaves_the_freeing_to_the_host() {
    for (kind, act) in &WAYS[..5] {
        after(0, *act, 16, |store, keyspace, _| {
            let before = FREES.get();
            keyspace.flush(0);
            keyspace.finish();
            keyspace.report_memory();
            assert!(FREES.get() - before < 1100, "{kind:?} is freed key by key");
            assert_eq!((store.used_memory(), store.open_leases(), store.lease_records()), (0, 0, 0));
            assert_eq!((keyspace.tracking_totals(), store.next_deadline_us()), ((0, 0), u64::MAX));
        });
    }
}

#[test]
fn tracked_keys_are_counted_without_visiting_a_shard() {
    let store = Arc::new(Store::new(Config::default(), 1, None));
    let [mut reader, mut counter] = [1, 2].map(|seed| Keyspace::new(&store, Rc::new(()), seed));
    for (key, tracker) in [(b"a", 1), (b"a", 2), (b"a", 1), (b"b", 1), (b"c", 3)] {
        reader.key(key).track(tracker);
    }
    reader.key(b"c").set(Value::Bytes(b"v"), Ttl::Never, Event::SET);
    // The reader still holds the shards.
    assert_eq!(counter.tracking_totals(), (2, 3));
}
