//! Redis's directives that change what clients see: each works, or is refused.

use std::fs;

use herdless::settings::from_text;

use crate::harness::{Simulated, transcript};

#[test]
fn what_cannot_work_is_refused_with_the_reason_in_a_file_and_live() {
    let server = Simulated::start("");
    for (name, harmless, harmful, reason) in [
        ("replica-read-only", "yes", "no", "exact copy"),
        ("slave-ignore-maxmemory", "yes", "no", "exact copy"),
        ("syslog-enabled", "no", "yes", "logfile"),
        ("oom-score-adj", "no", "absolute", "OOMScoreAdjust"),
        ("bind-source-addr", "''", "127.0.0.2", "route"),
        ("locale-collate", "C", "de_DE.UTF-8", "bytes"),
        ("server_cpulist", "''", "0-1", "taskset"),
        ("loadmodule", "/usr/lib/redis/modules/rejson.so", "/opt/ldap.so", "no modules"),
    ] {
        let file = |value| from_text(format!("{name} {value}").as_bytes());
        let live = |value| server.connect().run(&format!("CONFIG SET {name} {value}")).to_string();
        assert!(file(harmless).is_ok() && live(harmless) == "+OK", "{name}");
        assert!(file(harmful).unwrap_err().to_string().contains(reason) && live(harmful).contains(reason));
    }
}

#[test]
fn a_clusters_directives_are_refused_only_in_a_cluster() {
    let line = "cluster-announce-hostname cache-1\n";
    assert!(from_text(line.as_bytes()).is_ok());
    let error = from_text(format!("{line}cluster-nodes 127.0.0.1:6379").as_bytes()).unwrap_err().to_string();
    assert!(
        error.starts_with("cluster-announce-hostname: ") && error.contains("cluster-announce-ip"),
        "{error}"
    );
}

#[test]
fn a_stream_is_trimmed_by_blocks_of_the_set_size() {
    let server = Simulated::start("");
    let mut c = server.connect();
    for (entries, bytes, trimmed) in
        [(100, 4096, 900), (10, 4096, 990), (300, 0, 900), (1, 4096, 100), (0, 0, 0), (0, 1, 995)]
    {
        c.prepare(&format!("CONFIG SET stream-node-max-entries {entries} stream-node-max-bytes {bytes}"));
        c.prepare(
            "EVAL \"redis.call('del', 's') for i = 1, 1000 do redis.call('xadd', 's', i, 'f', i) end\" 0",
        );
        c.check("XTRIM s MAXLEN ~ 5", &trimmed.to_string());
    }
}

#[test]
fn the_largest_block_can_be_read_and_dumped() {
    let server = Simulated::start("--stream-node-max-entries 0 --stream-node-max-bytes 1gb");
    let mut c = server.connect();
    c.prepare("EVAL \"for i = 1, 30000 do redis.call('xadd', 's', '1-' .. i, 'f', '') end\" 0");
    let dump = c.run("DUMP s");
    assert_eq!(c.call(&[b"RESTORE", &b"copy"[..], b"0", dump.bytes()]).to_string(), "+OK");
    let entries = c.run("XRANGE s - +");
    assert!(entries.items().len() == 30_000 && entries == c.run("XRANGE copy - +"));
}

#[test]
fn a_failed_save_stops_writes_if_that_is_asked_for() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("data");
    fs::create_dir(&dir).unwrap();
    let server = Simulated::start(&format!("--dir {} --save 3600 1", dir.display()));
    fs::remove_dir(&dir).unwrap();
    let mut c = server.connect();
    assert!(c.run("SAVE").to_string().starts_with("-ERR cannot save"));
    transcript(&mut c, "SET k 1 => +OK \n CONFIG SET stop-writes-on-bgsave-error yes => +OK \n GET k => '1'");
    for write in
        ["SET k 2", "XSET k 2", "EVAL \"#!lua\nreturn 1\" 0", "EVAL \"return redis.call('del', 'k')\" 0"]
    {
        assert!(c.run(write).to_string().starts_with("-MISCONF"), "{write}");
    }
    transcript(&mut c, "CONFIG SET save '' => +OK \n INCR k => 2 \n CONFIG SET save '3600 1' => +OK");
    fs::create_dir(dir).unwrap();
    transcript(&mut c, "SAVE => +OK \n INCR k => 3");
}

#[test]
fn the_slow_log_keeps_as_much_of_a_command_as_is_set() {
    let flags =
        "--commandlog-execution-slower-than 0 --slowlog-entry-max-argc 3 --slowlog-entry-max-string-len 4";
    let server = Simulated::start(flags);
    let mut c = server.connect();
    c.prepare("MSET abcdef 1 b 2");
    let kept = c.run("SLOWLOG GET 1").items()[0].items()[3].to_string();
    assert_eq!(kept, "['MSET' 'abcd... (2 more bytes)' '... (3 more arguments)']");
}

#[test]
fn clients_are_told_the_zone() {
    let server = Simulated::start("--availability-zone west-1a");
    let mut c = server.connect();
    assert_eq!(
        [c.info("availability_zone"), c.run("HELLO 3").field("availability_zone").text()],
        ["west-1a"; 2]
    );
    assert!(
        c.call(&["CONFIG", "SET", "availability-zone", "a\r\nrole:slave"]).to_string().contains("one line")
    );
}
