//! Where pauses, blocked clients, scripts, saves and replicas meet.

use std::io::Read;

use herdless_testkit::{Cable, await_field, contents, encode, eventually};

use super::{Node, UNBLOCKED};

fn pipeline(commands: &[&str]) -> Vec<u8> {
    commands.iter().flat_map(|command| encode(&command.split(' ').collect::<Vec<_>>())).collect()
}

#[test]
fn a_client_pause_and_a_failover_neither_widen_nor_end_each_other() {
    let mut primary = Node::start("--write-acks 0");
    let cable = Cable::to(primary.port());
    let _replica = primary.replica_through(cable.port, "");
    cable.stall_after(0);
    primary.says("SET a 1 => +OK \n FAILOVER => +OK \n CLIENT PAUSE 100 => +OK");
    primary.server.advance(100);
    primary.says("PING => +PONG");
    let mut writer = primary.server.blocked_in("SET a 2");
    primary.says("CLIENT UNPAUSE => +OK \n GET a => '1'");
    assert_eq!(
        [primary.client.info("paused_actions"), primary.client.info("blocked_clients")],
        ["write", "1"]
    );
    primary.says("CLIENT PAUSE 100 WRITE => +OK \n FAILOVER ABORT => +OK \n GET a => '1'");
    assert_eq!(primary.client.info("paused_timeout_milliseconds"), "100");
    primary.server.advance(100);
    writer.expect("+OK");
}

#[test]
fn turning_write_acks_on_in_a_transaction_loses_no_reply() {
    let mut primary = Node::start("");
    let mut client = primary.server.connect();
    client.send_bytes(&pipeline(&[
        "GET a",
        "PING",
        "MULTI",
        "CONFIG SET write-acks 1",
        "SET a 1",
        "EXEC",
        "PING",
    ]));
    eventually("the transaction has run", || primary.client.run("EXISTS a").to_string() == "1");
    eventually("its time is up", || {
        primary.server.advance(1000);
        client.has_input()
    });
    ["nil", "+PONG", "+OK", "+QUEUED", "+QUEUED"].iter().for_each(|reply| client.expect(reply));
    assert!(client.read().to_string().starts_with("-NOREPLICAS"));
    client.expect("+PONG");
}

#[test]
fn a_command_that_waits_comes_after_the_confirmation_of_earlier_writes() {
    let mut primary = Node::start("--write-acks 1");
    let _replica = primary.replica("");
    let mut client = primary.server.connect();
    client.send_bytes(&pipeline(&["SET a 1", "BLPOP list 0", "SET a 2", "WAIT 1 0"]));
    client.expect("+OK");
    primary.server.await_info("blocked_clients", 1);
    primary.says("RPUSH list x => 1");
    ["['list' 'x']", "+OK", "1"].iter().for_each(|reply| client.expect(reply));
}

#[test]
fn a_blocked_consumer_never_looks_into_a_running_script() {
    let mut primary = Node::start("--busy-reply-threshold 0");
    let mut replica = primary.replica("");
    let script = "redis.call('exists', 's')
        redis.call('xgroup', 'create', 's', 'g', 0, 'mkstream')
        redis.call('xadd', 's', '*', 'f', 'v')
        for _ = 1, 20000 do redis.call('exists', 's') end
        return redis.call('del', 's')";
    for _ in 0..4 {
        primary.says("XGROUP CREATE s g 0 MKSTREAM => +OK \n PEXPIRE s 10 => 1");
        // Connections go to the two threads in turn, so this is on each of them in some round.
        let _other = primary.server.connect();
        let mut consumer = primary.server.blocked_in("XREADGROUP GROUP g c BLOCK 0 STREAMS s >");
        primary.server.jump_wall_clock(20);
        // The read expires the stream, and the script follows at once.
        primary.client.send_bytes(&[pipeline(&["EXISTS s"]), encode(&["EVAL", script, "0"])].concat());
        ["0", "1"].iter().for_each(|reply| primary.client.expect(reply));
        let reply = consumer.read().to_string();
        assert!(reply.starts_with("-NOGROUP") || reply.starts_with("-UNBLOCKED"), "{reply}");
    }
    primary.feed(&mut replica);
    assert_eq!(
        (contents(&mut replica.client), primary.syncs()),
        (contents(&mut primary.client), ["1".into(), "0".into()])
    );
}

#[test]
fn whoever_blocks_on_a_server_that_becomes_a_replica_is_unblocked() {
    let (mut node, other) = (Node::start(""), Node::start(""));
    let blocked = ["BRPOP list 0", "XREAD BLOCK 0 STREAMS s $", "WAIT 1 0"]
        .map(|command| node.server.blocked_in(command));
    node.says(&format!("REPLICAOF 127.0.0.1 {} => +OK", other.port()));
    for mut client in blocked {
        client.expect(UNBLOCKED);
        client.expect_closed();
    }
}

#[test]
fn a_copy_that_is_not_read_holds_up_no_save_and_no_replica_and_still_arrives_whole() {
    let dir = tempfile::tempdir().unwrap();
    let mut primary = Node::start(&format!("--dir {} --save 1 1", dir.path().display()));
    (0..32).for_each(|key| primary.client.prepare(&format!("SETRANGE k{key} 1000000 x")));
    let mut idler = primary.server.connect();
    idler.check("REPLCONF rdb-only 1 capa eof", "+OK");
    idler.send("SYNC");
    idler.socket().peek(&mut [0]).unwrap();
    primary.server.advance(1000);
    await_field(&mut primary.client, "rdb_saves", 1);
    primary.replica("").says("DBSIZE => 32");
    let mut copy = Vec::new();
    idler.socket().read_to_end(&mut copy).unwrap();
    let (mark, dump) = (&copy[5..45], &copy[47..copy.len() - 40]);
    assert!(copy.ends_with(mark));
    let other_dir = tempfile::tempdir().unwrap();
    std::fs::write(other_dir.path().join("dump.rdb"), dump).unwrap();
    Node::start(&format!("--dir {}", other_dir.path().display()))
        .says("DBSIZE => 32 \n STRLEN k31 => 1000001");
}
