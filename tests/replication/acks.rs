//! `WAIT`, `write-acks` and `min-replicas-to-write`.

use herdless_testkit::{Cable, Client, await_field, encode, eventually};

use super::{Node, token};

const UNCONFIRMED: &str = "-NOREPLICAS Too few replicas confirmed this write in time. It was made here, but a failover may undo it.";

fn stalled(flags: &str) -> (Node, Node, Cable) {
    let mut primary = Node::start(flags);
    let cable = Cable::to(primary.port());
    let replica = primary.replica_through(cable.port, "");
    cable.stall_after(0);
    (primary, replica, cable)
}

/// Sends a pipeline that ends by counting, and waits until it has run.
fn pipeline(primary: &mut Node, commands: &[&str]) -> Client {
    let mut client = primary.server.connect();
    let words = commands.iter().chain(&["INCR done"]).map(|command| command.split(' ').collect::<Vec<_>>());
    client.send_bytes(&words.flat_map(|words| encode(&words)).collect::<Vec<_>>());
    let line = format!("addr={} ", client.socket().local_addr().unwrap());
    eventually("the pipeline has run", || {
        primary
            .client
            .run("CLIENT LIST")
            .text()
            .lines()
            .any(|each| each.contains(&line) && each.contains("cmd=incr"))
    });
    client
}

#[test]
fn wait_counts_the_replicas_that_have_the_writes() {
    let (mut primary, mut replica, cable) = stalled("--write-acks 0");
    let _second = primary.replica("");
    primary.says("SET k v => +OK\n WAIT 1 0 => 1");
    let (mut patient, mut hasty) =
        (primary.server.blocked_in("WAIT 2 0"), primary.server.blocked_in("WAIT 2 50"));
    primary.server.advance(50);
    hasty.expect("1");
    cable.release();
    patient.expect("2");
    replica.says("GET k => 'v'");
    assert!(replica.client.run("WAIT 0 0").to_string().starts_with("-ERR WAIT cannot be used with replica"));
}

#[test]
fn a_write_is_answered_once_a_replica_has_it_and_holds_up_nobody_else() {
    let (mut primary, mut replica, cable) = stalled("--write-acks 1");
    let mut writer = pipeline(&mut primary, &["SET k v", "GET k", "DEL absent"]);
    let token = token(&mut primary.client, "page");
    primary.says(&format!(
        "GET k => 'v'
         XRENEW page {token} => 1
         XSET page text TOKEN {token} => 1
         EVAL \"return redis.call('get', 'k')\" 0 => 'v'
         INCR k => -ERR value is not an integer or out of range"
    ));
    assert!(!writer.has_input());
    cable.release();
    ["+OK", "'v'", "0", "1"].into_iter().for_each(|reply| writer.expect(reply));
    replica.says("GET done => '1'");
}

#[test]
fn each_unconfirmed_write_gets_an_error_in_its_place() {
    let (mut primary, _replica, _cable) = stalled("--write-acks 1 --write-acks-timeout 300");
    let script = "EVAL redis.call('del','x') 0";
    let commands = [
        "ECHO a",
        "SET k v",
        "GET k",
        "XSET j v",
        "XSTALE j",
        "XTAG DEL t",
        script,
        "MULTI",
        "DEL k",
        "EXEC",
        "PING",
    ];
    let mut writer = pipeline(&mut primary, &commands);
    primary.server.advance(299);
    primary.says("PING => +PONG");
    assert!(!writer.has_input());
    primary.server.advance(1);
    const NO: &str = UNCONFIRMED;
    ["'a'", NO, "'v'", NO, NO, NO, NO, "+OK", "+QUEUED", NO, "+PONG", NO]
        .into_iter()
        .for_each(|reply| writer.expect(reply));
    writer.check("GET done", "'1'");
    assert_eq!(primary.client.info("unconfirmed_writes"), "7");
}

#[test]
fn a_blocked_pop_waits_for_replicas_too_unless_it_times_out() {
    let (mut primary, mut replica, cable) = stalled("--write-acks 1");
    let (mut popper, mut idler) =
        (primary.server.blocked_in("BLPOP q 0"), primary.server.blocked_in("BLPOP other 0.1"));
    let mut pusher = pipeline(&mut primary, &["RPUSH q a b"]);
    primary.server.advance(100);
    idler.expect("*nil");
    assert!(!popper.has_input());
    cable.release();
    popper.expect("['q' 'a']");
    replica.says("LRANGE q 0 -1 => ['b']");
    pusher.expect("2");
}

#[test]
fn a_pipeline_shares_one_round_trip() {
    let mut primary = Node::start("--write-acks 1");
    let _replica = primary.replica("");
    primary.says("CONFIG RESETSTAT => +OK");
    primary.client.send_bytes(&encode(&["INCR", "n"]).repeat(200));
    (1..=200).for_each(|count| primary.client.expect(&count.to_string()));
    // A few more come by the replica's own clock.
    let acks: u32 =
        primary.client.info("cmdstat_replconf").split(['=', ',']).nth(1).unwrap().parse().unwrap();
    assert!((1..50).contains(&acks), "{acks}");
}

#[test]
fn min_replicas_to_write_refuses_writes_but_not_loads() {
    const REFUSED: &str = "-NOREPLICAS Not enough good replicas to write.";
    let mut primary = Node::start("--min-replicas-to-write 1");
    let token = token(&mut primary.client, "page");
    primary.says(&format!(
        "SET k v => {REFUSED}\n XSET k v => {REFUSED}\n GET k => nil\n XSET page v TOKEN {token} => 1"
    ));
    let replica = primary.replica("");
    primary.says("SET k v => +OK");
    drop(replica);
    await_field(&mut primary.client, "min_slaves_good_slaves", 0);
    primary.says(&format!("SET k v => {REFUSED}\n CONFIG SET min-slaves-to-write 0 => +OK\n SET k v => +OK"));
}
