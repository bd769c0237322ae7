//! When saves happen, and what they capture.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, thread};

use herdless_testkit::{Client, eventually};

use super::data::{send_all, set_many};
use super::{Dir, await_saves};
use crate::harness::{START_MS, transcript};

#[test]
fn stopping_saves_only_if_asked_to() {
    for (save, stop, saves) in [
        ("", "TERM", false),
        ("", "SHUTDOWN", false),
        ("", "shutdown save now", true),
        ("3600 1", "TERM", true),
        ("3600 1", "INT", true),
        ("3600 1", "SHUTDOWN", true),
        ("3600 1", "SHUTDOWN NOSAVE", false),
    ] {
        let dir = Dir::new();
        let (mut server, mut client) = dir.herdless(&["--save", save]);
        client.check("SET key value", "+OK");
        if matches!(stop, "TERM" | "INT") {
            server.signal(stop)
        } else {
            client.send(stop)
        }
        client.expect_closed();
        assert!(server.wait().success());
        assert_eq!((dir.dump().exists(), dir.others().len()), (saves, 0), "{save:?} {stop}");
        dir.herdless(&[]).1.check("EXISTS key", if saves { "1" } else { "0" });
    }
}

#[test]
fn a_shutdown_saves_what_came_after_a_running_save() {
    let dir = Dir::new();
    let (mut server, mut client) = dir.herdless(&[]);
    set_many(&mut client, 20_000, "v", &[]);
    client.send_bytes(b"BGSAVE\r\nSET late 1\r\nSHUTDOWN SAVE\r\n");
    assert!(server.wait().success());
    assert!(dir.others().is_empty());
    dir.herdless(&[]).1.check("DBSIZE", "20001");
}

#[test]
fn only_nosave_stops_a_server_with_a_busy_script() {
    for threads in ["1", "2"] {
        let dir = Dir::new();
        let (mut server, mut client) =
            dir.herdless(&["--save", "3600 1", "--busy-reply-threshold", "10", "--threads", threads]);
        set_many(&mut client, 20_000, "v", &[]);
        let mut scripted = server.connect();
        scripted.check("BGSAVE", "+Background saving started");
        scripted.send(r#"EVAL "redis.call('set', 'half', 1) while true do end" 0"#);
        eventually("the script is busy", || client.run("GET half").to_string().starts_with("-BUSY"));
        for command in ["SHUTDOWN", "SHUTDOWN SAVE", "BGSAVE"] {
            assert!(client.run(command).to_string().starts_with("-BUSY"), "{command}");
        }
        client.send("SHUTDOWN NOSAVE");
        assert!(server.wait().success());
        dir.herdless(&[]).1.check("EXISTS half", "0");
    }
}

#[test]
fn a_save_point_is_acted_on_once_it_is_reached() {
    let dir = Dir::new();
    let server = dir.simulated("--save 60 3");
    let mut client = server.connect();
    let last_save = |client: &mut Client| client.run("LASTSAVE").int() - START_MS / 1000;
    client.check("MSET a 1 b 2 c 3", "+OK");
    server.advance(59_000);
    assert_eq!((last_save(&mut client), client.info("rdb_changes_since_last_save")), (0, "3".into()));
    server.advance(1000);
    await_saves(&mut client, 1);
    assert_eq!((last_save(&mut client), client.info("rdb_changes_since_last_save")), (60, "0".into()));

    client.check("DEL a b", "2");
    server.advance(100_000);
    client.check("CONFIG SET save '60 3 100 1'", "+OK");
    await_saves(&mut client, 2);
}

#[test]
fn commands_and_settings_answer_as_in_redis() {
    let dir = Dir::new();
    let server = dir.simulated("");
    let mut client = server.connect();
    transcript(
        &mut client,
        "BGSAVE NOW => -ERR syntax error
         SHUTDOWN SAVE NOSAVE => -ERR syntax error
         SHUTDOWN ABORT NOW => -ERR syntax error
         SHUTDOWN LATER => -ERR syntax error
         SHUTDOWN ABORT => -ERR No shutdown in progress.
         CONFIG GET save => ['save' '']
         CONFIG SET save '900 1 60 5' => +OK
         CONFIG GET save => ['save' '900 1 60 5']
         CONFIG SET save 60 => -ERR CONFIG SET failed (possibly related to argument 'save') - Invalid save parameters
         CONFIG SET save '' => +OK
         CONFIG GET save => ['save' '']",
    );
    for name in ["dir", "dbfilename"] {
        assert!(client.run(&format!("CONFIG SET {name} elsewhere")).to_string().starts_with("-ERR"));
    }
}

#[test]
fn a_save_inside_a_transaction_waits_for_its_end() {
    let dir = Dir::new();
    let (_server, mut client) = dir.herdless(&[]);
    ["MULTI", "SET a 1", "BGSAVE", "SET b 1"]
        .into_iter()
        .for_each(|command| send_all(&mut client, command, []));
    client.check("EXEC", "[+OK +Background saving scheduled +OK]");
    await_saves(&mut client, 1);
    dir.herdless(&[]).1.check("MGET a b", "['1' '1']");
}

#[test]
fn what_follows_bgsave_is_not_in_it() {
    let dir = Dir::new();
    let (_server, mut client) = dir.herdless(&[]);
    set_many(&mut client, 20_000, "old", &[]);
    send_all(&mut client, "RPUSH list", (0..50_000).map(|number| number.to_string()));
    client.send_bytes(
        b"BGSAVE\r\nSET key:1 new\r\nDEL key:2\r\nSET new 1\r\nLPOP list\r\nFLUSHDB\r\nSET key:3 new\r\n",
    );
    ["+Background saving started", "+OK", "1", "+OK", "'0'", "+OK", "+OK"]
        .into_iter()
        .for_each(|reply| client.expect(reply));
    await_saves(&mut client, 1);
    client.check("DBSIZE", "1");
    let (_loaded, mut client) = dir.herdless(&[]);
    transcript(
        &mut client,
        "DBSIZE => 20001 \n MGET key:1 key:2 key:3 new => ['old' 'old' 'old' nil] \n LLEN list => 50000",
    );
}

#[test]
fn a_background_save_holds_no_half_of_an_mset_or_exec() {
    const PAIRS: usize = 300;
    let dir = Dir::new();
    let (server, mut client) = dir.herdless(&["--threads", "3"]);
    set_many(&mut client, 10_000, "v", &[]);
    let done = AtomicBool::new(false);
    let write = |in_transaction: bool| {
        let mut client = server.connect();
        for round in (0..).take_while(|_| !done.load(Relaxed)) {
            let (pair, value) = (round % PAIRS, format!("{in_transaction}{round}"));
            let (commands, replies): (_, &[&str]) = match in_transaction {
                true => (
                    format!("MULTI\r\nSET a{pair} {value}\r\nSET b{pair} {value}\r\nEXEC\r\n"),
                    &["+OK", "+QUEUED", "+QUEUED", "[+OK +OK]"],
                ),
                false => (format!("MSET a{pair} {value} b{pair} {value}\r\n"), &["+OK"]),
            };
            client.send_bytes(commands.as_bytes());
            replies.iter().for_each(|reply| client.expect(reply));
        }
    };
    let dumps = thread::scope(|scope| {
        let _writers = [true, false].map(|in_transaction| scope.spawn(move || write(in_transaction)));
        let saver = scope.spawn(|| {
            eventually("every pair is written", || client.run("DBSIZE").int() == 10_000 + 2 * PAIRS as i64);
            let (mut dumps, mut saves) = (Vec::new(), 0);
            eventually("five saves have overlapped writes", || {
                client.check("BGSAVE", "+Background saving started");
                saves += 1;
                await_saves(&mut client, saves);
                dumps.extend((client.info("rdb_changes_since_last_save") != "0").then(|| dir.read()));
                dumps.len() == 5
            });
            dumps
        });
        let dumps = saver.join();
        done.store(true, Relaxed);
        dumps.unwrap()
    });
    for dump in dumps {
        let (_loaded, mut client) = Dir::holding(&dump).herdless(&[]);
        client.check("DBSIZE", &(10_000 + 2 * PAIRS).to_string());
        for pair in 0..PAIRS {
            let values = client.run(&format!("MGET a{pair} b{pair}"));
            assert_eq!(values.items()[0].text(), values.items()[1].text());
        }
    }
}

#[test]
fn a_new_dump_keeps_the_old_ones_permissions() {
    let dir = Dir::new();
    let (_server, mut client) = dir.herdless(&[]);
    client.check("SAVE", "+OK");
    fs::set_permissions(dir.dump(), fs::Permissions::from_mode(0o600)).unwrap();
    client.check("SAVE", "+OK");
    assert_eq!(fs::metadata(dir.dump()).unwrap().permissions().mode() & 0o777, 0o600);
}
