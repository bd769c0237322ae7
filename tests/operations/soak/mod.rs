//! 5,000 connections under eviction, leases, saves and abrupt disconnects, for `SOAK_SECONDS` (600).

mod driver;

use std::thread;
use std::time::{Duration, Instant};

use driver::Driver;
use herdless_testkit::{Client, Process, eventually};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const CONNECTIONS: usize = 5000;
const DRIVERS: usize = 4;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(500);
const SAMPLES_PER_SAVE: usize = 10;

fn number(admin: &mut Client, field: &str) -> u64 {
    admin.info(field).parse().unwrap()
}

fn median(samples: &[u64]) -> u64 {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[sorted.len() / 2]
}

/// Starts saves until `duration` is over, and returns the RSS along the way.
fn watch(admin: &mut Client, duration: Duration) -> Vec<u64> {
    let (started, mut resident, mut saves) = (Instant::now(), Vec::new(), 0);
    while started.elapsed() < duration || resident.len() < 4 {
        if resident.len() % SAMPLES_PER_SAVE == 0 && number(admin, "rdb_bgsave_in_progress") == 0 {
            assert_eq!(admin.info("rdb_last_bgsave_status"), "ok");
            admin.check("BGSAVE", "+Background saving started");
            saves += 1;
        }
        thread::sleep(SAMPLE_INTERVAL);
        resident.push(number(admin, "used_memory_rss"));
        assert!(number(admin, "connected_clients") as usize >= CONNECTIONS - DRIVERS);
    }
    println!("saves: {saves}");
    resident
}

#[test]
#[ignore = "takes 10 minutes unless SOAK_SECONDS is set"]
fn nothing_goes_wrong_or_piles_up() {
    let duration =
        Duration::from_secs(std::env::var("SOAK_SECONDS").map_or(600, |text| text.parse().unwrap()));
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let server =
        Process::herdless(&["--threads", "2", "--maxmemory", "16mb", "--maxmemory-policy", "allkeys-lru"]);
    let mut admin = server.connect();

    let mut drivers: Vec<Driver> =
        (0..DRIVERS).map(|id| Driver::new(id, server.port, CONNECTIONS / DRIVERS)).collect();
    eventually("all are connected", || number(&mut admin, "connected_clients") as usize == CONNECTIONS + 1);
    let evicted_at_first = number(&mut admin, "evicted_keys");
    let end = Instant::now() + duration;
    let resident = thread::scope(|scope| {
        drivers.iter_mut().for_each(|driver| drop(scope.spawn(|| driver.run_until(end))));
        watch(&mut admin, duration)
    });
    let checked: u64 = drivers.into_iter().map(|driver| driver.values_checked).sum();
    println!("values checked: {checked}");
    assert!(checked > 0);

    for (field, rest) in [
        ("connected_clients", 1),
        ("open_leases", 0),
        ("waiters", 0),
        ("blocked_clients", 0),
        ("pubsub_channels", 0),
        ("rdb_bgsave_in_progress", 0),
    ] {
        eventually(&format!("{field} is {rest}"), || number(&mut admin, field) == rest);
    }
    for (field, at_first) in [
        ("total_commands_processed", 0),
        ("total_connections_received", CONNECTIONS as u64 + 1),
        ("evicted_keys", evicted_at_first),
        ("fills", 0),
        ("waits", 0),
        ("lapses", 0),
    ] {
        let count = number(&mut admin, field);
        println!("{field}: {count}");
        assert!(count > at_first, "the soak never raised {field}");
    }
    println!("server CPU: {} s user, {} s system", admin.info("used_cpu_user"), admin.info("used_cpu_sys"));
    assert_eq!(admin.info("rdb_last_bgsave_status"), "ok");
    assert!(!server.log().contains("panic"));

    let quarters: Vec<u64> = resident.chunks_exact(resident.len() / 4).take(4).map(median).collect();
    println!("median RSS in each quarter: {quarters:?}");
    // The first quarter is the warm-up.
    assert!(quarters[3] <= quarters[1] + quarters[1] / 10, "RSS grew");
}
