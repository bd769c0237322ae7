//! Slots that move with their keys. When a second node joins the first, `foo` moves and `bar` stays.

use herdless_testkit::{Cable, Client, Process, eventually, free_port};

use super::etcd::Etcd;
use super::nodes::*;
use crate::harness::{protects_pages, teach_pages};

const BALLAST: usize = 5000;

fn state(client: &mut Client, key: &str) -> String {
    client.run(&format!("XINSPECT {key}")).field("state").text()
}

/// A node that others reach through a cable, which holds back its replies from the start.
fn behind_a_cable(etcd: &Etcd) -> (Process, Cable) {
    let port = free_port();
    let cable = Cable::to(port);
    cable.stall_after(0);
    let flags = format!(
        "--cluster-etcd {} --cluster-etcd-lease {LONG_LEASE} --cluster-announce-port {}",
        etcd.url, cable.port
    );
    (node_on(port, &flags.split(' ').collect::<Vec<_>>()), cable)
}

#[needs("etcd", "etcdctl")]
#[test]
fn every_kind_of_value_moves_at_a_join_and_back_at_a_sigterm() {
    let etcd = Etcd::start();
    let flags = ["--requirepass", "secret", "--proto-max-bulk-len", "1mb"];
    let first = joining(&etcd.url, LONG_LEASE, &flags);
    let log_in = |node: &Process| {
        let mut client = node.connect();
        client.check("AUTH secret", "+OK");
        client
    };
    let mut client = log_in(&first);
    let writes = "SET {foo}string v EX 600,HSET {foo}hash a 1 b 2,HEXPIRE {foo}hash 600 FIELDS 1 a,SADD {foo}set a,\
                  ZADD {foo}sorted 1 a,XADD {foo}stream 1-1 a b,XGROUP CREATE {foo}stream group 0,XSETNIL {foo}absent,\
                  XSET {foo}stale old EX 600 GRACE 600000,XSTALE {foo}stale,XSET {foo}tagged v TAGS 1 t,SET bar stays";
    writes.split(',').for_each(|write| client.prepare(write));
    (0..4).for_each(|_| drop(client.call(&["RPUSH", "{foo}large", &"x".repeat(900_000)])));
    let token = client.run("LEASE {foo}open").items()[3].text();
    let reads = "GET {foo}string,PEXPIRETIME {foo}string,HGET {foo}hash b,HPEXPIRETIME {foo}hash FIELDS 2 a b,\
                 SMEMBERS {foo}set,ZRANGE {foo}sorted 0 -1 WITHSCORES,XINFO GROUPS {foo}stream,LLEN {foo}large";
    let contents = |client: &mut Client| -> Vec<String> {
        let states = ["absent", "stale", "tagged"].map(|key| state(client, &format!("{{foo}}{key}")));
        reads.split(',').map(|read| client.run(read).to_string()).chain(states).collect()
    };
    let before = contents(&mut client);

    let mut second = joining(&etcd.url, LONG_LEASE, &flags);
    eventually("the slot has moved", || client.run("EXISTS foo").to_string() == moved("foo", &second));
    let mut other = log_in(&second);
    assert_eq!(contents(&mut other), before);
    assert!(other.run("LEASE {foo}open").items()[3].text().parse::<u64>().unwrap() > token.parse().unwrap());
    other.check(&format!("XSET {{foo}}open late TOKEN {token}"), "0");
    eventually("the giver has dropped its copies", || client.run("DBSIZE").int() == 1);

    stop(&mut second);
    assert_eq!(contents(&mut client), before);
    client.check("XTAG DEL t", "+OK");
    client.check("GET {foo}tagged", "nil");
}

#[needs("etcd", "etcdctl")]
#[test]
fn what_changes_during_a_move_arrives_too() {
    let etcd = Etcd::start();
    let first = joining(&etcd.url, LONG_LEASE, &["--cluster-move-share", "1"]);
    store_ballast([&first], BALLAST);
    let each = |command: &str| -> Vec<String> {
        (0..400).map(|number| command.replace('#', &number.to_string())).collect()
    };
    let run = |command| on_owners([&first], &each(command));
    for command in
        ["SET gone:# v", "RPUSH list:# a", "XSET dead:# v TAGS 1 d", "XSET old:# v GRACE 600000 TAGS 1 s"]
    {
        run(command);
    }
    let second = joining(&etcd.url, LONG_LEASE, &[]);
    eventually("some have arrived", || second.connect().run("KEYS dead:*").items().len() > 10);
    for command in ["DEL gone:#", "RPUSH list:# b", "SET new:# v"] {
        run(command);
    }
    first.connect().check("XTAG DEL d", "+OK");
    second.connect().check("XTAG STALE s", "+OK");
    run("XSET again:# v TAGS 1 d");
    assert_ne!(cluster_count(&mut first.connect(), "slots_moving"), 0);
    set_move_share([&first], 100);
    await_cluster([&first, &second]);
    let expected = [
        ("GET gone:#", "nil"),
        ("LRANGE list:# 0 -1", "['a' 'b']"),
        ("GET new:#", "'v'"),
        ("GET dead:#", "nil"),
        ("GET again:#", "'v'"),
        ("XGET old:#", "['v' 'refresh' 'stale'"),
    ];
    for (command, reply) in expected {
        let replies = on_owners([&first, &second], &each(command));
        assert_eq!(replies.iter().find(|got| !got.starts_with(reply)), None, "{command}");
    }
    assert_eq!(ballast_left([&first, &second], BALLAST), BALLAST);
}

#[needs("etcd", "etcdctl")]
#[test]
fn large_values_that_are_edited_all_the_time_are_sent_once_and_arrive_equal() {
    let etcd = Etcd::start();
    let first = joining(&etcd.url, LONG_LEASE, &["--cluster-move-share", "50"]);
    // It gets the same commands.
    let model = node_on(free_port(), &[]);
    let (mut client, mut twin, filler) = (first.connect(), model.connect(), "x".repeat(400));
    let each = |commands: &str, number: usize| -> Vec<String> {
        commands
            .split(',')
            .map(|command| command.replace('#', &number.to_string()).replace('~', &filler))
            .collect()
    };
    let fill = "ZADD {foo}z #.1 #~,HSET {foo}h #~ #,SADD {foo}s #~,RPUSH {foo}l #~,XADD {foo}x 1-# a ~,APPEND {foo}a ~";
    let commands: Vec<String> = (1..=800).flat_map(|number| each(fill, number)).collect();
    assert_eq!(on_owners([&first], &commands), on_owners([&model], &commands));

    let second = joining(&etcd.url, LONG_LEASE, &[]);
    let edits = "ZINCRBY {foo}z 0.3 #~,ZPOPMAX {foo}z,ZADD {foo}z # new#,HINCRBY {foo}h #~ 7,SREM {foo}s #~,SADD {foo}s new#,\
                 LPOP {foo}l,RPUSH {foo}l #,XADD {foo}x 2-# a b,SETRANGE {foo}a # #,PEXPIREAT {foo}z 900000000#000";
    let mut count = 0;
    for command in (1..).flat_map(|number| each(edits, 100 + number % 700)) {
        let reply = client.run(&command);
        if reply.to_string() == moved("foo", &second) {
            break;
        }
        assert_eq!(reply, twin.run(&command), "{command}");
        count += 1;
    }
    assert!(count > 11, "{count}");
    let reads = "ZRANGE {foo}z 0 -1 WITHSCORES,PEXPIRETIME {foo}z,HGETALL {foo}h,SORT {foo}s ALPHA,LRANGE {foo}l 0 -1,\
                 XRANGE {foo}x - +,GET {foo}a";
    for read in reads.split(',') {
        assert!(second.connect().run(read) == twin.run(read), "{read}");
    }
    assert_eq!(
        ["stats_keys_sent", "stats_moves_failed"].map(|field| cluster_count(&mut client, field)),
        [6, 0]
    );
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_large_value_that_is_edited_together_with_another_key_arrives_equal() {
    let etcd = Etcd::start();
    let first = joining(&etcd.url, LONG_LEASE, &["--cluster-move-share", "50"]);
    let (mut client, filler) = (first.connect(), "x".repeat(1000));
    on_owners(
        [&first],
        &Vec::from_iter((0..400).map(|number| format!("RPUSH {{foo}}queue {number}{filler}"))),
    );
    let second = joining(&etcd.url, LONG_LEASE, &[]);
    let moves = ["LMOVE {foo}queue {foo}taken LEFT LEFT", "LMOVE {foo}taken {foo}queue LEFT RIGHT"];
    let count =
        moves.iter().cycle().take_while(|command| !client.run(command).to_string().starts_with('-')).count();
    let mut other = second.connect();
    other.check("LINDEX {foo}queue 0", &format!("'{}{filler}'", count.div_ceil(2) % 400));
    other.check("LLEN {foo}queue", &(400 - count % 2).to_string());
    other.check("LLEN {foo}taken", &(count % 2).to_string());
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_flush_during_a_move_leaves_no_copy() {
    let etcd = Etcd::start();
    let first = joining(&etcd.url, LONG_LEASE, &["--cluster-move-share", "1"]);
    store_ballast([&first], BALLAST);
    let second = joining(&etcd.url, LONG_LEASE, &[]);
    eventually("some have arrived", || second.connect().run("DBSIZE").int() > 0);
    first.connect().check("FLUSHALL", "+OK");
    set_move_share([&first], 100);
    await_cluster([&first, &second]);
    second.connect().check("DBSIZE", "0");
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_move_that_fails_in_its_pause_leaves_the_old_owner_serving_and_is_made_again() {
    let etcd = Etcd::start();
    let first = joining(&etcd.url, LONG_LEASE, &[]);
    let (mut client, mut in_transaction) = (first.connect(), first.connect());
    client.check("SET foo 1", "+OK");
    in_transaction.check("MULTI", "+OK");
    in_transaction.check("INCR foo", "+QUEUED");
    let (second, cable) = behind_a_cable(&etcd);
    // Once the receiver knows of the move, it says OK to LESSONS, BEGIN, DATA and SYNC, and then nothing to END.
    eventually("the move is planned", || cluster_count(&mut second.connect(), "slots_moving") > 0);
    let failures = |client: &mut Client| cluster_count(client, "stats_moves_failed");
    cable.await_stall();
    cable.cut();
    cable.stall_after(4 * "+OK\r\n".len());
    let mut observer = first.connect();
    eventually("the slots are paused", || cluster_count(&mut observer, "my_slots_served") == 8192);
    in_transaction.check("EXEC", "[2]");
    client.check("DEL foo", "1");
    client.check("SET {foo}later v", "+OK");
    eventually("it is counted", || failures(&mut observer) >= 2);
    cable.release();
    await_cluster([&first, &second]);
    second.connect().check("MGET foo {foo}later", "[nil 'v']");
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_receiver_without_room_is_named_and_a_node_leaves_in_time_all_the_same() {
    let etcd = Etcd::start();
    let mut first = joining(&etcd.url, LONG_LEASE, &["--cluster-drain-timeout", "1"]);
    let mut client = first.connect();
    (0..40).for_each(|number| drop(client.call(&["SET", &format!("{{foo}}{number}"), &"x".repeat(500_000)])));
    let second = joining(&etcd.url, LONG_LEASE, &["--maxmemory", "8mb", "--maxmemory-policy", "noeviction"]);
    eventually("the giver says why", || first.log().contains("-OOM"));
    client.check("STRLEN {foo}39", "500000");
    first.signal("TERM");
    assert_eq!(first.wait().code(), Some(1));
    assert!(first.log().contains("no progress for cluster-drain-timeout"));
    await_cluster([&second]);
    second.connect().check("DBSIZE", "0");
}

#[needs("etcd", "etcdctl")]
#[test]
fn sigterm_and_shutdown_hand_all_keys_over_whatever_the_share() {
    let etcd = Etcd::start();
    let start =
        || joining(&etcd.url, LONG_LEASE, &["--cluster-move-share", "1", "--cluster-drain-timeout", "5"]);
    let mut nodes = [start(), start(), start()];
    await_cluster(&nodes);
    store_ballast(&nodes, BALLAST);
    stop(&mut nodes[0]);
    nodes[1].connect().send("SHUTDOWN");
    assert!(nodes[1].wait().success());
    await_cluster([&nodes[2]]);
    assert_eq!(ballast_left([&nodes[2]], BALLAST), BALLAST);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_drain_that_makes_progress_outlasts_its_timeout() {
    let etcd = Etcd::start();
    let mut first = joining(&etcd.url, LONG_LEASE, &["--cluster-drain-timeout", "2"]);
    let (second, cable) = behind_a_cable(&etcd);
    cable.release();
    await_cluster([&first, &second]);
    store_ballast([&first, &second], BALLAST);
    cable.stall_after(0);
    first.signal("TERM");
    // Each reply lets one more step go.
    for _ in 0..30 {
        std::thread::sleep(std::time::Duration::from_millis(100));
        cable.stall_after("+OK\r\n".len());
    }
    assert!(!first.has_ended());
    cable.release();
    assert!(first.wait().success());
    await_cluster([&second]);
    assert_eq!(ballast_left([&second], BALLAST), BALLAST);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_move_that_does_not_fit_leaves_the_receiver_room_for_its_own_writes() {
    let etcd = Etcd::start();
    let mut first = joining(&etcd.url, LONG_LEASE, &["--cluster-drain-timeout", "2"]);
    let second = joining(&etcd.url, LONG_LEASE, &["--maxmemory", "8mb"]);
    await_cluster([&first, &second]);
    let (mut client, value) = (second.connect(), "x".repeat(200_000));
    on_owners([&first], &Vec::from_iter((0..60).map(|number| format!("SET {{bar}}{number} {value}"))));
    first.signal("TERM");
    while !first.has_ended() {
        client.check("SET foo v", "+OK");
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert!(first.log().contains("-OOM"));
}

#[needs("etcd", "etcdctl")]
#[test]
fn values_that_fit_only_when_compressed_all_arrive() {
    let etcd = Etcd::start();
    let first = joining(&etcd.url, LONG_LEASE, &["--rule", "* compress", "--cluster-move-share", "100"]);
    let value = |number: usize| {
        (0..400).map(|field| format!("field-{field}:{},", number % (field + 1))).collect::<String>()
    };
    let tags = |number: usize| if number.is_multiple_of(2) { " TAGS 1 t" } else { "" };
    let set = |number| format!("XSET {{foo}}{number} {} EX 600{}", value(number), tags(number));
    on_owners([&first], &Vec::from_iter((0..2400).map(set)));
    let second = joining(&etcd.url, LONG_LEASE, &["--rule", "* compress", "--maxmemory", "6mb"]);
    await_cluster([&first, &second]);
    let mut client = second.connect();
    client.check("DBSIZE", "2400");
    [1234, 2345]
        .into_iter()
        .for_each(|number| client.check(&format!("GET {{foo}}{number}"), &format!("'{}'", value(number))));
}

#[needs("etcd", "etcdctl")]
#[test]
fn steps_that_are_no_part_of_a_move_are_refused() {
    let etcd = Etcd::start();
    let first = joining(&etcd.url, LONG_LEASE, &[]);
    first.connect().check("SET foo kept", "+OK");
    let (second, _cable) = behind_a_cable(&etcd);
    let mut client = second.connect();
    eventually("the move is planned", || cluster_count(&mut client, "slots_moving") > 0);
    let map: serde_json::Value =
        serde_json::from_str(&etcd.control("get --print-value-only /herdless/map")).unwrap();
    let step = format!(
        "CLUSTER IMPORT {} {} 999",
        map["moves"][0]["since"],
        map["moves"][0]["from"].as_str().unwrap()
    );
    let unknown = "-ERR this node expects no such step of a move";
    client.check("CLUSTER IMPORT -1 nobody 1 BEGIN", "-TRYAGAIN That move is not in this node's map");
    client.check(&format!("{step} END 1"), unknown);
    client.check(&format!("{step} BEGIN"), "+OK");
    client.check(&format!("{step} DATA 5 bytes"), unknown);
    client.check(&format!("{step} END -1"), "-ERR value is not an integer or out of range");
    // The removal of `bar`, which is not moving.
    let frame = b"\x0b\0\0\0\0\0\0\0\x03\0\0\x03\0\0\0bar\0";
    let words: Vec<&[u8]> =
        step.split(' ').chain(["DATA", "0"]).map(str::as_bytes).chain([&frame[..]]).collect();
    assert!(client.call(&words).to_string().contains("not a whole key of the slots that are moving"));
    first.connect().check("GET foo", "'kept'");
}

#[needs("etcd", "etcdctl")]
#[test]
fn what_auto_protect_has_learned_moves_with_the_slots() {
    let etcd = Etcd::start();
    let first = joining(&etcd.url, LONG_LEASE, &[]);
    let mut client = first.connect();
    assert!(!protects_pages(&mut client));
    teach_pages(&mut client);
    let second = joining(&etcd.url, LONG_LEASE, &[]);
    eventually("the slot has moved", || client.run("EXISTS foo").to_string() == moved("foo", &second));
    assert!(protects_pages(&mut second.connect()));
}
