use std::fs;
use std::io::{Seek, Write};
use std::process::Command;

use herdless_testkit::{Client, eventually, peer};

use super::scrape::{Scrape, full_page, monitored, project_file};

fn lease(client: &mut Client, command: &str) -> String {
    client.run(command).items()[3].text()
}

fn check_with_promtool(page: &Scrape) {
    let promtool = peer("promtool");
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(page.0.as_bytes()).unwrap();
    file.rewind().unwrap();
    let output = Command::new(promtool).args(["check", "metrics"]).stdin(file).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_herd_shows_in_the_counters_and_histograms() {
    let (server, port) = monitored("");
    let mut client = server.connect();
    let token = lease(&mut client, "XGET k");
    let mut waiter = server.blocked_in("LEASE k WAIT 5000");
    Scrape::of(port).has("herdless_open_leases 1\nherdless_waiters 1");
    server.advance(200);
    client.check(&format!("XSET k v TOKEN {token} PX 1000 GRACE 60000"), "1");
    waiter.read();
    client.prepare("XGET k POLICY none");
    server.advance(1500);
    let token = lease(&mut client, "XGET k");
    client.prepare("XGET k");
    client.check(&format!("XRELEASE k {token} FAILED"), "1");
    client.check(&format!("XSET k v TOKEN {token}"), "0");
    lease(&mut client, "LEASE other FOR 10");
    server.advance(20);
    server.await_info("lapses", 1);
    Scrape::of(port).has(
        r#"
        herdless_protected_reads_total{state="fresh"} 1
        herdless_protected_reads_total{state="stale"} 2
        herdless_protected_reads_total{state="miss"} 3
        herdless_refreshes_total{cause="early"} 0
        herdless_refreshes_total{cause="stale"} 1
        herdless_refreshes_total{cause="miss"} 2
        herdless_contended_reads_total 2
        herdless_fills_total{result="stored"} 1
        herdless_fills_total{result="refused"} 1
        herdless_unfilled_leases_total{cause="lapsed"} 1
        herdless_unfilled_leases_total{cause="failed"} 1
        herdless_unfilled_leases_total{cause="bypassed"} 0
        herdless_open_leases 0
        herdless_waiters 0
        herdless_lease_wait_seconds_bucket{le="0.1"} 0
        herdless_lease_wait_seconds_bucket{le="0.25"} 1
        herdless_lease_wait_seconds_bucket{le="10"} 1
        herdless_lease_wait_seconds_bucket{le="+Inf"} 1
        herdless_lease_wait_seconds_sum 0.2
        herdless_load_seconds_bucket{le="0.1"} 0
        herdless_load_seconds_bucket{le="0.25"} 1
        herdless_load_seconds_sum 0.2
        herdless_load_seconds_count 1
        herdless_uptime_seconds 1
        "#,
    );
}

#[test]
fn memory_keys_and_evictions_agree_with_info() {
    let (server, port) = monitored("--maxmemory 1mb --maxmemory-policy allkeys-lru");
    let mut client = server.connect();
    (0..300).for_each(|key| client.check(&format!("SET {key} {}", "x".repeat(10_000)), "+OK"));
    eventually("the page agrees with INFO", || {
        let page = Scrape::of(port);
        page.value("herdless_evicted_keys_total") == client.info("evicted_keys").parse().ok()
            && page.value("herdless_memory_used_bytes") == client.info("used_memory").parse().ok()
            && page.value("herdless_keys{db=\"0\"}") == Some(client.run("DBSIZE").int() as f64)
    });
    let page = Scrape::of(port);
    page.has("herdless_memory_max_bytes 1048576\nherdless_clients 1");
    assert!(page.value("herdless_evicted_keys_total") > Some(100.0));
    assert!(page.value("process_resident_memory_bytes") > Some(1e6));
}

#[test]
fn counters_outlive_resetstat() {
    let (server, port) = monitored("");
    let mut client = server.connect();
    let token = lease(&mut client, "XGET k");
    client.check(&format!("XSET k v TOKEN {token}"), "1");
    client.check("MGET k k absent", "['v' 'v' nil]");
    client.check("CONFIG RESETSTAT", "+OK");
    Scrape::of(port).has(
        r#"
        herdless_lookups_total{result="hit"} 2
        herdless_lookups_total{result="miss"} 2
        herdless_commands_total 4
        herdless_load_seconds_count 1
        "#,
    );
    assert_eq!(client.info("keyspace_hits"), "0");
}

#[test]
fn each_rule_shows_its_budget_until_it_is_deleted() {
    let (server, port) = monitored("--rule page:* budget 2 --rule user:* grace 1000");
    let mut client = server.connect();
    for command in ["XGET page:1", "XGET page:2", "SET user:1 v EX 1"] {
        client.prepare(command);
    }
    let _waiter = server.blocked_in("LEASE page:3 WAIT 5000");
    let page = Scrape::of(port);
    page.has(
        r#"
        herdless_rule_budget{pattern="page:*"} 2
        herdless_rule_budget_used{pattern="page:*"} 2
        herdless_rule_budget_queued{pattern="page:*"} 1
        herdless_rule_leases_total{pattern="page:*"} 2
        herdless_rule_over_budget_total{pattern="page:*"} 1
        herdless_rule_graced_total{pattern="user:*"} 1
        "#,
    );
    assert_eq!(page.value("herdless_rule_budget{pattern=\"user:*\"}"), None);
    client.check("XRULE DEL page:*", "1");
    assert!(!Scrape::of(port).0.contains("page:*"));
}

#[test]
fn each_rule_shows_its_loads_and_what_went_wrong_with_them() {
    let (server, port) = monitored("--rule k protect 400 wait 100 fence");
    let mut client = server.connect();
    client.check("GET k", "nil");
    let mut waiter = server.blocked_in("GET k");
    server.advance(250);
    waiter.expect("nil");
    waiter.prepare("DEL k");
    for command in ["SET k v", "GET k"] {
        client.prepare(command);
    }
    server.advance(400);
    server.await_info("lapses", 1);
    Scrape::of(port).has(
        r#"
        herdless_rule_lapses_total{pattern="k"} 1
        herdless_rule_wait_timeouts_total{pattern="k"} 1
        herdless_rule_duplicate_loads_total{pattern="k"} 1
        herdless_rule_fenced_writes_total{pattern="k"} 1
        herdless_rule_fills_total{pattern="k"} 1
        herdless_rule_load_seconds_total{pattern="k"} 0.25
        herdless_rule_lease_seconds{pattern="k"} 0.4
        herdless_bookkeeping_bytes{kind="lease_records"} 1024
        "#,
    );
}

#[needs("promtool")]
#[test]
fn any_pattern_is_one_label_of_its_own() {
    let (server, port) = monitored("");
    let mut client = server.connect();
    for pattern in [&b"\"} 1\nforged 1\r"[..], b"\xff", b"\xfe", b"\\xff", b"\0"] {
        assert_eq!(client.call(&[b"XRULE", &b"SET"[..], pattern, b"BUDGET", b"1"]).to_string(), "+OK");
    }
    let page = Scrape::of(port);
    page.has(
        r#"
        herdless_rule_budget{pattern="\\\"} 1\\nforged 1\\r"} 1
        herdless_rule_budget{pattern="\\xff"} 1
        herdless_rule_budget{pattern="\\xfe"} 1
        herdless_rule_budget{pattern="\\\\xff"} 1
        herdless_rule_budget{pattern="\\x00"} 1
        "#,
    );
    check_with_promtool(&page);
}

#[needs("promtool")]
#[test]
fn promtool_accepts_the_page() {
    check_with_promtool(&full_page());
}

#[test]
fn the_manual_names_every_metric() {
    let (page, manual) =
        (full_page(), fs::read_to_string(project_file("docs/operate/monitoring.md")).unwrap());
    for name in page.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        let short = name.trim_start_matches("herdless_");
        assert!(
            [format!("`{short}`"), format!("`{short}{{")].iter().any(|form| manual.contains(form)),
            "{name}"
        );
    }
}
