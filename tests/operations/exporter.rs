use std::collections::BTreeSet;
use std::process::Command;

use herdless_testkit::{Process, free_port, peer};

use super::scrape::Scrape;

/// Gives a server a few keys, and an exporter.
fn exporter_of(server: &Process) -> Process {
    let program = peer("prometheus-redis-exporter");
    let mut client = server.connect();
    for command in ["SET a 1", "SET b 2 EX 1000", "GET a", "GET absent", "RPUSH queue x y z"] {
        client.prepare(command);
    }
    let port = free_port();
    let mut command = Command::new(program);
    command.arg(format!("-redis.addr=redis://127.0.0.1:{}", server.port));
    command.arg(format!("-web.listen-address=127.0.0.1:{port}"));
    Process::spawn(command.args(["-check-keys=qu*", "-connection-timeout=30s"]), port)
}

#[needs("prometheus-redis-exporter", "redis-server", "curl")]
#[test]
fn it_finds_all_of_redis_s_metrics_that_have_a_meaning_here() {
    // The last is for sizes of keys, which each write would have to count.
    const INTERNALS: [&str; 6] =
        ["allocator_", "main_thread", "config_io_threads", "expired_stale", "expired_time_cap", "_distrib_"];
    let [ours, theirs] = [Process::herdless(&[]), Process::redis("redis-server", &[])].map(|server| {
        let exporter = exporter_of(&server);
        let url = format!("http://127.0.0.1:{}/metrics", exporter.port);
        let page =
            Command::new(peer("curl")).args(["--silent", "--noproxy", "*", &url]).output().unwrap().stdout;
        let names = str::from_utf8(&page).unwrap().lines().filter(|line| line.starts_with("redis_"));
        BTreeSet::from_iter(names.map(|line| line.split(['{', ' ']).next().unwrap().to_owned()))
    });
    let mut missing = Vec::from_iter(theirs.difference(&ours));
    missing.retain(|name| !INTERNALS.iter().any(|part| name.contains(part)));
    assert!(missing.is_empty() && ours.contains("redis_latency_percentiles_usec"), "{missing:?}");
}

#[needs("prometheus-redis-exporter")]
#[test]
fn the_redis_exporter_works_unchanged() {
    let server = Process::herdless(&["--maxmemory", "64mb"]);
    let exporter = exporter_of(&server);
    Scrape::of(exporter.port).has(
        r#"
        redis_up 1
        redis_exporter_last_scrape_error{err=""} 0
        redis_db_keys{db="db0"} 3
        redis_db_keys_expiring{db="db0"} 1
        redis_commands_total{cmd="set"} 2
        redis_keyspace_hits_total 1
        redis_keyspace_misses_total 1
        redis_memory_max_bytes 6.7108864e+07
        redis_config_maxclients 10000
        redis_key_size{db="db0",key="queue"} 3
        "#,
    );
    assert!(!exporter.log().contains("level=error"), "{}", exporter.log());
}
