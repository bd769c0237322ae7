//! The commands and fields that dashboards and GUIs ask for.

use herdless_testkit::{Client, Process, eventually};

use crate::harness::{Simulated, transcript};

const SLOW: &str = "EVAL 'for i = 1, 1000000 do end' 0";

fn number(c: &mut Client, field: &str) -> f64 {
    c.info(field).parse().unwrap()
}

#[test]
fn every_call_is_in_the_histogram_until_a_reset() {
    let server = Simulated::start("");
    let mut c = server.connect();
    c.send_bytes(&b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n".repeat(70));
    (0..70).for_each(|_| c.expect("nil"));
    transcript(
        &mut c,
        "CONFIG SET latency-tracking-info-percentiles '0 99.99' => +OK
         LATENCY HISTOGRAM GET get absent set => ['get' ['calls' 70 'histogram_usec' [1 70]]]
         LATENCY HISTOGRAM config => ['config|set' ['calls' 1 'histogram_usec' [1 1]]]",
    );
    assert_eq!(c.info_in("latencystats", "latency_percentiles_usec_get"), "p0=1.000,p99.99=1.000");
    transcript(
        &mut c,
        "CONFIG RESETSTAT => +OK
         LATENCY HISTOGRAM => ['config|resetstat' ['calls' 1 'histogram_usec' [1 1]]]
         CONFIG SET latency-tracking no => +OK
         LATENCY HISTOGRAM => []",
    );
    for bad in ["101", "nan", "fifty"] {
        assert!(
            c.run(&format!("CONFIG SET latency-tracking-info-percentiles {bad}"))
                .to_string()
                .starts_with("-ERR")
        );
    }
}

#[test]
fn one_slow_call_shows_with_the_time_that_it_took() {
    let server = Process::herdless(&["--latency-monitor-threshold", "1"]);
    let mut c = server.connect();
    c.prepare(SLOW);
    let stats = c.info_in("commandstats", "cmdstat_eval");
    let took: u64 = stats.split(['=', ',']).nth(3).unwrap().parse().unwrap();
    let percentiles = c.info_in("latencystats", "latency_percentiles_usec_eval");
    let shown: f64 = percentiles.split_once("p99.9=").unwrap().1.parse().unwrap();
    assert!((took..=took + took / 16).contains(&(shown as u64)), "{stats} {percentiles}");
    let expected = format!("['eval' ['calls' 1 'histogram_usec' [{} 1]]]", took.next_power_of_two());
    c.check("LATENCY HISTOGRAM eval", &expected);
    eventually("the doctor sees a spike", || {
        c.prepare(SLOW);
        c.run("LATENCY DOCTOR").text().contains("SLOWLOG GET")
    });
    transcript(&mut c, "CONFIG RESETSTAT => +OK \n LATENCY HISTOGRAM eval => []");
}

#[test]
fn memory_is_accounted_for_even_when_there_are_no_keys() {
    let server = Process::herdless(&["--maxmemory", "8mb", "--threads", "1"]);
    let mut c = server.connect();
    transcript(&mut c, "MODULE LIST => [] \n MEMORY PURGE => +OK");
    assert!(c.run("LATENCY DOCTOR").text().contains("latency-monitor-threshold"));
    assert!(c.run("MEMORY DOCTOR").text().starts_with("Nothing"));
    let ratio = number(&mut c, "mem_fragmentation_ratio");
    assert!((0.5..5.0).contains(&ratio), "{ratio}");
    c.prepare("SETRANGE big 7700000 x");
    assert!(c.run("MEMORY DOCTOR").text().contains("over 90% of maxmemory"));
    let stats = c.run("MEMORY STATS");
    let [keys, data, overhead, all] = ["keys.count", "dataset.bytes", "overhead.total", "total.allocated"]
        .map(|name| stats.field(name).int());
    assert_eq!((keys, data, all), (1, number(&mut c, "used_memory") as i64, data + overhead));
}

#[test]
fn info_counts_times_to_live_watched_keys_and_restores() {
    let server = Simulated::start("");
    let (mut c, mut other) = (server.connect(), server.connect());
    transcript(
        &mut c,
        "SET a 1 EX 100 => +OK \n SET b 1 EX 200 => +OK \n SET c 1 => +OK \n WATCH a b => +OK",
    );
    transcript(&mut other, "WATCH b absent => +OK \n CONFIG RESETSTAT => +OK");
    server.advance(1000);
    assert_eq!(
        [c.info("db0"), c.info("total_watched_keys")],
        ["keys=3,expires=2,avg_ttl=149000,subexpiry=0", "3"]
    );
    c.prepare("UNWATCH");
    let dump = c.run("DUMP c");
    c.call(&[b"RESTORE", &b"d"[..], b"0", dump.bytes()]);
    assert_eq!([c.info("total_watched_keys"), c.info("dump_payload_sanitizations")], ["2", "1"]);
}

#[test]
fn a_client_is_listed_with_its_traffic() {
    let server = Simulated::start("");
    let mut c = server.connect();
    c.send_bytes(b"PING\r\n");
    c.expect("+PONG");
    c.send_bytes(b"CLIENT INFO\r\n");
    let line = c.read().text();
    assert!(line.ends_with(" tot-net-in=19 tot-net-out=7 tot-cmds=2\n"), "{line}");
}

#[test]
fn an_error_that_ends_a_wait_is_counted() {
    let server = Simulated::start("");
    let (mut c, mut waiter) = (server.connect(), server.connect());
    let id = waiter.run("CLIENT ID").int();
    waiter.send("BLPOP queue 0");
    server.await_info("blocked_clients", 1);
    c.check(&format!("CLIENT UNBLOCK {id} ERROR"), "1");
    assert_eq!([c.info("errorstat_UNBLOCKED"), c.info("total_error_replies")], ["count=1", "1"]);
}

#[test]
fn compaction_shows_as_defragmentation() {
    let server = Process::herdless(&[]);
    let mut c = server.connect();
    c.prepare("EVAL \"for i = 1, 80000 do redis.call('setrange', i, 900, 'x') end\" 0");
    c.prepare("EVAL \"for i = 1, 80000, 2 do redis.call('del', i) end\" 0");
    eventually("entries are moved", || number(&mut c, "active_defrag_hits") > 10_000.0);
    eventually("it comes to rest", || c.info("active_defrag_running") == "0");
}
