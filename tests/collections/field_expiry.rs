use herdless_testkit::eventually;

use super::for_items;
use crate::harness::{Simulated, transcript};

#[test]
fn no_command_sees_a_field_after_its_last_millisecond() {
    let server = Simulated::start("");
    let mut client = server.connect();
    for (command, reply) in [
        ("HGET key short", "nil"),
        ("HGETALL key", "['long' '2']"),
        ("HLEN key", "1"),
        ("HRANDFIELD key -2", "['long' 'long']"),
        ("HSCAN key 0", "['0' ['long' '2']]"),
        ("HSETNX key short 5", "1"),
        ("HINCRBY key short 5", "5"),
        ("HDEL key short", "0"),
        ("HPERSIST key FIELDS 1 short", "[-2]"),
    ] {
        transcript(
            &mut client,
            "FLUSHALL => +OK \n HSET key short 1 long 2 => 2 \n HPEXPIRE key 5 FIELDS 1 short => [1]",
        );
        server.advance(5);
        client.check("HGET key short", "'1'");
        server.advance(1);
        client.check(command, reply);
    }
}

#[test]
fn fields_that_nobody_reads_are_freed_and_announced() {
    let server = Simulated::start("--notify-keyspace-events Ehg");
    let (mut client, mut listener) = (server.connect(), server.connect());
    for_items(&mut client, "HSETEX large PX 1000 FIELDS 1 {} value", 0..3000);
    for_items(&mut client, "HSETEX {} PX 2000 FIELDS 1 field value", 0..300);
    transcript(
        &mut client,
        "HSETEX moved PX 3000 FIELDS 1 a b => 1
         RENAME moved last => +OK
         MOVE last 2 => 1
         SWAPDB 1 2 => +OK
         HSET large stays 1 => 1",
    );
    let full: u64 = client.info("used_memory").parse().unwrap();
    for (expired, keys) in [(3000, "301"), (3300, "1")] {
        server.advance(1001);
        eventually("the sweep has come", || {
            server.jump_wall_clock(0);
            client.info("expired_subkeys") == expired.to_string()
        });
        client.check("DBSIZE", keys);
    }
    assert!(client.info("used_memory").parse::<u64>().unwrap() < full / 20);
    listener.prepare("PSUBSCRIBE __keyevent*");
    server.advance(1001);
    for event in ["hexpired", "del"] {
        listener.expect(&format!("['pmessage' '__keyevent*' '__keyevent@1__:{event}' 'last']"));
    }
}

#[test]
fn an_expired_field_trips_watch() {
    let server = Simulated::start("");
    let mut client = server.connect();
    transcript(&mut client, "HSET key a 1 b 2 => 2 \n HPEXPIRE key 5 FIELDS 1 a => [1] \n WATCH key => +OK");
    server.advance(6);
    transcript(&mut client, "HLEN key => 1 \n MULTI => +OK \n EXEC => *nil");
}

#[test]
fn a_volatile_policy_spares_a_lasting_key_whose_fields_expire() {
    let server = Simulated::start("--maxmemory 2mb --maxmemory-policy volatile-ttl");
    let (mut client, large) = (server.connect(), "v".repeat(100_000));
    client.check("HSETEX key EX 1 FIELDS 1 a b", "1");
    (0..40).for_each(|number| client.check(&format!("SET cached:{number} {large} EX 100"), "+OK"));
    let refused =
        (0..40).any(|number| client.run(&format!("SET {number} {large}")).to_string().starts_with("-OOM"));
    assert!(refused);
    transcript(&mut client, "HGET key a => 'b' \n TTL key => -1");
}
