use herdless_advice::{Act, Read};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::traffic::*;

const PLAIN: &str = "page:* PROTECT 1000 WAIT 2000";

fn traffic() -> Traffic {
    Traffic::default()
}

#[test]
fn a_herd_is_counted_and_gets_a_rule() {
    let mut traffic = traffic();
    traffic.herd(3, "item:1").herd(30, "page:1").pass(5000).herd(2000, "page:2");
    assert_eq!((traffic.figures(), &*traffic.rule()), ([2030, 2030, 0, 2028, 2000, 200, 0], PLAIN));
    assert_eq!(traffic.advice()[1].pattern, "item:*");
}

#[test]
fn loads_one_after_another_or_of_other_keys_are_no_duplicates() {
    let mut traffic = traffic();
    (0..5).for_each(|_| _ = traffic.herd(1, "page:0").by(9, DEL, "page:0"));
    (0..100).for_each(|id| _ = traffic.by(id, GET, &format!("page:{id}")));
    traffic.pass(200);
    (0..100).for_each(|id| _ = traffic.by(id, SET, &format!("page:{id}")));
    assert_eq!((traffic.figures(), &*traffic.rule()), ([105, 105, 0, 0, 100, 200, 0], "NoDuplicates"));
    assert_eq!(traffic.herd(2, "page:100").rule(), "FewDuplicates");
}

#[test]
fn the_lease_follows_the_slow_loads() {
    let mut traffic = traffic();
    traffic.herd(30, "page:1").all(0..5, GET, "page:2").pass(2500).all(0..5, SET, "page:2");
    assert_eq!((traffic.figures()[5], &*traffic.rule()), (200, "page:* PROTECT 8000 WAIT 16000"));
}

#[test]
fn pools_hide_no_herd() {
    let mut other_writers = traffic();
    other_writers.all(0..30, GET, "page:1").pass(200).all(30..60, SET, "page:1");
    // A pool that always lends the connection it got back last.
    let mut one_connection = traffic();
    (0..30).for_each(|_| _ = one_connection.by(1, GET, "page:1").pass(5));
    one_connection.pass(50);
    (0..30).for_each(|_| _ = one_connection.by(1, SET, "page:1").pass(5));
    for traffic in [other_writers, one_connection] {
        assert_eq!((traffic.figures(), &*traffic.rule()), ([30, 30, 0, 29, 30, 200, 0], PLAIN));
    }
}

#[test]
fn get_or_set_loads_even_when_its_add_is_refused() {
    let mut traffic = traffic();
    traffic.all(0..30, GET, "page:1").pass(200).by(0, ADD, "page:1").all(1..30, REFUSED_ADD, "page:1");
    assert_eq!((traffic.figures(), &*traffic.rule()), ([30, 30, 0, 29, 30, 200, 0], PLAIN));
}

#[test]
fn a_caller_that_reads_twice_loads_once() {
    let mut traffic = traffic();
    for _ in 0..3 {
        traffic.by(0, GET, "page:1").by(0, GET, "page:1").pass(200).by(0, SET, "page:1").by(9, DEL, "page:1");
    }
    assert_eq!((traffic.figures(), &*traffic.rule()), ([6, 3, 0, 0, 1, 200, 0], "NoDuplicates"));
}

#[test]
fn processes_that_lock_and_read_again_get_recheck() {
    let mut traffic = traffic();
    for _ in 0..3 {
        traffic
            .all(0..40, GET, "page:1")
            .all(0..4, GET, "page:1")
            .pass(200)
            .all(0..4, SET, "page:1")
            .pass(2000);
    }
    assert_eq!((traffic.figures(), traffic.rule()), ([132, 12, 0, 9, 4, 200, 0], format!("{PLAIN} RECHECK")));
}

#[test]
fn a_miss_that_was_given_up_lengthens_no_later_load() {
    let mut traffic = traffic();
    assert_eq!(traffic.by(0, GET, "page:1").pass(20_000).herd(1, "page:1").figures()[5], 200);
    traffic.by(0, GET, "page:2").pass(61_000).by(0, SET, "page:2");
    assert_eq!(traffic.figures()[..3], [3, 1, 1]);
}

#[test]
fn a_delete_during_loads_calls_for_fence() {
    let mut traffic = traffic();
    traffic.all(0..3, GET, "page:1").by(9, DEL, "page:1").all(3..5, GET, "page:1").pass(200).all(
        0..5,
        SET,
        "page:1",
    );
    assert_eq!((traffic.figures(), traffic.rule()), ([5, 5, 0, 4, 5, 200, 3], format!("{PLAIN} FENCE")));
    let mut written_through = Traffic::default();
    written_through.herd(9, "page:2").by(0, GET, "page:1").by(9, DEL, "page:1").by(9, SET, "page:1");
    assert_eq!(written_through.by(0, SET, "page:1").rule(), PLAIN);
}

#[test]
fn the_command_that_missed_decides_what_a_rule_can_do() {
    for (read, rule) in [(MGET, &*format!("{PLAIN} MGET")), (Act::Miss(Read::Unprotectable), "Unprotectable")]
    {
        assert_eq!(traffic().all(0..5, read, "page:1").pass(200).all(0..5, SET, "page:1").rule(), rule);
    }
}

#[test]
fn keys_that_are_mostly_unfilled_get_no_rule() {
    let mut traffic = traffic();
    assert_eq!(traffic.herd(10, "page:1").all(0..10, GET, "page:404").rule(), PLAIN);
    traffic.by(0, GET, "page:301");
    assert_eq!((traffic.figures(), &*traffic.rule()), ([21, 10, 11, 9, 10, 200, 0], "MostlyUnfilled"));
}

#[test]
fn sessions_locks_and_counters_are_known_by_their_use() {
    assert_eq!(traffic().herd(3, "u:1").pass(3000).by(0, SET, "u:1").by(1, SET, "u:1").rule(), "Session");
    assert_eq!(traffic().herd(5, "u:1").by(0, Act::Count { created: false }, "u:1").rule(), "Counter");
    let contested = |after_ms| {
        let mut traffic = traffic();
        traffic.all(0..5, GET, "u:1").pass(after_ms).by(0, ADD, "u:1").all(1..5, REFUSED_ADD, "u:1");
        traffic
    };
    assert_eq!(contested(0).rule(), "Lock");
    assert_eq!(contested(5).pass(100).by(0, DEL, "u:1").rule(), "Lock");
    assert_eq!(contested(5).pass(100).all(1..5, REFUSED_ADD, "u:1").rule(), "Lock");
}

#[test]
fn sessions_locks_and_counters_are_known_by_their_names() {
    for (key, rule) in [
        (":1:django.contrib.sessions.cache0x1", "Session"),
        ("PHPREDIS_SESSION:1", "Session"),
        ("jobLock:1", "Lock"),
        ("throttle_user_1", "Counter"),
        ("block:1", "block:* PROTECT 1000 WAIT 2000"),
        (":1:12345", "NoWord"),
    ] {
        assert_eq!(traffic().herd(5, key).rule(), rule);
    }
}

#[test]
fn a_rule_steers_clear_of_keys_that_it_would_harm() {
    let mut traffic = traffic();
    traffic.herd(5, "page:1").by(0, ADD, "page:1:busy");
    assert_eq!((traffic.advice().len(), &*traffic.rule()), (1, "page:*[0-9] PROTECT 1000 WAIT 2000"));
    assert_eq!(traffic.by(0, Act::Count { created: true }, "page:1:views:20").rule(), "Overlaps");
}

#[test]
fn both_keys_of_djangos_cache_page_get_one_rule() {
    let header = ":1:views.decorators.cache.cache_header..0cc175b9c0f1b6a831c399e269772661.en-us.UTC";
    let rule = ":1:views.decorators.cache.cache_* PROTECT 1000 WAIT 2000";
    assert_eq!(traffic().herd(5, header).rule(), rule);
}

#[test]
fn random_loads_are_counted_as_a_full_record_counts_them() {
    for seed in 0..50 {
        let (mut random, mut traffic) = (SmallRng::seed_from_u64(seed), traffic());
        // For each client that is loading: its key, and whether a write and a delete have come since.
        let mut loading: [Option<(String, bool, bool)>; 20] = Default::default();
        let (mut loads, mut duplicates, mut peak, mut raced) = (0, 0, 0, 0);
        for step in 0..420 {
            let client = if step < 400 { random.random_range(0..20) } else { step - 400 };
            let key = format!("page:{}", random.random_range(0..4));
            match loading[client].take() {
                Some((key, is_duplicate, is_raced)) => {
                    traffic.by(client as u64, SET, &key);
                    loading.iter_mut().flatten().for_each(|load| load.1 |= load.0 == key);
                    (loads, duplicates, raced) =
                        (loads + 1, duplicates + u64::from(is_duplicate), raced + u64::from(is_raced));
                }
                None if step >= 400 || random.random_bool(0.1) => {
                    traffic.by(99, DEL, &key);
                    loading.iter_mut().flatten().for_each(|load| load.2 |= load.0 == key);
                }
                None => {
                    traffic.by(client as u64, GET, &key);
                    loading[client] = Some((key, false, false));
                }
            }
            peak = peak.max(loading.iter().flatten().count() as u64);
            traffic.pass(random.random_range(0..5));
        }
        let figures = traffic.figures();
        assert_eq!(figures, [loads, loads, 0, duplicates, peak, figures[5], raced], "seed {seed}");
    }
}
