//! `CLIENT PAUSE` and `WAIT`.

use crate::harness::{Simulated, transcript};

#[test]
fn a_pause_of_writes_holds_them_in_order_until_it_is_ended() {
    let server = Simulated::start("");
    let [mut admin, mut writer, mut transaction] = [(); 3].map(|()| server.connect());
    transcript(&mut transaction, "MULTI => +OK \n INCR t => +QUEUED");
    transcript(&mut admin, "SET brief v PX 5 => +OK \n CLIENT PAUSE 60000 WRITE => +OK");
    writer.send_bytes(b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\n*2\r\n$4\r\nINCR\r\n$1\r\nk\r\nINCR k\r\n");
    writer.expect("nil");
    transaction.send_bytes(b"EXEC\r\n");
    server.await_info("blocked_clients", 2);
    let mut others = ["PUBLISH news x", "EVAL 'return 0' 0"].map(|command| server.blocked_in(command));
    server.advance(1000);
    transcript(&mut admin, "MGET k t => [nil nil] \n EVAL_RO 'return 1' 0 => 1 \n DBSIZE => 1");
    assert_eq!(admin.info("paused_actions"), "write");
    admin.check("CLIENT UNPAUSE", "+OK");
    ["1", "2"].iter().for_each(|reply| writer.expect(reply));
    transaction.expect("[1]");
    others.iter_mut().for_each(|other| other.expect("0"));
}

#[test]
fn a_pause_of_everything_ends_with_its_time() {
    let server = Simulated::start("");
    let [mut admin, mut reader] = [(); 2].map(|()| server.connect());
    let seconds = admin.run("TIME").items()[0].text().parse::<u64>().unwrap();
    admin.check("CLIENT PAUSE 5000", "+OK");
    reader.send("TIME");
    server.advance(4000);
    server.advance(1000);
    assert_eq!(reader.read().items()[0].text(), (seconds + 5).to_string());
}

#[test]
fn wait_finds_no_replica() {
    let server = Simulated::start("");
    transcript(
        &mut server.connect(),
        "WAIT 0 0 => 0
         WAIT 1 -1 => -ERR timeout is negative
         WAIT 1 x => -ERR timeout is not an integer or out of range
         EVAL \"return redis.call('wait', 1, 0)\" 0 => 0",
    );
    let mut waiter = server.blocked_in("WAIT 1 100");
    server.advance(100);
    waiter.expect("0");
}

#[test]
fn a_pause_of_writes_lets_a_script_without_writes_run_and_nothing_expire() {
    let server = Simulated::start("");
    let mut client = server.connect();
    let script = "#!lua flags=no-writes\nreturn redis.call('exists', KEYS[1])";
    let digest = client.call(&["SCRIPT", "LOAD", script]).text().to_owned();
    transcript(&mut client, "SET brief v PX 5 => +OK \n CLIENT PAUSE 2000 WRITE => +OK");
    server.advance(1000);
    assert_eq!(client.call(&["EVAL", script, "1", "brief"]).to_string(), "0");
    transcript(&mut client, &format!("MULTI => +OK \n EVALSHA {digest} 1 brief => +QUEUED \n EXEC => [0]"));
    transcript(&mut client, "GET brief => nil \n DBSIZE => 1");
    assert_eq!(client.info("expired_keys"), "0");
    server.advance(1000);
    transcript(&mut client, "GET brief => nil \n DBSIZE => 0");
}

#[test]
fn a_wait_can_be_unblocked() {
    let server = Simulated::start("");
    let [mut admin, mut waiter] = [(); 2].map(|()| server.connect());
    let id = waiter.run("CLIENT ID");
    for (how, reply) in [("TIMEOUT", "0"), ("ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK")] {
        server.await_info("blocked_clients", 0);
        waiter.send("WAIT 1 0");
        server.await_info("blocked_clients", 1);
        admin.check(&format!("CLIENT UNBLOCK {id} {how}"), "1");
        waiter.expect(reply);
    }
}
