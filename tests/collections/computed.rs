//! What the differential test cannot show about `SORT`, `LCS` and HyperLogLogs.

use std::thread;

use herdless_testkit::{Process, Reply, free_port, herdless_binary};

#[test]
fn sort_sees_the_keys_of_its_patterns_at_one_moment() {
    let server = Process::herdless(&["--threads", "2"]);
    let (mut reader, mut writer) = (server.connect(), server.connect());
    let elements: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    let write_all = |round: u32| {
        format!(
            "MSET {}",
            elements.iter().map(|name| format!("v:{name} {round}")).collect::<Vec<_>>().join(" ")
        )
    };
    reader.check(&format!("RPUSH list {}", elements.join(" ")), "40");
    writer.check(&write_all(0), "+OK");
    thread::scope(|scope| {
        let writing = scope.spawn(|| (1..1000).for_each(|round| writer.check(&write_all(round), "+OK")));
        let all_equal = |reply: &Reply| {
            assert_eq!(reply.items(), vec![Reply::Bulk(reply.items()[0].bytes().into()); 40]);
        };
        loop {
            all_equal(&reader.run("SORT_RO list BY v:* GET v:*"));
            reader.check("MULTI", "+OK");
            reader.check("SORT list GET v:*", "+QUEUED");
            all_equal(&reader.run("EXEC").items()[0]);
            if writing.is_finished() {
                break;
            }
        }
    });
}

#[test]
fn patterns_need_the_right_to_read_every_key() {
    let server = Process::herdless(&[]);
    let mut client = server.connect();
    client.check("RPUSH mine 2 1", "2");
    client.check("MSET secret1 a secret2 b", "+OK");
    client.check("ACL SETUSER narrow on nopass +@all ~mine* ~secret1", "+OK");
    client.check("ACL SETUSER reader on nopass +@all %R~*", "+OK");
    client.check("AUTH narrow any", "+OK");
    client.check("SORT mine STORE mine2", "2");
    for option in ["BY", "GET"] {
        let denied = format!("-ERR {option} option of SORT denied due to insufficient ACL permissions.");
        client.check(&format!("SORT mine {option} secret*"), &denied);
    }
    // The last destination is the one that is written.
    for command in ["SORT mine STORE mine2 STORE other", "GEORADIUS mine3 0 0 1 m STORE mine2 STORE other"] {
        client.check(command, "-NOPERM No permissions to access a key");
    }
    client.check("AUTH reader any", "+OK");
    client.check("SORT mine GET secret*", "['a' 'b']");
}

#[test]
fn in_a_cluster_patterns_keep_to_the_slot_of_the_key() {
    let port = free_port();
    let server =
        Process::on_port(&herdless_binary(), port, &["--cluster-nodes", &format!("127.0.0.1:{port}")]);
    let mut client = server.connect();
    client.check("RPUSH {a}list 2 1", "2");
    client.check("MSET {a}1 y {a}2 x", "+OK");
    client.check("SORT {a}list BY {a}* ALPHA GET '#' GET {a}*", "['2' 'x' '1' 'y']");
    for pattern in ["*", "{b}*", "*{a}", "{a*}", "{}{a}*"] {
        let denied = "denied in Cluster mode when keys formed by the pattern may be in different slots.";
        client.check(&format!("SORT {{a}}list BY {pattern}"), &format!("-ERR BY option of SORT {denied}"));
    }
    for command in ["SORT {a}list STORE b", "GEORADIUS a 0 0 1 m STOREDIST b", "PFCOUNT a b", "LCS a b"] {
        client.check(command, "-CROSSSLOT Keys in request don't hash to the same slot");
    }
}

#[test]
fn work_that_would_outgrow_memory_is_refused() {
    let server = Process::herdless(&["--proto-max-bulk-len", "1mb"]);
    let mut client = server.connect();
    client.check("SETRANGE a 510 x", "511");
    client.check("LCS a a LEN", "511");
    client.check("APPEND a x", "512");
    client.check(
        "LCS a a LEN",
        "-ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
    );

    client.check("SETRANGE big 999999 x", "1000000");
    client.check("RPUSH list big big big", "3");
    for options in ["BY * ALPHA", "ALPHA GET * STORE copy"] {
        let refused = "-ERR the values that SORT has looked up are over twice proto-max-bulk-len";
        client.check(&format!("SORT list {options}"), refused);
    }
    client.check("EXISTS copy", "0");
}

#[test]
fn a_hyperloglog_turns_dense_at_the_setting_and_survives_damage() {
    let server = Process::herdless(&[]);
    let mut client = server.connect();
    client.check("PFADD small a b c", "1");
    client.check("STRLEN small", "27");
    client.check("CONFIG SET hll-sparse-max-bytes 26", "+OK");
    client.check("PFADD large a b c", "1");
    client.check("STRLEN large", "12304");
    client.check("APPEND small junk", "31");
    for command in ["PFCOUNT small", "PFCOUNT large small", "PFMERGE large small", "PFADD small d"] {
        client.check(command, "-INVALIDOBJ Corrupted HLL object detected");
    }
    client.check("PFCOUNT large", "3");
}

#[test]
fn a_pfadd_that_meets_damage_adds_none_of_its_elements() {
    let server = Process::herdless(&[]);
    let mut client = server.connect();
    // Its runs end after half of the registers.
    let damaged = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x5f\xff";
    client.call(&[&b"MSET"[..], b"one", damaged, b"other", damaged]);
    client.check("PFADD one c", "-INVALIDOBJ Corrupted HLL object detected");
    client.check("PFADD one d", "1");
    client.check("PFADD other d c", "-INVALIDOBJ Corrupted HLL object detected");
    assert_eq!(client.run("GET other").bytes(), damaged);
}

#[test]
fn a_bound_is_read_as_c_reads_it_and_a_score_is_not() {
    let server = Process::herdless(&[]);
    let mut client = server.connect();
    client.check("ZADD scores 0 a 1 b 2 c", "3");
    let mut count = |min: &str| client.call(&["ZCOUNT", "scores", min, "1e400"]).to_string();
    for (min, expected) in [("", "3"), ("(\0x", "2"), ("\x0b 2", "1"), ("1\0x", "2"), ("0x1.8", "1")] {
        assert_eq!(count(min), expected, "{min:?}");
    }
    for min in [" ", "1 ", "nan", "0x", "0x.", "0xp1", "0x1p", "0x1p1p1", "--0x1", "0x1.1.1", "0xg", "1p1"] {
        assert_eq!(count(min), "-ERR min or max is not a float", "{min:?}");
    }
    assert_eq!(count("0x1p99999999999999999999"), "0");
    client.check("ZADD scores 0x10 d", "-ERR value is not a valid float");
}
