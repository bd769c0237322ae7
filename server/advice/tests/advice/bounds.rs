//! What a watcher costs, and what it still finds at its limits.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

use herdless_advice::{Act, Advice, AutoProtect, Objection, Probe, SharedWatcher, Watcher};
use herdless_store::{Config, Store};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::traffic::*;

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

fn hold(layout: Layout, sign: isize) {
    // An allocator's size classes waste up to a quarter.
    let bytes = sign * (layout.size() * 5 / 4).next_multiple_of(16) as isize;
    HELD.set((HELD.get().0 + bytes, HELD.get().1.max(HELD.get().0 + bytes)));
}

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        hold(layout, 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        hold(layout, -1);
        // SAFETY: likewise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn shared() -> Arc<SharedWatcher> {
    let shared = SharedWatcher::new(Arc::new(Store::new(Config::default(), 1, None)));
    shared.with(|watcher| watcher.configure(Some(AutoProtect::default())));
    Arc::new(shared)
}

#[test]
fn it_takes_under_8_mb_whatever_the_keys() {
    let (mut random, mut watcher, shared) = (SmallRng::seed_from_u64(1), Watcher::default(), shared());
    HELD.set((0, 0));
    watcher.configure(Some(AutoProtect::default()));
    let _probes: Vec<Probe> = (0..1024).map(|_| Probe::new(Arc::clone(&shared), 1024)).collect();
    let stems: Vec<String> = (0..512)
        .map(|_| (0..60).map(|_| format!("{}x.", random.random_range('g'..='z'))).collect())
        .collect();
    for (round, herd) in [(0, 40), (1, 2), (2, 1)] {
        for number in 0..if round == 0 { 512 } else { 25_000 } {
            let key = format!("{}:{round}{number}:{}", stems[number % 512], "9".repeat(1000));
            (0..herd).for_each(|client| watcher.note(event(GET, key.as_bytes(), client, 0)));
            (0..herd - 1).for_each(|client| watcher.note(event(SET, key.as_bytes(), client, 0)));
        }
    }
    for (number, stem) in stems.iter().enumerate().take(20) {
        let key = format!("{stem}:{number}:{}", "9".repeat(1000));
        (0..5000).for_each(|client| watcher.note(event(GET, key.as_bytes(), client, 0)));
    }
    assert!((5_000_000..8_000_000).contains(&HELD.get().1), "{:?}", HELD.get());
    assert_eq!(watcher.report().advice(usize::MAX, 1000).len(), 512);
    assert!(HELD.get().1 - HELD.get().0 < 4_000_000, "a report takes {:?}", HELD.get());
    watcher.reset();
    watcher.configure(None);
    assert!(HELD.get().0 < 1_000_000 && watcher.report().advice(1, 1000).is_empty());
}

/// One thread of a server that runs a command every 5 microseconds.
struct Busy {
    shared: Arc<SharedWatcher>,
    probe: Probe,
    now_us: u64,
    told: u64,
}

impl Busy {
    fn new() -> Busy {
        let shared = shared();
        Busy { probe: Probe::new(shared.clone(), 1), shared, now_us: 0, told: 0 }
    }

    fn run(&mut self, client: u64, act: Act, key: &str) {
        self.now_us += 5;
        let event = event(act, key.as_bytes(), client, self.now_us);
        if self.probe.wants(act, event.hash, self.now_us) {
            self.probe.tell(event);
            self.told += 1;
        }
    }

    fn advice(&self, pattern: &str) -> Advice {
        self.shared
            .with(|watcher| watcher.report())
            .advice(512, 60_000)
            .into_iter()
            .find(|advice| advice.pattern == pattern)
            .unwrap()
    }
}

#[test]
fn herds_are_found_amid_any_flood_and_the_flood_is_mostly_skipped() {
    let floods: [fn(u64) -> (Act, String); 7] = [
        |step| (GET, format!("absent:{step}")),
        |_| (GET, "absent".into()),
        |step| (GET, format!("absent:{}", step % 1000)),
        |step| (GET, format!("absent:{}", step % 20_000)),
        |step| ([GET, SET, DEL][step as usize % 3], "churn".into()),
        |step| ([ADD, DEL][step as usize % 2], format!("busy:{}", step / 2)),
        |step| (Act::Count { created: true }, format!("n:{step}")),
    ];
    for (kind, flood) in floods.into_iter().enumerate() {
        let (mut server, mut told_at_first) = (Busy::new(), 0);
        for step in 0..600_000 {
            let (act, key) = flood(step);
            server.run(100, act, &key);
            if step == 400_000 {
                told_at_first = server.told;
            }
            // From the second second on, a herd of 30 every 250 ms.
            if let (4.., place @ (0..30 | 400..430), 0) = (step / 50_000, step % 50_000 / 100, step % 100) {
                server.run(
                    place % 100,
                    if place < 30 { GET } else { SET },
                    &format!("page:{}", step / 50_000),
                );
            }
        }
        assert!(server.told - told_at_first < 11_000, "flood {kind}: {}", server.told - told_at_first);
        let advice = server.advice("page:*");
        assert!(advice.duplicate_loads >= 50 && advice.rule.is_ok(), "flood {kind}: {advice:?}");
    }
}

#[test]
fn a_sample_of_get_or_set_is_not_taken_for_locks() {
    let mut server = Busy::new();
    for number in 0..50_000 {
        (0..3).for_each(|client| server.run(client, GET, &format!("page:{}", number + 200)));
        if number >= 200 {
            (0..3).for_each(|client| {
                server.run(client, Act::Add { stored: client == 0 }, &format!("page:{number}"))
            });
        }
    }
    let advice = server.advice("page:*");
    assert!(advice.misses < 50_000 && advice.rule.is_ok(), "{advice:?}");
}

#[test]
fn sessions_are_still_known_in_a_sample() {
    let mut server = Busy::new();
    for step in 0..200_000 {
        server.run(100, GET, &format!("absent:{step}"));
        match step {
            20_000..20_010 => server.run(step % 10, GET, "u:1"),
            30_000..30_010 | 190_000..190_010 => server.run(step % 10, SET, "u:1"),
            _ => {}
        }
    }
    let advice = server.advice("u:*");
    assert_eq!((advice.duplicate_loads > 5, advice.rule), (true, Err(Objection::Session)));
}

#[test]
fn a_stampede_outlasts_any_number_of_dull_shapes() {
    let (mut random, mut traffic) = (SmallRng::seed_from_u64(1), Traffic::default());
    traffic.herd(5, "page:1");
    for _ in 0..5000 {
        traffic.by(0, GET, &(0..8).map(|_| random.random_range('g'..='z')).collect::<String>());
    }
    let advice = traffic.herd(3, "item:1").advice();
    assert_eq!([&*advice[0].pattern, &*advice[1].pattern], ["page:*", "item:*"]);
}
