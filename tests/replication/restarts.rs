//! Stopping and starting a primary or a replica, with default settings.

use std::path::Path;

use herdless_testkit::{
    Cable, Process, await_field, await_replica, contents, eventually, free_port, herdless_binary,
};

use super::Node;
use crate::harness::transcript;

fn start(port: u16, dir: &Path, flags: &[&str]) -> Process {
    Process::on_port(&herdless_binary(), port, &[&["--dir", dir.to_str().unwrap()], flags].concat())
}

fn stop(mut server: Process) {
    server.signal("TERM");
    assert!(server.wait().success(), "{}", server.log());
}

fn assert_equal(primary: &Process, replica: &Process, syncs: [&str; 2]) {
    await_replica(&mut primary.connect(), &mut replica.connect());
    assert_eq!(contents(&mut replica.connect()), contents(&mut primary.connect()));
    assert_eq!(replica.connect().run("CONFIG GET rule"), primary.connect().run("CONFIG GET rule"));
    assert_eq!(["sync_full", "sync_partial_ok"].map(|field| primary.connect().info(field)), syncs);
}

#[test]
fn after_a_clean_restart_of_either_side_the_replica_resumes() {
    let (dirs, ports) = ([(); 2].map(|()| tempfile::tempdir().unwrap()), [free_port(), free_port()]);
    let follow = ["--replicaof", "127.0.0.1", &ports[0].to_string(), "--rule", "own* GRACE 1"];
    let (primary, replica) = (start(ports[0], dirs[0].path(), &[]), start(ports[1], dirs[1].path(), &follow));
    await_replica(&mut primary.connect(), &mut replica.connect());
    transcript(
        &mut primary.connect(),
        "RPUSH list a => 1 \n RPUSH brief a => 1 \n PEXPIRE brief 20 => 1 \n SET gone v => +OK",
    );
    stop(primary);
    let primary = start(ports[0], dirs[0].path(), &["--rule", "new* GRACE 2"]);
    eventually("the list has expired", || primary.connect().run("EXISTS brief").int() == 0);
    transcript(&mut primary.connect(), "RPUSH list b => 2 \n RPUSH brief b => 1");
    assert_equal(&primary, &replica, ["0", "1"]);
    stop(replica);
    transcript(&mut primary.connect(), "RPUSH list c => 3 \n DEL gone => 1");
    let replica = start(ports[1], dirs[1].path(), &follow);
    assert_equal(&primary, &replica, ["0", "2"]);
    // Its dump lacks what the primary has answered since.
    stop(replica);
    drop(primary);
    assert_eq!(start(ports[1], dirs[1].path(), &follow).connect().info("slave_priority"), "0");
}

#[test]
fn a_dump_that_is_loaded_twice_cannot_pass_for_the_history_that_followed_it() {
    let (dir, port, flags) = (tempfile::tempdir().unwrap(), free_port(), ["--save", "3600 1"]);
    let (primary, cable) = (start(port, dir.path(), &flags), Cable::to(port));
    let replica = Process::herdless(&["--replicaof", "127.0.0.1", &cable.port.to_string()]);
    assert_equal(&primary, &replica, ["1", "0"]);
    stop(primary);
    let primary = start(port, dir.path(), &flags);
    primary.connect().check("SET k first", "+OK");
    assert_equal(&primary, &replica, ["0", "1"]);
    replica.signal("STOP");
    drop(primary);
    let primary = start(port, dir.path(), &flags);
    primary.connect().check("SET j a-value-that-takes-the-offset-further-than-before", "+OK");
    replica.signal("CONT");
    assert_equal(&primary, &replica, ["1", "0"]);
}

#[test]
fn shutdown_waits_ten_seconds_for_a_replica_unless_it_is_aborted_or_now() {
    for ending in ["release", "time", "now"] {
        let mut primary = Node::start("--write-acks 0");
        let cable = Cable::to(primary.port());
        let mut replica = primary.replica_through(cable.port, "");
        cable.stall_after(0);
        primary.says("SET k v => +OK");
        let mut asker = primary.server.connect();
        asker.send("SHUTDOWN");
        await_field(&mut primary.client, "paused_actions", "write");
        primary.says("SHUTDOWN ABORT => +OK \n SET k w => +OK");
        asker.expect("-ERR Errors trying to SHUTDOWN. Check logs.");
        asker.send("SHUTDOWN");
        await_field(&mut primary.client, "paused_actions", "write");
        primary.server.advance(9999);
        primary.says("GET k => 'w'");
        match ending {
            "release" => cable.release(),
            "time" => primary.server.advance(1),
            _ => primary.client.send("SHUTDOWN NOW"),
        }
        asker.expect_closed();
        replica.says(if ending == "release" { "GET k => 'w'" } else { "GET k => nil" });
    }
}

#[test]
fn shutdown_timeout_sets_that_wait() {
    let mut primary = Node::start("--write-acks 0 --shutdown-timeout 2");
    let cable = Cable::to(primary.port());
    let _replica = primary.replica_through(cable.port, "");
    cable.stall_after(0);
    primary.says("SET k v => +OK");
    let mut asker = primary.server.connect();
    asker.send("SHUTDOWN");
    await_field(&mut primary.client, "paused_actions", "write");
    primary.server.advance(2000);
    asker.expect_closed();
}

#[test]
fn a_full_sync_that_is_cut_leaves_the_old_keys() {
    let (mut primary, mut replica) = (Node::start(""), Node::start(""));
    primary.says("SETRANGE new 2000000 x => 2000001");
    let cable = Cable::to(primary.port());
    cable.stall_after(1_000_000);
    replica.says(&format!("SET old v => +OK \n REPLICAOF 127.0.0.1 {} => +OK", cable.port));
    cable.await_stall();
    await_field(&mut replica.client, "slave_priority", 0);
    replica.says("KEYS * => ['old']");
    cable.cut();
    await_field(&mut replica.client, "master_sync_in_progress", 0);
    replica.says("KEYS * => ['old']");
    cable.release();
    primary.feed(&mut replica);
    replica.says("KEYS * => ['new']");
    eventually("it is a candidate again", || {
        replica.server.advance(100);
        primary.says("SET k v => +OK");
        replica.client.info("slave_priority") == "100"
    });
}
