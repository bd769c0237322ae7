//! What a stop and the next start do with default settings.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use herdless_testkit::{Process, Reply, encode, eventually};

use super::{Dir, assert_mentions, await_saves};
use crate::harness::transcript;

fn end(mut server: Process, signal: &str) {
    server.signal(signal);
    assert_eq!(server.wait().success(), signal == "TERM", "{}", server.log());
}

#[test]
fn a_clean_stop_keeps_keys_deletes_and_rules_and_a_later_crash_starts_cold() {
    let dir = Dir::new();
    let (server, mut client) = dir.herdless(&[]);
    transcript(
        &mut client,
        "MSET session s page p => +OK \n SAVE => +OK \n DEL session => 1 \n XRULE SET p* GRACE 5 => +OK",
    );
    end(server, "TERM");
    assert_eq!(fs::metadata(dir.dump()).unwrap().permissions().mode() & 0o777, 0o600);
    let (server, mut client) = dir.herdless(&[]);
    transcript(&mut client, "MGET session page => [nil 'p'] \n XRULE DEL p* => 1 \n DEL page => 1");
    end(server, "KILL");
    dir.herdless(&[]).1.check("DBSIZE", "0");
    assert_eq!(dir.others(), [dir.dump().with_added_extension("old")]);
}

#[test]
fn an_empty_save_writes_nothing_and_config_rewrite_keeps_it() {
    let dir = Dir::new();
    let file = dir.0.path().join("herdless.conf");
    fs::write(&file, "").unwrap();
    for commands in ["CONFIG SET save '' => +OK \n CONFIG REWRITE => +OK", "SET k v => +OK"] {
        let (server, mut client) = dir.herdless(&[file.to_str().unwrap()]);
        transcript(&mut client, commands);
        end(server, "TERM");
        assert!(!dir.dump().exists());
    }
}

#[test]
fn flushall_leaves_no_dump_with_the_old_keys() {
    for flags in [&[][..], &["--save", "3600 1"]] {
        for save in ["SAVE", "BGSAVE"] {
            let dir = Dir::new();
            let (server, mut client) = dir.herdless(flags);
            client.send_bytes(&[&["SET", "k", "v"][..], &[save], &["FLUSHALL"]].map(encode).concat());
            (0..3).for_each(|_| assert!(!matches!(client.read(), Reply::Error(_))));
            await_saves(&mut client, 1 + flags.len() as u64 / 2);
            end(server, "KILL");
            dir.herdless(flags).1.check("DBSIZE", "0");
        }
    }
}

#[test]
fn a_directory_that_takes_no_file_is_reported_and_blocks_no_stop() {
    // Not even root can make a file there.
    let server = Process::herdless(&["--dir", "/proc"]);
    server.connect().check("SET k v", "+OK");
    assert_mentions(&server.log(), &["the directory cannot be written"]);
    end(server, "TERM");
}

#[test]
fn a_stop_closes_connections_between_commands_and_saves_what_it_has_answered() {
    let dir = Dir::new();
    let (mut server, mut admin) = dir.herdless(&[]);
    let count = |key: String, mut client: herdless_testkit::Client| {
        let mut answered = 0;
        while let Ok(reply) = client.try_call(&["INCR", &key]) {
            answered += 1;
            assert_eq!(reply, Reply::Int(answered));
        }
        (key, answered)
    };
    let writers = ["a", "b", "c", "d"].map(|key| {
        let client = server.connect();
        std::thread::spawn(move || count(key.into(), client))
    });
    eventually("all are writing", || admin.run("EXISTS a b c d").int() == 4);
    admin.send("SHUTDOWN");
    admin.expect_closed();
    assert!(server.wait().success());
    let (_server, mut client) = dir.herdless(&[]);
    for (key, answered) in writers.map(|writer| writer.join().unwrap()) {
        client.check(&format!("GET {key}"), &format!("'{answered}'"));
    }
}

#[test]
fn passwords_leave_the_process_list() {
    let flags = [
        "--requirepass",
        "hush1",
        "--masterauth=hush2",
        "--user",
        "app",
        "on",
        ">hush3",
        "--maxclients",
        "77",
    ];
    let server = Process::herdless(&flags);
    let mut client = server.connect();
    transcript(&mut client, "AUTH hush1 => +OK \n AUTH app hush3 => +OK");
    let shown = fs::read_to_string(format!("/proc/{}/cmdline", server.id())).unwrap();
    assert!(!shown.contains("hush") && shown.contains("--maxclients\x0077"), "{shown:?}");
}
