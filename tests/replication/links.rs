//! Links that drop, stall, are refused or fall behind.

use std::process::Command;

use herdless_testkit::{Cable, Process, await_field, await_replica, eventually, free_port, peer};

use super::Node;

fn ballast(node: &mut Node, count: usize) {
    let script = "for i = 1, ARGV[1] do redis.call('SET', 'ballast:' .. i, string.rep('x', 50000)) end";
    assert!(node.client.call(&["EVAL", script, "0", &count.to_string()]).is_nil());
}

fn await_error(node: &mut Node, part: &str) {
    eventually(part, || {
        node.client
            .run("INFO replication")
            .text()
            .lines()
            .any(|line| line.starts_with("master_link_error:") && line.contains(part))
    });
}

#[test]
fn a_killed_link_resumes_where_it_was() {
    let mut primary = Node::start("");
    let mut replica = primary.replica("");
    assert!(primary.client.run("CLIENT LIST TYPE replica").text().contains("flags=S"));
    primary.says("CLIENT KILL TYPE normal => 0\n CLIENT KILL TYPE replica => 1\n RPUSH q a => 1");
    primary.feed(&mut replica);
    replica.says("CLIENT KILL TYPE normal => 0\n CLIENT KILL TYPE master => 1");
    await_field(&mut primary.client, "sync_partial_ok", 2);
    primary.says("RPUSH q b => 2");
    primary.feed(&mut replica);
    replica.says("LRANGE q 0 -1 => ['a' 'b']");
    assert_eq!(primary.syncs(), ["1", "2"]);
}

#[test]
fn a_replica_that_falls_behind_the_backlog_syncs_again_and_costs_bounded_memory() {
    let mut primary =
        Node::start("--write-acks 0 --repl-backlog-size 100kb --client-output-buffer-limit replica 1mb 0 0");
    let cable = Cable::to(primary.port());
    let mut replica = primary.replica_through(cable.port, "");
    cable.stall_after(0);
    for _ in 0..40 {
        ballast(&mut primary, 10);
        assert!(primary.client.info("mem_replication_backlog").parse::<u64>().unwrap() < 1_300_000);
    }
    cable.release();
    await_field(&mut primary.client, "sync_full", 2);
    primary.feed(&mut replica);
    replica.says("DBSIZE => 10");
}

#[test]
fn a_stalled_sync_holds_up_no_client_and_a_failed_one_leaves_no_part_behind() {
    let (mut primary, mut replica) = (Node::start(""), Node::start(""));
    ballast(&mut primary, 400);
    let cable = Cable::to(primary.port());
    cable.stall_after(1_000_000);
    replica.says(&format!("REPLICAOF 127.0.0.1 {} => +OK", cable.port));
    cable.await_stall();
    await_field(&mut replica.client, "loading", 1);
    replica.says("GET old => -LOADING Redis is loading the dataset in memory");
    primary.says("SET k v => +OK\n DBSIZE => 401\n BGSAVE => -ERR Background save already in progress");
    drop((primary, cable));
    await_field(&mut replica.client, "loading", 0);
    replica.says("DBSIZE => 0");
}

#[test]
fn a_replica_can_be_promoted_in_the_middle_of_a_sync() {
    let mut primary = Node::start("");
    ballast(&mut primary, 40);
    let cable = Cable::to(primary.port());
    cable.stall_after(1_000_000);
    let mut replica = Node::start(&format!("--replicaof 127.0.0.1 {}", cable.port));
    await_field(&mut replica.client, "loading", 1);
    replica.says("REPLICAOF NO ONE => +OK\n SET k v => +OK");
    cable.release();
    await_field(&mut primary.client, "connected_slaves", 0);
    replica.says("KEYS * => ['k']");
}

#[test]
fn silence_ends_a_link_on_both_sides_and_an_unread_journal_stops() {
    let mut primary = Node::start("--write-acks 0 --repl-timeout 5 --repl-backlog-ttl 100");
    let cable = Cable::to(primary.port());
    let mut replica = primary.replica_through(cable.port, "--repl-timeout 5 --replica-serve-stale-data no");
    cable.stall_after(0);
    replica.server.advance(6000);
    await_error(&mut replica, "silent for repl-timeout");
    replica
        .says("GET k => -MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.");
    drop(replica);
    let mut mute = primary.server.connect();
    mute.check("REPLCONF capa herdless-1", "+OK");
    mute.send("PSYNC ? -1");
    await_field(&mut primary.client, "sync_full", 2);
    eventually("the journal stops", || {
        primary.server.advance(2000);
        primary.client.info("repl_backlog_active") == "0"
    });
    assert_eq!(
        [primary.client.info("connected_slaves"), primary.client.info("mem_replication_backlog")],
        ["0", "0"]
    );
}

#[test]
fn a_wrong_password_is_named_and_can_be_mended_live() {
    let mut primary = Node::start("--user sync on >secret +psync +replconf +ping");
    primary.says("SET k v => +OK\n CONFIG SET requirepass other => +OK");
    let mut replica = Node::start(&format!("--replicaof 127.0.0.1 {}", primary.port()));
    await_error(&mut replica, "NOAUTH Authentication required.'; check masterauth");
    replica.says("CONFIG SET masteruser sync masterauth secret => +OK");
    primary.feed(&mut replica);
    replica.says("GET k => 'v'");
}

#[test]
fn what_the_replica_cannot_hold_stops_the_link() {
    for (flags, command, reason) in [
        ("--databases 2", "COPY k j DB 5", "database past 1"),
        ("--max-lease-time 20000", "XRULE SET p* PROTECT 30000", "over max-lease-time"),
        (
            "--maxmemory 1mb",
            "EVAL \"redis.call('setrange', 'big', 2000000, 'x') redis.call('set', 'j', 1)\" 0",
            "maxmemory",
        ),
    ] {
        let mut primary = Node::start("");
        primary.says("SET k v => +OK");
        let mut replica = primary.replica(flags);
        primary.client.prepare(command);
        await_error(&mut replica, reason);
        assert_eq!(replica.client.info("master_link_stopped"), "1");
        replica.says("CONFIG SET skip-unloadable-keys yes => +OK");
        primary.feed(&mut replica);
        primary.client.prepare(command.trim_end_matches(" DB 5"));
    }
}

#[needs("redis-cli", "redis-server")]
#[test]
fn redis_cli_takes_a_dump() {
    let (primary, dir) = (Process::herdless(&[]), tempfile::tempdir().unwrap());
    let (cli, port) = (peer("redis-cli"), primary.port.to_string());
    primary.connect().check("HSET h a 1", "1");
    let output =
        Command::new(cli).args(["-p", &port, "--rdb"]).arg(dir.path().join("dump.rdb")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let redis = Process::redis("redis-server", &["--dir", dir.path().to_str().unwrap()]);
    eventually("it is loaded", || redis.connect().run("HGET h a").to_string() == "'1'");
    assert_eq!(primary.connect().info("repl_backlog_active"), "0");
}

#[needs("redis-server")]
#[test]
fn a_link_speaks_tls_to_herdless_and_to_redis() {
    let dir = tempfile::tempdir().unwrap();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let [certificate, key] =
        [("crt", made.cert.pem()), ("key", made.signing_key.serialize_pem())].map(|(name, text)| {
            std::fs::write(dir.path().join(name), text).unwrap();
            dir.path().join(name).to_str().unwrap().to_owned()
        });
    let files = ["--tls-cert-file", &certificate, "--tls-key-file", &key, "--tls-ca-cert-file", &certificate];
    for is_redis in [false, true] {
        let port = free_port().to_string();
        let flags = [&files[..], &["--tls-port", &port, "--repl-diskless-sync-delay", "0"]].concat();
        let primary =
            if is_redis { Process::redis("redis-server", &flags) } else { Process::herdless(&flags) };
        primary.connect().check("SETRANGE k 900000 v", "900001");
        let replica = Process::herdless(
            &[&files[..], &["--tls-replication", "yes", "--replicaof", "127.0.0.1", &port]].concat(),
        );
        await_replica(&mut primary.connect(), &mut replica.connect());
        primary.connect().check("COPY k j", "1");
        await_replica(&mut primary.connect(), &mut replica.connect());
        replica.connect().check("STRLEN j", "900001");
    }
}

#[test]
fn sigterm_lets_the_replicas_have_the_last_writes() {
    let mut primary = Process::herdless(&[]);
    let replica = Process::herdless(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    let mut writer = primary.connect();
    await_replica(&mut writer, &mut replica.connect());
    writer.check("WAIT 1 0", "1");
    let mut answered = 0;
    while let Ok(herdless_testkit::Reply::Int(count)) = writer.try_call(&["INCR", "n"]) {
        answered = count;
        if count == 200 {
            primary.signal("TERM");
        }
    }
    assert!(primary.wait().success());
    eventually("the replica has them", || {
        replica.connect().run("GET n").text().parse::<i64>().unwrap() >= answered
    });
}

#[test]
fn the_metrics_show_the_lag() {
    let port = free_port();
    let mut primary = Node::start(&format!("--write-acks 0 --metrics-port {port}"));
    let cable = Cable::to(primary.port());
    let replica = primary.replica_through(cable.port, "");
    cable.stall_after(0);
    primary.says("DEL k => 0");
    let mut scraper = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    std::io::Write::write_all(&mut scraper, b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let page = std::io::read_to_string(scraper).unwrap();
    let lag = format!("herdless_replica_lag_bytes{{replica=\"127.0.0.1:{}\"}} 17\n", replica.port());
    assert!(page.contains(&lag) && page.contains("herdless_replicas 1\n"), "{page}");
}
