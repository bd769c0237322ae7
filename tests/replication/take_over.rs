//! `--take-over`.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use herdless_testkit::{
    Client, Process, Reply, await_field, await_replica, eventually, free_port, herdless_binary,
};

use super::token;

pub fn take_over(old: &mut Process, flags: &[&str]) -> Process {
    let new = Process::on_port(&herdless_binary(), old.port, &[flags, &["--take-over"]].concat());
    assert!(old.wait().success(), "{}", old.log());
    let mut client = new.connect();
    // One with a password cannot be asked.
    if client.run("PING").to_string() == "+PONG" {
        assert_eq!(client.info("process_id"), new.id().to_string());
    }
    new
}

pub fn refusal(command: &mut Command, port: u16) -> String {
    let output = command.args(["--take-over", "--port", &port.to_string()]).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn under_load_no_connection_is_refused_and_no_acknowledged_write_is_lost() {
    let mut server = Process::herdless(&[]);
    let (port, is_over) = (server.port, AtomicBool::new(false));
    let write = |list: String| {
        let (mut client, mut acknowledged) = (Client::connect(port), 0);
        while !is_over.load(SeqCst) {
            match client.try_call(&["RPUSH", &list, "x"]) {
                // Equal, since a command that has run is also answered.
                Ok(reply) => {
                    acknowledged += 1;
                    assert_eq!(reply, Reply::Int(acknowledged));
                }
                Err(_) => client = Client::connect(port),
            }
        }
        (list, acknowledged)
    };
    std::thread::scope(|scope| {
        let writers: Vec<_> =
            (0..4).map(|index| scope.spawn(move || write(format!("list{index}")))).collect();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for round in 1..=3 {
                eventually("writes are made", || server.connect().run("LLEN list0").int() > round * 100);
                server = take_over(&mut server, &[]);
            }
        }));
        is_over.store(true, SeqCst);
        for (list, acknowledged) in writers.into_iter().map(|writer| writer.join().unwrap()) {
            assert_eq!(server.connect().call(&["LLEN", &list]).int(), acknowledged);
        }
        outcome.unwrap();
    });
}

#[test]
fn the_new_process_has_the_stale_values_the_rules_and_all_sockets_and_systemd_is_told() {
    let dir = tempfile::tempdir().unwrap();
    let (path, metrics_port, port) = (dir.path().join("socket"), free_port(), free_port());
    let systemd = UnixDatagram::bind(dir.path().join("notify")).unwrap();
    let sockets = ["--unixsocket", path.to_str().unwrap(), "--metrics-port", &metrics_port.to_string()];
    let mut command = Command::new(herdless_binary());
    command.args(sockets).args(["--port", &port.to_string(), "--rule", "old* GRACE 1"]);
    let mut old = Process::spawn(command.env("NOTIFY_SOCKET", dir.path().join("notify")), port);
    let mut client = old.connect();
    ["XRULE SET live* GRACE 2", "XSET k v EX 600 GRACE 600000 TAGS 1 t", "XSTALE k"]
        .into_iter()
        .for_each(|command| client.prepare(command));
    let early = token(&mut client, "loading");
    let new = take_over(&mut old, &[&sockets[..], &["--rule", "new* GRACE 3"]].concat());
    client.expect_closed();
    let mut client = new.connect();
    client.check("CONFIG GET rule", "['rule' '\\\"new*\\\" grace 3, \\\"live*\\\" grace 2']");
    assert_eq!(client.run("XGET k WITHTAGS").items()[5].to_string(), "['t']");
    client.check(&format!("XSET loading v TOKEN {early}"), "0");
    assert!(token(&mut client, "loading") > early);
    assert_eq!(client.info("repl_backlog_active"), "0");
    let (mut local, mut pong) = (UnixStream::connect(&path).unwrap(), [0; 7]);
    local.write_all(b"PING\r\n").and_then(|()| local.read_exact(&mut pong)).unwrap();
    let mut health = std::net::TcpStream::connect(("127.0.0.1", metrics_port)).unwrap();
    health.write_all(b"GET /health HTTP/1.0\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(health).unwrap().ends_with("ok\n"));
    let mut notice = [0; 64];
    let length = systemd.recv(&mut notice).unwrap();
    assert_eq!(str::from_utf8(&notice[..length]).unwrap().trim(), format!("MAINPID={}", new.id()));
}

#[test]
fn a_primary_and_its_replica_are_upgraded_without_a_full_sync() {
    let mut primary = Process::herdless(&[]);
    let mut replica = Process::herdless(&[]);
    replica.connect().check(&format!("REPLICAOF 127.0.0.1 {}", primary.port), "+OK");
    await_replica(&mut primary.connect(), &mut replica.connect());
    primary.connect().check("RPUSH q a", "1");
    let primary = take_over(&mut primary, &[]);
    primary.connect().check("RPUSH q b", "2");
    await_replica(&mut primary.connect(), &mut replica.connect());
    let replica = take_over(&mut replica, &[]);
    primary.connect().check("RPUSH q c", "3");
    await_replica(&mut primary.connect(), &mut replica.connect());
    replica.connect().check("LRANGE q 0 -1", "['a' 'b' 'c']");
    assert_eq!(["sync_full", "sync_partial_ok"].map(|field| primary.connect().info(field)), ["0", "2"]);
}

#[needs("redis-server")]
#[test]
fn a_replica_of_redis_goes_on_in_its_stream() {
    let redis = Process::redis("redis-server", &["--repl-diskless-sync-delay", "0"]);
    let (mut writer, mut replica) =
        (redis.connect(), Process::herdless(&["--replicaof", "127.0.0.1", &redis.port.to_string()]));
    await_replica(&mut writer, &mut replica.connect());
    ["SELECT 4", "RPUSH q a"].into_iter().for_each(|command| writer.prepare(command));
    await_replica(&mut writer, &mut replica.connect());
    let replica = take_over(&mut replica, &[]);
    writer.check("RPUSH q b", "2");
    let mut reader = replica.connect();
    await_replica(&mut writer, &mut reader);
    reader.check("SELECT 4", "+OK");
    reader.check("LRANGE q 0 -1", "['a' 'b']");
    assert_eq!(writer.info("sync_full"), "1");
}

#[test]
fn the_old_process_goes_on_wherever_the_new_one_fails() {
    let mut server = Process::herdless(&[]);
    let mut client = server.connect();
    ["SELECT 5", "SET k v"].into_iter().for_each(|command| client.prepare(command));
    let failures = |count: usize| {
        eventually("the old process gives up", || {
            server.log().matches("this server goes on").count() == count
        })
    };
    let door =
        SocketAddr::from_abstract_name(format!("herdless/take-over/127.0.0.1:{}", server.port)).unwrap();
    let call = |said: &[u8]| {
        let mut stream = UnixStream::connect_addr(&door).unwrap();
        stream.write_all(said).unwrap();
        stream
    };
    // It dies at once, or during the copy.
    drop(call(b""));
    failures(1);
    call(b"herdless take-over 1\n").read_exact(&mut [0; 60]).unwrap();
    failures(2);
    // It freezes during the switch, and wakes too late.
    let mut frozen = call(b"herdless take-over 1\nL");
    failures(3);
    assert!(frozen.write_all(b"T").is_err());
    let reason = refusal(Command::new(herdless_binary()).args(["--databases", "2"]), server.port);
    assert!(reason.contains("database past 1") && reason.contains("The running server goes on"), "{reason}");
    failures(4);
    client.check("APPEND k w", "2");
    server.connect().check("PING", "+PONG");
    let new = take_over(&mut server, &[]);
    assert_eq!(new.connect().info("db5"), "keys=1,expires=0,avg_ttl=0,subexpiry=0");
}

#[test]
fn without_a_server_there_is_a_clear_error() {
    let port = free_port();
    let reason = refusal(&mut Command::new(herdless_binary()), port);
    assert!(
        reason.contains(&format!("no herdless that can hand over listens on 127.0.0.1:{port}")),
        "{reason}"
    );
}

#[needs("root")]
#[test]
fn another_user_cannot_take_over() {
    const NOBODY: u32 = 65534;
    let dir = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .tempdir()
        .unwrap();
    // The build's directory may be closed to others. A file that this process had open for writing could be busy.
    let program = dir.path().join("herdless");
    assert!(Command::new("cp").arg(herdless_binary()).arg(&program).status().unwrap().success());
    let server = Process::herdless(&[]);
    let reason = refusal(Command::new(program).uid(NOBODY).current_dir(dir.path()), server.port);
    assert!(reason.contains("belongs to another user"), "{reason}");
    eventually("the server refuses by itself", || {
        server.log().contains("refusing a take-over by another user")
    });
    await_field(&mut server.connect(), "sync_full", 0);
}
