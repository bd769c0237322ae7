use std::process::Command;

use herdless_testkit::{Process, free_port, peer};

use super::scrape::Scrape;

#[needs("prometheus-redis-exporter")]
#[test]
fn the_redis_exporter_works_unchanged() {
    let program = peer("prometheus-redis-exporter");
    let server = Process::herdless(&["--maxmemory", "64mb"]);
    let mut client = server.connect();
    for command in ["SET a 1", "SET b 2 EX 1000", "GET a", "GET absent", "RPUSH queue x y z"] {
        client.prepare(command);
    }
    let port = free_port();
    let mut command = Command::new(program);
    command.arg(format!("-redis.addr=redis://127.0.0.1:{}", server.port));
    command.arg(format!("-web.listen-address=127.0.0.1:{port}"));
    let exporter = Process::spawn(command.args(["-check-keys=qu*", "-connection-timeout=30s"]), port);
    Scrape::of(port).has(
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
