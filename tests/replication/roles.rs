//! What a replica answers, and changes of role.

use herdless_testkit::{Cable, Process, await_field, await_replica, eventually};

use super::{Node, READ_ONLY, UNBLOCKED, token};

#[test]
fn a_replica_serves_reads_and_refuses_all_that_writes_until_it_is_promoted() {
    let mut primary = Node::start("");
    primary.says("XRULE SET p* PROTECT 1000 MGET => +OK\n SET k v => +OK");
    let mut replica = primary.replica("");
    for command in
        ["SET k w", "XGET k", "LEASE k", "XSET k w", "DEL k", "FLUSHALL", "XTAG DEL t", "BLPOP q 0"]
    {
        replica.client.check(command, READ_ONLY);
    }
    assert!(
        replica.client.run("EVAL \"return redis.call('del', 'k')\" 0").to_string().starts_with("-READONLY")
    );
    replica.says(&format!(
        "GET k => 'v'
         EVAL \"return redis.call('get', 'k')\" 0 => 'v'
         GET page => nil
         GET page => nil
         MGET page k => [nil 'v']
         MULTI => +OK
         SET k w => {READ_ONLY}
         EXEC => -EXECABORT Transaction discarded because of previous errors.
         REPLICAOF 127.0.0.1 {} => +OK Already connected to specified master",
        primary.port()
    ));
    assert_eq!(replica.client.info("open_leases"), "0");
    assert_eq!(replica.client.run("HELLO").field("role").text(), "replica");
    let offset = primary.client.info("master_repl_offset");
    replica.client.check("ROLE", &format!("['slave' '127.0.0.1' {} 'connected' {offset}]", primary.port()));
    primary
        .client
        .check("ROLE", &format!("['master' {offset} [['127.0.0.1' '{}' '{offset}']]]", replica.port()));
    replica.says("REPLICAOF NO ONE => +OK\n SET k w => +OK\n GET k => 'w'");
    primary.says("GET k => 'v'");
}

#[test]
fn bad_addresses_are_refused() {
    Node::start("").says(
        "REPLICAOF 127.0.0.1 x => -ERR Invalid master port
         REPLICAOF 127.0.0.1 65536 => -ERR Invalid master port
         REPLICAOF 'a b' 1 => -ERR a host is a name or an IP address
         REPLCONF ip-address a,port=1 => -ERR a host is a name or an IP address
         REPLCONF nonsense 1 => -ERR Unrecognized REPLCONF option: nonsense
         ROLE => ['master' 0 []]",
    );
}

#[test]
fn a_demotion_sends_away_waiters_and_writers_even_inside_a_transaction() {
    let (mut other, mut node) = (Node::start(""), Node::start("--rule p* PROTECT 1000"));
    token(&mut node.client, "k");
    node.says("GET page => nil");
    let waiting =
        ["LEASE k WAIT 9000", "BLPOP q 0", "GET page"].map(|command| node.server.blocked_in(command));
    node.says(&format!(
        "MULTI => +OK
         REPLICAOF 127.0.0.1 {} => +QUEUED
         SET k v => +QUEUED
         EXEC => [+OK {READ_ONLY}]",
        other.port()
    ));
    assert_eq!(waiting.map(|mut client| client.read().to_string()), [READ_ONLY, UNBLOCKED, "nil"]);
    other.says("RPUSH q job => 1");
    other.feed(&mut node);
    node.says("LLEN q => 1");
}

#[test]
fn a_promotion_voids_tokens_and_gives_larger_ones_whatever_the_clocks_say() {
    const YEAR_MS: i64 = 365 * 86_400_000;
    let mut primary = Node::start("--write-acks 0");
    let cable = Cable::to(primary.port());
    primary.server.jump_wall_clock(YEAR_MS);
    let mut replica = primary.replica_through(cable.port, "");
    replica.server.jump_wall_clock(-YEAR_MS);
    // The replica hears neither of this token nor of the jump before it.
    cable.stall_after(0);
    primary.server.jump_wall_clock(YEAR_MS);
    let old = token(&mut primary.client, "k");
    replica.says("REPLICAOF NO ONE => +OK");
    assert!(token(&mut replica.client, "k") > old);
    replica.client.check(&format!("XSET k v TOKEN {old}"), "0");
}

#[test]
fn tokens_rise_through_a_promotion_and_a_restart() {
    // Without a dump there is only the clock to go by. With one, it may be far behind the old primary's.
    for (saves, lead_ms) in [(false, 0), (true, 0), (true, 3_600_000)] {
        let dir = tempfile::tempdir().unwrap();
        let flags = format!("--dir {}", dir.path().display());
        let mut primary = Node::start("");
        primary.server.jump_wall_clock(lead_ms);
        let mut replica = primary.replica(&flags);
        let mut tokens = vec![token(&mut primary.client, "a")];
        replica.says("REPLICAOF NO ONE => +OK");
        tokens.push(token(&mut replica.client, "b"));
        if saves {
            replica.says("SAVE => +OK");
        }
        tokens.push(token(&mut replica.client, "c"));
        drop(replica);
        let port = herdless_testkit::free_port();
        let settings = herdless::settings::from_flags(format!("herdless --port {port} {flags}").split(' '));
        let clock = herdless::Clock::simulated(crate::harness::START_MS + 10);
        let _restarted = herdless::Server::start(settings.unwrap(), clock).unwrap();
        tokens.push(token(&mut herdless_testkit::Client::connect(port), "d"));
        assert!(tokens.is_sorted_by(|earlier, later| earlier < later), "{tokens:?}");
    }
}

#[test]
fn a_token_does_not_outlive_a_spell_as_a_replica() {
    let mut node = Node::start("");
    let old = token(&mut node.client, "k");
    node.says(&format!(
        "REPLICAOF 127.0.0.1 {} => +OK\n REPLICAOF NO ONE => +OK",
        herdless_testkit::free_port()
    ));
    node.client.check(&format!("XSET k v TOKEN {old}"), "0");
}

#[test]
fn after_a_promotion_the_other_replicas_and_the_old_primary_resync_partially() {
    let mut old = Node::start("");
    let (mut new, mut other) = (old.replica(""), old.replica(""));
    let mut chained = other.replica("");
    old.says("SADD s a b => 2");
    [&mut new, &mut other].into_iter().for_each(|replica| old.feed(replica));
    new.says("REPLICAOF NO ONE => +OK\n SADD s c => 1");
    for node in [&mut other, &mut old] {
        node.says(&format!("REPLICAOF 127.0.0.1 {} => +OK", new.port()));
        new.feed(node);
        node.says("SCARD s => 3");
    }
    new.feed(&mut chained);
    chained.says("SCARD s => 3");
    assert_eq!([new.syncs(), other.syncs()], [["0", "2"], ["1", "1"]]);
}

#[test]
fn an_old_primary_that_went_on_writing_syncs_in_full() {
    let mut old = Node::start("");
    let mut new = old.replica("");
    new.says("REPLICAOF NO ONE => +OK\n SET a 1111 => +OK");
    old.says(&format!("SET b 1 => +OK\n REPLICAOF 127.0.0.1 {} => +OK", new.port()));
    new.feed(&mut old);
    old.says("KEYS * => ['a']");
    assert_eq!(new.syncs(), ["1", "0"]);
}

#[test]
fn failover_swaps_roles_and_loses_no_write() {
    let mut old = Node::start("--write-acks 0");
    old.says("FAILOVER => -ERR FAILOVER requires connected replicas.\n FAILOVER ABORT => -ERR No failover in progress.");
    let cable = Cable::to(old.port());
    let mut new = old.replica_through(cable.port, "");
    new.says("FAILOVER => -ERR FAILOVER is not valid when server is a replica.");
    cable.stall_after(0);
    old.says(
        "FAILOVER TO 127.0.0.1 1 => -ERR FAILOVER target HOST and PORT is not a replica.
         FAILOVER FORCE => -ERR FAILOVER with force option requires both a timeout and target HOST and IP.
         SET k v => +OK
         FAILOVER => +OK
         FAILOVER => -ERR FAILOVER already in progress.
         GET k => 'v'",
    );
    let mut writer = old.server.blocked_in("SET k late");
    assert_eq!(old.client.info("master_failover_state"), "waiting-for-sync");
    cable.release();
    writer.expect(READ_ONLY);
    new.says("GET k => 'v'\n SET k w => +OK");
    new.feed(&mut old);
    old.says("GET k => 'w'");
    assert_eq!(
        (new.syncs(), &*old.client.info("master_failover_state")),
        (["0".into(), "1".into()], "no-failover")
    );
}

#[test]
fn a_failover_that_is_aborted_or_late_or_refused_leaves_the_primary_in_place() {
    let mut primary = Node::start("--write-acks 0");
    let cable = Cable::to(primary.port());
    let mut replica = primary.replica_through(cable.port, "");
    cable.stall_after(0);
    primary.says("SET k 1 => +OK\n FAILOVER => +OK\n FAILOVER ABORT => +OK\n SET k 2 => +OK\n FAILOVER TIMEOUT 50 => +OK");
    primary.server.advance(50);
    primary.says("SET k 3 => +OK");
    replica.says("CONFIG SET requirepass secret => +OK");
    cable.release();
    primary.says("FAILOVER => +OK\n SET k 4 => +OK");
    assert_eq!([primary.client.info("role"), replica.client.info("role")], ["master", "slave"]);
}

#[test]
fn config_rewrite_keeps_the_role_under_any_of_its_names() {
    let (primary, dir) = (Process::herdless(&[]), tempfile::tempdir().unwrap());
    let file = dir.path().join("herdless.conf");
    std::fs::write(&file, format!("SLAVEOF 127.0.0.1 {}\r\nslave-priority 7\r\n", primary.port)).unwrap();
    let replica = Process::herdless(&[file.to_str().unwrap()]);
    let mut client = replica.connect();
    await_replica(&mut primary.connect(), &mut client);
    await_field(&mut client, "slave_priority", 7);
    client.check("CONFIG GET slave-priority", "['slave-priority' '7']");
    for (command, line) in [("SLAVEOF localhost 1", Some("replicaof localhost 1")), ("SLAVEOF no one", None)]
    {
        client.check(command, "+OK");
        client.check("CONFIG REWRITE", "+OK");
        let text = std::fs::read_to_string(&file).unwrap().to_lowercase();
        assert_eq!(
            text.lines().filter(|line| line.contains("of ")).collect::<Vec<_>>(),
            Vec::from_iter(line)
        );
    }
    eventually("the primary has no replica", || primary.connect().info("connected_slaves") == "0");
}
