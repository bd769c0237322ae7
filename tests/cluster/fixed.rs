//! The protocol, on nodes with a fixed list. `bar` is on the first of three, `c` on the second, `foo` on the third.

use herdless_testkit::{Client, Process, eventually, free_port};

use super::nodes::*;

const CROSS_SLOT: &str = "-CROSSSLOT Keys in request don't hash to the same slot";

#[test]
fn a_single_server_has_no_cluster() {
    let server = node_on(free_port(), &[]);
    let mut client = server.connect();
    for command in
        ["CLUSTER INFO", "CLUSTER SLOTS", "CLUSTER KEYSLOT a", "CLUSTER HELP", "ASKING", "READWRITE"]
    {
        client.check(command, "-ERR This instance has cluster support disabled");
    }
    client.check("READONLY", "+OK");
    client.check("MGET foo bar", "[nil nil]");
    assert_eq!([client.info("cluster_enabled"), client.info("redis_mode")], ["0", "standalone"]);
}

#[test]
fn keys_are_served_by_their_owner_alone() {
    let [first, second, third] = three_fixed(&[]);
    let mut client = first.connect();
    client.check("SET bar 1", "+OK");
    client.check("MSET {bar}a 2 {bar}b 3", "+OK");
    client.check("GET c", &moved("c", &second));
    for command in ["GET foo", "XGET foo", "LEASE foo WAIT 100", "XSET foo v", "WATCH foo", "DEL foo {foo}a"]
    {
        client.check(command, &moved("foo", &third));
    }
    client.check("MGET bar b", CROSS_SLOT);
    client.check("RENAME bar foo", CROSS_SLOT);
    client.check("CLUSTER COUNTKEYSINSLOT 5061", "3");
    assert_eq!(client.run("CLUSTER GETKEYSINSLOT 5061 2").items().len(), 2);
    client.check("CLUSTER COUNTKEYSINSLOT 16384", "-ERR Invalid slot");
    client.check("CLUSTER GETKEYSINSLOT 1 -1", "-ERR Invalid slot or number of keys");
    client.check("SELECT 1", "-ERR SELECT is not allowed in cluster mode");
    for command in ["SELECT 0", "READONLY", "READWRITE", "ASKING"] {
        client.check(command, "+OK");
    }
    assert_eq!([client.info("cluster_enabled"), client.info("redis_mode")], ["1", "cluster"]);
}

#[test]
fn links_are_the_connections_to_nodes_that_answer() {
    let [first, second, third] = three_fixed(&[]);
    let (mut client, mut others) = (first.connect(), vec![id(&second), id(&third)]);
    let mut linked = || {
        client.prepare("PUBLISH news 1");
        Vec::from_iter(client.run("CLUSTER LINKS").items().iter().map(|link| link.field("node").text()))
    };
    eventually("both are linked", || linked() == others);
    drop((third, others.pop()));
    eventually("one is left", || linked() == others);
    assert_eq!(client.info("cluster_connections"), "1");
}

#[test]
fn every_node_describes_the_same_cluster() {
    let nodes = three_fixed(&[]);
    let ids = nodes.each_ref().map(|node| node.connect().run("CLUSTER MYID").text());
    let shares = [(0, 5461), (5462, 10922), (10923, 16383)];
    for (asked, node) in nodes.iter().enumerate() {
        let (mut slots, mut shards, mut lines) = (Vec::new(), Vec::new(), String::new());
        for (index, (first, last)) in shares.into_iter().enumerate() {
            let (id, port, myself) =
                (&ids[index], nodes[index].port, if index == asked { "myself," } else { "" });
            slots.push(format!("[{first} {last} ['127.0.0.1' {port} '{id}' {{}}]]"));
            shards.push(format!(
                "{{'slots' [{first} {last}] 'nodes' [{{'id' '{id}' 'port' {port} 'ip' '127.0.0.1' \
                 'endpoint' '127.0.0.1' 'role' 'master' 'replication-offset' 0 'health' 'online'}}]}}"
            ));
            lines +=
                &format!("{id} 127.0.0.1:{port}@{port} {myself}master - 0 0 1 connected {first}-{last}\n");
        }
        let mut client = node.connect();
        assert_eq!(client.run("HELLO 3").field("mode").text(), "cluster");
        client.check("CLUSTER SLOTS", &format!("[{}]", slots.join(" ")));
        client.check("CLUSTER SHARDS", &format!("[{}]", shards.join(" ")));
        assert_eq!(client.run("CLUSTER NODES").text(), lines);
        let info = ["state", "slots_ok", "known_nodes"].map(|field| cluster_info(&mut client, field));
        assert_eq!(info, ["ok", "16384", "3"]);
    }
}

#[test]
fn publish_reaches_every_node_once_and_in_order() {
    let nodes = three_fixed(&[]);
    let mut subscribers = nodes.each_ref().map(|node| node.connect());
    subscribers.iter_mut().for_each(|client| client.check("SUBSCRIBE news", "['subscribe' 'news' 1]"));
    let mut publisher = nodes[1].connect();
    (0..3000).for_each(|number| publisher.check(&format!("PUBLISH news {number}"), "1"));
    eventually("all is passed on", || cluster_info(&mut publisher, "stats_messages_sent") == "6000");
    for client in &mut subscribers {
        (0..3000).for_each(|number| client.expect(&format!("['message' 'news' '{number}']")));
        client.check("PING", "['pong' '']");
    }
}

#[test]
fn shard_channels_live_with_their_slot() {
    let [first, _second, third] = three_fixed(&[]);
    let mut subscriber = first.connect();
    subscriber.check("SSUBSCRIBE foo", &moved("foo", &third));
    subscriber.check("SSUBSCRIBE bar b", CROSS_SLOT);
    subscriber.check("SSUBSCRIBE bar", "['ssubscribe' 'bar' 1]");
    third.connect().check("SPUBLISH bar hello", &moved("bar", &first));
    first.connect().check("SPUBLISH bar hello", "1");
    subscriber.expect("['smessage' 'bar' 'hello']");
    subscriber.check("SUNSUBSCRIBE foo", "['sunsubscribe' 'foo' 1]");
}

#[test]
fn a_transaction_stays_within_one_slot() {
    let [first, _second, third] = three_fixed(&[]);
    let mut client = first.connect();
    let cases = [
        ("GET {bar}2", "+QUEUED", "[+OK nil]"),
        ("GET b", "+QUEUED", CROSS_SLOT),
        ("SPUBLISH b hello", "+QUEUED", CROSS_SLOT),
        ("GET foo", &moved("foo", &third), "-EXECABORT Transaction discarded because of previous errors."),
    ];
    for (number, (command, queued, outcome)) in cases.into_iter().enumerate() {
        client.check("MULTI", "+OK");
        client.check(&format!("SET bar {number}"), "+QUEUED");
        client.check(command, queued);
        client.check("EXEC", outcome);
        client.check("GET bar", "'0'");
    }
}

#[test]
fn a_script_is_redirected_only_before_it_starts() {
    let [first, _second, third] = three_fixed(&[]);
    let mut client = first.connect();
    client.check("EVAL 'return 1' 1 foo", &moved("foo", &third));
    client.check("EVAL 'return 1' 2 bar b", CROSS_SLOT);
    client.check("EVAL 'return redis.call(\"incr\", ARGV[1])' 1 bar b", "1");
    for (keys, refusal) in [("foo", "a non local key"), ("bar b", "don't hash to the same slot")] {
        let reply =
            client.run(&format!("EVAL 'return redis.call(\"mget\", unpack(ARGV))' 0 {keys}")).to_string();
        assert!(reply.starts_with("-ERR") && reply.contains(refusal), "{reply}");
    }
}

#[test]
fn publish_gets_past_passwords_and_not_past_permissions() {
    let peer = ["--user", "peer on >its-own +publish +cluster|relay &news", "--cluster-peer-user", "peer"];
    for flags in [vec![], [&peer[..], &["--cluster-peer-password", "its-own"]].concat()] {
        let nodes = three_fixed(&[&["--requirepass", "shared"], &flags[..]].concat());
        let [mut publisher, mut subscriber, mut other] = nodes.each_ref().map(|node| node.connect());
        other.check("CLUSTER RELAY news forged", "-NOAUTH Authentication required.");
        publisher.check("AUTH shared", "+OK");
        subscriber.check("AUTH shared", "+OK");
        subscriber.check("SUBSCRIBE news", "['subscribe' 'news' 1]");
        publisher.check("PUBLISH news hello", "0");
        subscriber.expect("['message' 'news' 'hello']");
        if !flags.is_empty() {
            publisher.check("CONFIG GET cluster-peer-password", "['cluster-peer-password' '(redacted)']");
            other.check("AUTH peer its-own", "+OK");
            other.check("CLUSTER RELAY private forged", "-NOPERM No permissions to access a channel");
        }
    }
}

#[test]
fn a_peer_that_hangs_costs_a_bounded_queue_and_one_that_restarts_is_reached() {
    let ports: [_; 2] = sorted_ports();
    let start = |port| node_on(port, &["--cluster-nodes", &list_of(&ports)]);
    let (first, second) = (start(ports[0]), start(ports[1]));
    let mut publisher = first.connect();
    let number = |client: &mut Client, field| cluster_info(client, field).parse::<usize>().unwrap();
    second.signal("STOP");
    let large = "x".repeat(1 << 20);
    (0..48).for_each(|_| assert_eq!(publisher.call(&["PUBLISH", "news", &large]).int(), 0));
    assert!(number(&mut publisher, "stats_messages_dropped") > 0);
    second.signal("CONT");
    eventually("the queue is empty", || {
        number(&mut publisher, "stats_messages_sent") + number(&mut publisher, "stats_messages_dropped") == 48
    });

    drop(second);
    let second = start(ports[1]);
    let mut subscriber = second.connect();
    subscriber.check("SUBSCRIBE news", "['subscribe' 'news' 1]");
    publisher.check("PUBLISH news again", "0");
    subscriber.expect("['message' 'news' 'again']");
}

#[test]
fn nodes_whose_lists_differ_never_serve_one_slot_together() {
    let ports = sorted_ports::<3>();
    let start = |at: usize, count| node_on(ports[at], &["--cluster-nodes", &list_of(&ports[..count])]);
    let [first, second, third] = [0, 1, 2].map(|at| start(at, 3));
    third.connect().check("SET foo old", "+OK");
    second.connect().check("SET c kept", "+OK");
    drop(first);
    // Its share would grow to take in `c`.
    let first = start(0, 2);
    first.connect().check("GET c", DOWN);
    second.connect().check("GET c", "'kept'");

    drop((first, second));
    let [first, second] = [0, 1].map(|at| start(at, 2));
    second.connect().check("DEL foo", "0");
    eventually("the third gives way", || third.connect().run("GET foo").to_string() == DOWN);
    assert!(third.log().contains("another cluster-nodes"));

    drop((first, second));
    let [first, second] = [0, 1].map(|at| start(at, 3));
    await_cluster([&first, &second, &third]);
    third.connect().check("GET foo", "nil");
}

#[test]
fn dumps_are_served_after_a_restart_and_not_after_a_time_with_another_list() {
    let (ports, dirs) = (sorted_ports::<3>(), [(); 3].map(|()| tempfile::tempdir().unwrap()));
    let start = |at: usize, count| {
        node_on(
            ports[at],
            &["--cluster-nodes", &list_of(&ports[..count]), "--dir", dirs[at].path().to_str().unwrap()],
        )
    };
    let run = |count: usize, work: &dyn Fn(&[Process])| {
        // The last is up first, and must not serve its dump before it has heard from the others.
        let mut nodes: Vec<Process> = (0..count).rev().map(|at| start(at, count)).collect();
        await_cluster(&nodes);
        work(&nodes);
        nodes.iter_mut().for_each(stop);
    };
    run(3, &|nodes| store_ballast(nodes, 300));
    run(3, &|nodes| assert_eq!(ballast_left(nodes, 300), 300));
    run(2, &|nodes| assert_eq!(ballast_left(nodes, 300), 0));
    start(2, 3).connect().check("GET foo", DOWN);
    // Killing it has cost the dump that it had set aside.
    std::fs::rename(dirs[2].path().join("dump.rdb.old"), dirs[2].path().join("dump.rdb")).unwrap();
    run(3, &|nodes| assert_eq!(ballast_left(nodes, 300), 0));
}

#[test]
fn a_node_that_serves_speaks_for_one_that_is_down() {
    let (ports, dir) = (sorted_ports::<3>(), tempfile::tempdir().unwrap());
    let list = list_of(&ports);
    let start = || node_on(ports[2], &["--cluster-nodes", &list, "--dir", dir.path().to_str().unwrap()]);
    let ([first, second], mut third) =
        ([0, 1].map(|at| node_on(ports[at], &["--cluster-nodes", &list])), start());
    let runs =
        |node: &Process| node.connect().run("CLUSTER STAMP").text().rsplit(' ').next().unwrap().to_owned();
    third.connect().check("SET foo kept", "+OK");
    eventually("each has heard of all", || runs(&first) == runs(&third));
    drop(second);
    stop(&mut third);
    start().connect().check("GET foo", "'kept'");
}
