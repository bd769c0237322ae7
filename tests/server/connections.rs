//! Connection and server commands.

use crate::harness::{Simulated, transcript};

#[test]
fn hello_and_info_say_what_clients_look_for() {
    let server = Simulated::start("");
    let mut c = server.connect();
    let hello = c.run("HELLO 3 SETNAME app");
    assert_eq!(
        ["server", "version", "herdless_version"].map(|field| hello.field(field).text()),
        ["redis", "7.4.0", herdless::VERSION]
    );
    assert_eq!([c.info("redis_version"), c.info("maxmemory_policy")], ["7.4.0", "volatile-lru"]);
    assert!(c.info("maxmemory").parse::<u64>().unwrap() > 0);
    transcript(
        &mut c,
        "SELECT 3 => +OK\n SET k v => +OK\n CLIENT GETNAME => 'app'\n MULTI => +OK\n RESET => +RESET\n CLIENT GETNAME => nil\n GET k => nil",
    );
    assert_eq!(c.info("db3"), "keys=1,expires=0,avg_ttl=0,subexpiry=0");
    c.check("QUIT", "+OK");
    c.expect_closed();
}

#[test]
fn clients_can_be_listed_and_killed() {
    let server = Simulated::start("");
    let [mut c, mut victim] = [(); 2].map(|()| server.connect());
    transcript(
        &mut victim,
        "CLIENT SETINFO lib-name mine => +OK\n CLIENT SETNAME 'a b' => -ERR Client names cannot contain spaces, newlines or special characters.",
    );
    let id = victim.run("CLIENT ID");
    let line = c.run(&format!("CLIENT LIST ID {id}")).text();
    assert!(line.contains(" cmd=client|id ") && line.contains(" lib-name=mine "), "{line}");
    c.check("CLIENT KILL TYPE normal", "1");
    victim.expect_closed();
    c.check("CLIENT KILL 127.0.0.1:1", "-ERR No such client");
}

#[test]
fn config_set_changes_all_or_nothing() {
    let server = Simulated::start("");
    let mut c = server.connect();
    transcript(
        &mut c,
        "CONFIG SET MaxMemory 1gb lease-time 500 => +OK
         CONFIG SET lease-time 7 maxmemory lots => -ERR CONFIG SET failed (possibly related to argument 'maxmemory') - argument must be a memory value
         CONFIG SET port 1 => -ERR CONFIG SET failed (possibly related to argument 'port') - can't set immutable config
         CONFIG SET max-lease-time 9 => -ERR CONFIG SET failed (possibly related to argument 'max-lease-time') - lease-time is over max-lease-time (9)
         CONFIG GET maxmemory lease-* => ['maxmemory' '1073741824' 'lease-time' '500']",
    );
    assert_eq!(server.connect().run("XGET k").items()[4].int(), 500);
}

#[test]
fn statistics_count_commands_and_errors_until_reset() {
    let server = Simulated::start("");
    let mut c = server.connect();
    c.check("SET k v", "+OK");
    c.check("INCR k", "-ERR value is not an integer or out of range");
    c.check("INCR", "-ERR wrong number of arguments for 'incr' command");
    c.check("GET k", "'v'");
    c.prepare("GET absent");
    assert_eq!(c.info("cmdstat_incr"), "calls=1,usec=0,usec_per_call=0.00,rejected_calls=1,failed_calls=1");
    assert_eq!(
        ["errorstat_ERR", "keyspace_hits", "keyspace_misses"].map(|field| c.info(field)),
        ["count=2", "1", "1"]
    );
    c.check("CONFIG RESETSTAT", "+OK");
    assert_eq!(c.info("keyspace_hits"), "0");
}

#[test]
fn monitor_and_slowlog_show_commands_as_text() {
    let server = Simulated::start("--slowlog-log-slower-than 0");
    let [mut c, mut monitor] = [(); 2].map(|()| server.connect());
    monitor.check("MONITOR", "+OK");
    assert_eq!(c.call(&["SET", "k", "a\r\n\"b"]).text(), "OK");
    let line = monitor.read().text();
    assert!(
        line.starts_with("1893456000.000000 [0 127.0.0.1:") && line.ends_with(r#"] "SET" "k" "a\r\n\"b""#),
        "{line}"
    );
    c.prepare(&format!("ECHO {}", "x".repeat(130)));
    let logged = c.run("SLOWLOG GET 1").items()[0].items()[3].to_string();
    assert_eq!(logged, format!("['ECHO' '{}... (2 more bytes)']", "x".repeat(128)));
}

#[test]
fn the_stampede_commands_route_as_writes_with_their_key_first() {
    let server = Simulated::start("");
    let mut c = server.connect();
    for command in c.run("COMMAND INFO xget lease xset xsetnil xrenew xrelease xstale").items() {
        let [_, _, flags, first, last, step, ..] = command.items() else { panic!("{command}") };
        assert_eq!((flags.items()[0].text(), first.int(), last.int(), step.int()), ("write".into(), 1, 1, 1));
    }
    c.check("COMMAND GETKEYS MSETEX 2 a 1 b 2 NX", "['a' 'b']");
}
