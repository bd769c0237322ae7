//! What `--take-over` carries besides the keys, and what it says when it cannot.

use std::fs;
use std::io::{IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::Command;

use herdless_testkit::{Cable, Process, await_replica, encode, eventually, free_port, herdless_binary};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use super::take_over::{refusal, take_over};
use crate::harness::{protects_pages, teach_pages, transcript};

const WRONG_PASSWORD: &str = "-WRONGPASS invalid username-password pair or user is disabled.";

#[test]
fn what_was_changed_at_run_time_stays_unless_the_file_has_changed_it_too() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("herdless.conf");
    let text = "user x on >x +@all\nuser y on >y +@all\nrule a* grace 1\nrule b* grace 1\nrule c* grace 1\nlease-time 1\ntimeout 100\n";
    fs::write(&file, text).unwrap();
    let flags = [file.to_str().unwrap(), "--requirepass", "old"];
    let mut server = Process::herdless(&flags);
    let mut client = server.connect();
    transcript(
        &mut client,
        "AUTH old => +OK
         CONFIG SET requirepass new lease-time 2 timeout 200 save '900 1' => +OK
         ACL DELUSER x => 1
         ACL SETUSER z on >z +get ~z* => +OK
         XRULE DEL a* => 1
         XRULE SET b* GRACE 2 => +OK
         XRULE SET d* GRACE 2 FIRST => +OK
         MSET j 1 k 2 => +OK",
    );
    let digest = client.run("SCRIPT LOAD 'return 7'").text().to_owned();
    fs::write(&file, text.replace(">y", ">why").replace("c* grace 1", "c* grace 3").replace("100", "300"))
        .unwrap();
    for _ in 0..2 {
        server = take_over(&mut server, &flags);
        let mut client = server.connect();
        ["AUTH old", "AUTH x x", "AUTH y y"].iter().for_each(|command| client.check(command, WRONG_PASSWORD));
        transcript(
            &mut client,
            &format!(
                "AUTH z z => +OK
                 GET k => -NOPERM No permissions to access a key
                 AUTH y why => +OK
                 AUTH new => +OK
                 CONFIG GET lease-time => ['lease-time' '2']
                 CONFIG GET timeout => ['timeout' '300']
                 CONFIG GET save => ['save' '900 1']
                 EVALSHA {digest} 0 => 7"
            ),
        );
        assert_eq!(
            client.run("CONFIG GET rule").items()[1].text(),
            r#""d*" grace 2 first, "b*" grace 2, "c*" grace 3"#
        );
        assert_eq!(client.info("rdb_changes_since_last_save"), "2");
    }
}

#[test]
fn what_auto_protect_has_learned_stays() {
    let mut server = Process::herdless(&[]);
    teach_pages(&mut server.connect());
    assert!(protects_pages(&mut take_over(&mut server, &[]).connect()));
}

#[test]
fn a_file_that_the_server_has_written_is_no_news() {
    let dir = tempfile::tempdir().unwrap();
    let (file, users) = (dir.path().join("herdless.conf"), dir.path().join("users"));
    fs::write(&users, "").unwrap();
    fs::write(&file, format!("aclfile {}\n", users.display())).unwrap();
    let flags = [file.to_str().unwrap(), "--lease-time", "1"];
    let mut old = Process::herdless(&flags);
    transcript(
        &mut old.connect(),
        "CONFIG SET lease-time 2 timeout 200 => +OK
         ACL SETUSER x on >x => +OK
         CONFIG REWRITE => +OK
         ACL SAVE => +OK
         CONFIG SET timeout 300 => +OK
         ACL DELUSER x => 1",
    );
    transcript(
        &mut take_over(&mut old, &flags).connect(),
        "CONFIG GET lease-time => ['lease-time' '2'] \n CONFIG GET timeout => ['timeout' '300'] \n ACL USERS => ['default']",
    );
}

#[test]
fn a_replica_that_lags_or_is_away_resumes_from_the_new_process() {
    let mut primary = Process::herdless(&["--write-acks", "0"]);
    let cables = [(); 2].map(|()| Cable::to(primary.port));
    let replicas = cables
        .each_ref()
        .map(|cable| Process::herdless(&["--replicaof", "127.0.0.1", &cable.port.to_string()]));
    replicas.iter().for_each(|replica| await_replica(&mut primary.connect(), &mut replica.connect()));
    cables.iter().for_each(|cable| cable.stall_after(0));
    cables[1].cut();
    primary.connect().check("RPUSH q a", "1");
    let primary = take_over(&mut primary, &["--write-acks", "0"]);
    primary.connect().check("RPUSH q b", "2");
    for (cable, replica) in cables.iter().zip(&replicas) {
        cable.cut();
        cable.release();
        await_replica(&mut primary.connect(), &mut replica.connect());
        replica.connect().check("LRANGE q 0 -1", "['a' 'b']");
    }
    assert_eq!(primary.connect().info("sync_full"), "0");
}

fn door(port: u16) -> SocketAddr {
    SocketAddr::from_abstract_name(format!("herdless/take-over/127.0.0.1:{port}")).unwrap()
}

/// What a new process says when the old one sends these lines on the side channel, and then is gone.
fn refusal_after(lines: &'static str) -> String {
    let port = free_port();
    let listener = UnixListener::bind_addr(&door(port)).unwrap();
    std::thread::spawn(move || {
        let ((mut stream, _), (mut side, theirs)) = (listener.accept().unwrap(), UnixStream::pair().unwrap());
        stream.read_exact(&mut [0; 21]).unwrap();
        let (mut space, descriptors) = ([MaybeUninit::uninit(); 64], [theirs.as_fd()]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(control.push(SendAncillaryMessage::ScmRights(&descriptors)));
        sendmsg(&stream, &[IoSlice::new(b"+")], &mut control, SendFlags::empty()).unwrap();
        side.write_all(lines.as_bytes()).unwrap();
    });
    refusal(&mut Command::new(herdless_binary()), port)
}

#[test]
fn a_new_process_says_that_it_has_no_room_or_what_became_of_the_old_one() {
    let no_room = refusal_after("{\"Inheritance\":{\"bytes\":1125899906842624}}\n");
    assert!(no_room.contains("needs about 1073741824 MB, and only"), "{no_room}");
    let died = refusal_after("{\"Inheritance\":{}}\n");
    assert!(died.contains("has died") && !died.contains("goes on"), "{died}");
    let gave_up = refusal_after("{\"Inheritance\":{}}\n{\"Failure\":\"a reason\"}\n");
    assert!(gave_up.contains("goes on, and says: a reason"), "{gave_up}");
}

#[test]
fn the_old_process_names_the_limit_that_a_slow_copy_has_passed() {
    let server =
        Process::herdless(&["--repl-backlog-size", "1", "--client-output-buffer-limit", "replica 1mb 0 0"]);
    let mut slow = UnixStream::connect_addr(&door(server.port)).unwrap();
    slow.write_all(b"herdless take-over 1\n").unwrap();
    slow.read_exact(&mut [0; 60]).unwrap();
    let mut client = server.connect();
    for _ in 0..8 {
        client.send_bytes(&encode(&["SET", "k", &"v".repeat(1 << 20)]));
        client.expect("+OK");
    }
    std::io::copy(&mut slow, &mut std::io::sink()).unwrap();
    eventually("it gives up", || server.log().contains("this server goes on"));
    assert!(server.log().contains("dropped, since it is further behind the writes than the hard limit"));
}
