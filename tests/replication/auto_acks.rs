//! `write-acks auto`, the default.

use herdless_testkit::{Cable, await_field, eventually};

use super::Node;

/// Sends a write, and returns once it is made and still unanswered.
fn unanswered(primary: &mut Node, key: &str) -> herdless_testkit::Client {
    let mut writer = primary.server.connect();
    writer.send(&format!("SET {key} v"));
    eventually("the write is made", || primary.client.call(&["EXISTS", key]).int() == 1);
    eventually("it waits", || primary.client.info("clients_in_timeout_table") == "1");
    assert!(!writer.has_input());
    writer
}

/// The last tenth of the time-out counts from when the server sees that the rest is over.
fn time_out(primary: &Node, writer: &mut herdless_testkit::Client) {
    primary.server.advance(900);
    assert!(!writer.has_input());
    eventually("the write is answered", || {
        primary.server.advance(100);
        writer.has_input()
    });
}

#[test]
fn a_primary_that_was_frozen_does_not_blame_its_replica() {
    let mut primary = Node::start("");
    let cable = Cable::to(primary.port());
    let mut replica = primary.replica_through(cable.port, "");
    cable.stall_after(0);
    let mut writer = unanswered(&mut primary, "k");
    primary.server.advance(5000);
    primary.says("PING => +PONG \n PING => +PONG");
    assert!(!writer.has_input());
    cable.release();
    writer.expect("+OK");
    replica.says("GET k => 'v'");
}

#[test]
fn a_write_waits_for_a_replica_in_sync_but_only_once_for_one_that_is_late() {
    let mut primary = Node::start("");
    primary.says("CONFIG GET write-acks => ['write-acks' 'auto'] \n SET alone v => +OK");
    let cable = Cable::to(primary.port());
    let (mut late, mut prompt) = (primary.replica_through(cable.port, ""), primary.replica(""));
    cable.stall_after(0);
    let mut writer = unanswered(&mut primary, "first");
    primary.feed(&mut prompt);
    time_out(&primary, &mut writer);
    writer.expect("+OK");
    primary.says("DEL first => 1");
    prompt.says("EXISTS first => 0");
    cable.release();
    primary.says("WAIT 2 0 => 2 \n SET second v => +OK");
    late.says("EXISTS first second => 1");
    cable.stall_after(0);
    let mut writer = unanswered(&mut primary, "third");
    cable.release();
    writer.expect("+OK");
    assert_eq!(primary.client.info("unconfirmed_writes"), "0");
}

#[test]
fn nobody_waits_for_a_replica_that_has_gone_or_cannot_be_promoted() {
    let mut primary = Node::start("");
    let cables = [(); 2].map(|()| Cable::to(primary.port()));
    let _never_promoted = primary.replica_through(cables[0].port, "--replica-priority 0");
    cables[0].stall_after(0);
    primary.says("SET k v => +OK");
    let _other = primary.replica_through(cables[1].port, "");
    cables[1].stall_after(0);
    let mut writer = unanswered(&mut primary, "j");
    cables[1].cut();
    writer.expect("+OK");
}

#[test]
fn a_replica_that_was_frozen_is_no_candidate_until_it_hears_from_its_primary_again() {
    let mut primary = Node::start("");
    let mut replica = primary.replica("--replica-priority 7");
    assert_eq!(replica.client.info("slave_priority"), "7");
    replica.server.advance(1000);
    assert_eq!(replica.client.info("slave_priority"), "0");
    // What comes at once may have waited in the socket.
    primary.says("SET k 1 => +OK");
    assert_eq!(replica.client.info("slave_priority"), "0");
    for _ in 0..2 {
        replica.server.advance(500);
        primary.says("SET k 2 => +OK \n SET k 3 => +OK");
    }
    await_field(&mut replica.client, "slave_priority", 7);
}

#[test]
fn a_write_that_a_demotion_overtakes_is_not_answered_as_made() {
    let (mut primary, other) = (Node::start(""), Node::start(""));
    let cable = Cable::to(primary.port());
    let _replica = primary.replica_through(cable.port, "");
    cable.stall_after(0);
    let mut writer = unanswered(&mut primary, "k");
    primary.says(&format!("REPLICAOF 127.0.0.1 {} => +OK", other.port()));
    time_out(&primary, &mut writer);
    assert!(writer.read().to_string().starts_with("-NOREPLICAS"));
}

#[test]
fn a_primary_that_sentinel_has_replaced_answers_no_more_writes() {
    let mut primary = Node::start("");
    let (mut copy, mut heir) = (primary.replica(""), primary.replica(""));
    copy.says("REPLICAOF NO ONE => +OK");
    await_field(&mut primary.client, "connected_slaves", 1);
    primary.says("SET k v => +OK");
    heir.says("CLIENT SETNAME sentinel-1234abcd-cmd => +OK \n REPLICAOF NO ONE => +OK");
    await_field(&mut primary.client, "connected_slaves", 0);
    assert!(primary.client.run("DEL k").to_string().starts_with("-NOREPLICAS"));
    // Sentinel has called its failover off.
    primary.server.advance(30_000);
    eventually("writes go on", || primary.client.run("SET k v").to_string() == "+OK");
}
