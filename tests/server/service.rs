//! What init systems and log rotation expect of the process.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use herdless_testkit::{Client, PATIENCE, Process, eventually, free_port, herdless_binary};
use tempfile::TempDir;

use super::binary::refusal;
use super::operators::write;

/// What Debian's redis.conf says about the process.
fn packaged(dir: &TempDir, port: u16) -> String {
    let text = "daemonize yes\npidfile redis.pid\nlogfile redis.log\nreplica-read-only yes\noom-score-adj no";
    write(dir, "redis.conf", &format!("port {port}\ndir {}\n{text}", dir.path().display()))
}

fn read(dir: &TempDir, name: &str) -> String {
    fs::read_to_string(dir.path().join(name)).unwrap_or_default()
}

#[test]
fn a_packaged_unit_hears_of_the_start_and_the_stop_but_not_of_a_take_over() {
    let (dir, port) = (TempDir::new().unwrap(), free_port());
    let systemd = UnixDatagram::bind(dir.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = || {
        let mut notice = [0; 64];
        let length = systemd.recv(&mut notice).unwrap();
        str::from_utf8(&notice[..length]).unwrap().trim().to_owned()
    };
    let start = |more: &[&str]| {
        let mut command = Command::new(herdless_binary());
        command.arg(packaged(&dir, port)).args(["--supervised", "systemd"]).args(more);
        Process::spawn(command.env("NOTIFY_SOCKET", dir.path().join("notify")), port)
    };
    let mut old = start(&[]);
    assert_eq!([hear(), read(&dir, "redis.pid")], ["READY=1".into(), format!("{}\n", old.id())]);
    assert_eq!(old.connect().info("process_supervised"), "systemd");
    let mut new = start(&["--take-over"]);
    assert!(old.wait().success());
    let mut heard = [hear(), hear()];
    heard.sort();
    assert_eq!(heard, [format!("MAINPID={}", new.id()), "READY=1".into()]);
    assert_eq!(read(&dir, "redis.pid"), format!("{}\n", new.id()));
    new.signal("TERM");
    assert!(new.wait().success());
    assert_eq!(hear(), "STOPPING=1");
    assert!(!dir.path().join("redis.pid").exists());
}

/// Stops a server that is no child of the test.
struct Daemon(Client);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.try_call(&["SHUTDOWN", "NOSAVE"]);
    }
}

#[test]
fn a_daemon_serves_once_its_command_returns_and_its_log_can_be_rotated() {
    let (dir, port) = (TempDir::new().unwrap(), free_port());
    let file = packaged(&dir, port);
    let output = Command::new(herdless_binary()).arg(&file).output().unwrap();
    let mut daemon = Daemon(Client::connect(port));
    assert!(output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(), "{output:?}");
    let id = daemon.0.info("process_id");
    assert_eq!(read(&dir, "redis.pid").trim(), id);
    let status = fs::read_to_string(format!("/proc/{id}/stat")).unwrap();
    assert_eq!(status.rsplit(')').next().unwrap().split_whitespace().nth(3), Some(&*id), "its session");
    assert!(refusal(&[&file]).starts_with(&format!("cannot listen on 127.0.0.1:{port}")));

    fs::rename(dir.path().join("redis.log"), dir.path().join("redis.log.1")).unwrap();
    daemon.0.check("SAVE", "+OK");
    assert!(read(&dir, "redis.log.1").contains("ready") && read(&dir, "redis.log").contains("saved"));
    drop(daemon);
    eventually("the pidfile is gone", || !dir.path().join("redis.pid").exists());
}

#[test]
fn a_log_that_cannot_be_written_stops_the_start_and_a_pidfile_does_not() {
    assert!(refusal(&["--logfile", "/proc/absent/log"]).starts_with("cannot open logfile"));
    let server = Process::herdless(&["--pidfile", "/proc/absent/pid"]);
    eventually("it says so", || server.log().contains("cannot write the pidfile"));
    server.connect().check("PING", "+PONG");
}

#[test]
fn each_signal_stops_with_its_own_options() {
    for (signal, saves) in [("TERM", false), ("INT", true)] {
        let mut server = Process::herdless(&["--save", "", "--shutdown-on-sigint", "save", "now"]);
        server.connect().check("CONFIG SET save '3600 1' shutdown-on-sigterm nosave", "+OK");
        server.connect().check("CONFIG GET shutdown-on-sigint", "['shutdown-on-sigint' 'save now']");
        server.signal(signal);
        assert!(server.wait().success());
        assert_eq!(server.dir().join("dump.rdb").exists(), saves);
    }
    assert!(refusal(&["--shutdown-on-sigterm", "save nosave"]).contains("simultaneously"));
}

#[test]
fn a_check_finds_what_would_stop_a_start_and_touches_nothing() {
    let (dir, running) = (TempDir::new().unwrap(), Process::herdless(&[]));
    let (file, dump) = (packaged(&dir, running.port), write(&dir, "dump.rdb", "left alone"));
    let output = Command::new(herdless_binary()).args(["--check", &file, "--hz", "5"]).output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && said.contains("\"hz\"") && said.ends_with("are valid\n"), "{said}");
    assert_eq!((fs::read_dir(&dir).unwrap().count(), fs::read(dump).unwrap()), (2, b"left alone".into()));

    let users = write(&dir, "users.acl", "user app +gte");
    for lines in [
        "maxmemroy 1",
        "replica-read-only no",
        "port 0",
        "dir /proc/absent",
        &format!("aclfile {users}"),
        "logfile /proc/absent/log",
        "tls-port 1\ntls-cert-file absent",
        "tls-replication yes",
        "cluster-replicas 1",
        "cluster-nodes 127.0.0.1:1",
        "cluster-etcd https://127.0.0.1:1\ncluster-etcd-ca-cert-file absent",
    ] {
        let file = write(&dir, "bad.conf", &format!("port {}\nsave ''\n{lines}", free_port()));
        let (checked, started) = (refusal(&["--check", &file]), refusal(&[&file]));
        assert!(started.ends_with(&checked), "{lines}: {checked} / {started}");
    }
}

#[test]
fn a_server_is_healthy_while_it_answers_even_with_a_refusal() {
    let mut server = Process::herdless(&["--requirepass", "secret"]);
    let health = ["health", "-p", &server.port.to_string()];
    assert!(Command::new(herdless_binary()).args(health).status().unwrap().success());
    server.signal("STOP");
    assert_eq!(refusal(&health), format!("the server on port {} does not answer", server.port));
    server.signal("KILL");
    server.wait();
    assert_eq!(refusal(&health), "no server listens on TCP");
}
