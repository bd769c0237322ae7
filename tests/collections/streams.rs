use herdless_testkit::{Client, Process};

use crate::harness::{START_MS, Simulated, transcript};

fn with_group() -> (Simulated, Client) {
    let server = Simulated::start("");
    let mut client = server.connect();
    client.check("XGROUP CREATE key group $ MKSTREAM", "+OK");
    (server, client)
}

#[test]
fn automatic_ids_follow_the_clock_and_never_go_back() {
    let (server, mut client) = with_group();
    for (jump, ms, sequence) in [(0, 0, 0), (0, 0, 1), (7, 7, 0), (-5000, 7, 1)] {
        server.jump_wall_clock(jump);
        client.check("XADD key * a b", &format!("'{}-{sequence}'", START_MS + ms));
    }
    transcript(
        &mut client,
        "XADD key 9999999999999-18446744073709551615 a b => '9999999999999-18446744073709551615'
         XADD key MAXLEN 0 * a b => '10000000000000-0'
         TYPE key => +stream
         XSETID key 18446744073709551615-18446744073709551615 => +OK
         XADD key * a b => -ERR The stream has exhausted the last possible ID, unable to add more items",
    );
}

#[test]
fn every_waiting_reader_gets_what_came_after_it_began() {
    let (server, mut writer) = with_group();
    writer.check("XADD key 1 old entry", "'1-0'");
    let mut readers =
        ["key $", "other key $ 1"].map(|rest| server.blocked_in(&format!("XREAD BLOCK 0 STREAMS {rest}")));
    let mut ahead = server.blocked_in("XREAD BLOCK 1500 STREAMS key 9");
    transcript(
        &mut writer,
        "SET key string => +OK
         DEL key => 1
         MULTI => +OK
         XADD key 2 a b => +QUEUED
         XADD key 3 c d => +QUEUED
         EXEC => ['2-0' '3-0']",
    );
    readers.iter_mut().for_each(|reader| reader.expect("[['key' [['2-0' ['a' 'b']] ['3-0' ['c' 'd']]]]]"));
    server.advance(1501);
    ahead.expect("*nil");
}

#[test]
fn waiting_consumers_take_turns() {
    let (server, mut writer) = with_group();
    let consumers = ["ann", "bob"]
        .map(|name| server.blocked_in(&format!("XREADGROUP GROUP group {name} BLOCK 0 STREAMS key >")));
    for (id, mut consumer) in (1..).zip(consumers) {
        writer.prepare(&format!("XADD key {id} a b"));
        consumer.expect(&format!("[['key' [['{id}-0' ['a' 'b']]]]]"));
    }
    writer.check("XPENDING key group", "[2 '1-0' '2-0' [['ann' '1'] ['bob' '1']]]");
}

#[test]
fn a_consumer_stops_waiting_when_its_stream_or_group_goes() {
    let no_group = "-NOGROUP No such key 'key' or consumer group 'group' in XREADGROUP with GROUP option";
    let wrong_type = "-WRONGTYPE Operation against a key holding the wrong kind of value";
    let (server, mut writer) = with_group();
    for (command, reply) in [
        ("DEL key", no_group),
        ("XGROUP DESTROY key group", no_group),
        ("RENAME key other", no_group),
        ("FLUSHALL", no_group),
        ("SWAPDB 0 1", no_group),
        ("PEXPIRE key 10", no_group),
        ("SET key string", wrong_type),
    ] {
        writer.prepare("DEL key");
        writer.check("XGROUP CREATE key group $ MKSTREAM", "+OK");
        let mut consumer = server.blocked_in("XREADGROUP GROUP group ann BLOCK 0 STREAMS key >");
        assert_eq!(writer.info("total_blocking_keys_on_nokey"), "1");
        writer.prepare(command);
        server.advance(200);
        consumer.expect(reply);
    }
    assert!(writer.info_in("commandstats", "cmdstat_xreadgroup").ends_with("failed_calls=7"));
}

#[test]
fn an_entry_can_be_claimed_once_it_has_been_idle_long_enough() {
    let (server, mut client) = with_group();
    client.prepare("XADD key 1 a b");
    client.prepare("XREADGROUP GROUP group ann STREAMS key >");
    server.advance(499);
    client.check("XAUTOCLAIM key group bob 500 -", "['0-0' [] []]");
    server.advance(1);
    transcript(
        &mut client,
        "XPENDING key group IDLE 500 - + 9 => [['1-0' 'ann' 500 1]]
         XCLAIM key group bob 500 1 => [['1-0' ['a' 'b']]]
         XPENDING key group - + 9 => [['1-0' 'bob' 0 2]]
         XINFO CONSUMERS key group => [['name' 'ann' 'pending' 0 'idle' 500 'inactive' 500] ['name' 'bob' 'pending' 1 'idle' 0 'inactive' 0]]",
    );
}

#[test]
fn no_name_of_a_group_or_consumer_hides_a_key_from_access_control() {
    let (_server, mut client) = with_group();
    transcript(
        &mut client,
        "COMMAND GETKEYS XREADGROUP COUNT 1 GROUP STREAMS STREAMS STREAMS a b > > => ['a' 'b']
         ACL SETUSER limited on nopass ~mine* +@stream => +OK
         AUTH limited any => +OK",
    );
    let reply = client.run("XREADGROUP COUNT 1 GROUP STREAMS mine STREAMS key >").to_string();
    assert!(reply.starts_with("-NOPERM"), "{reply}");
}

#[test]
fn newer_options_are_refused_by_name() {
    transcript(
        &mut with_group().1,
        "XADD key IDMP producer 1 * a b => -ERR herdless does not support XADD IDMP
         XREADGROUP GROUP group ann CLAIM 5 STREAMS key > => -ERR herdless does not support XREADGROUP CLAIM; use XAUTOCLAIM",
    );
}

#[test]
fn entries_and_pending_entries_are_counted_and_given_back() {
    let server = Process::herdless(&["--threads", "1"]);
    let client = &mut server.connect();
    client.check("XGROUP CREATE key group 0 MKSTREAM", "+OK");
    let used = |client: &mut Client| client.info("used_memory").parse::<i64>().unwrap();
    let empty = used(client);
    (1..=5000).for_each(|id| client.send(&format!("XADD key {id} a-long-field-name 0123456789")));
    (1..=5000).for_each(|id| client.expect(&format!("'{id}-0'")));
    let entries = used(client) - empty;
    assert!((14 * 5000..22 * 5000).contains(&entries), "{entries} bytes");
    client.prepare("XREADGROUP GROUP group ann STREAMS key >");
    let pending = used(client) - empty - entries;
    assert!((64 * 5000..70 * 5000).contains(&pending), "{pending} bytes");
    client.check("XTRIM key MAXLEN 0 DELREF", "5000");
    assert!(used(client) - empty < 1000, "{} bytes are left", used(client) - empty);
}
