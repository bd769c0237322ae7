//! Passwords, users and who may connect.

use std::io::{BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use herdless_testkit::{Client, Process, Reply};
use socket2::{Domain, Socket, Type};

use super::binary::refusal;
use crate::harness::{Simulated, transcript};

const NOAUTH: &str = "-NOAUTH Authentication required.";
const NO_KEY: &str = "-NOPERM No permissions to access a key";

/// A connection as the user `app`, which has these rules.
fn app(server: &Simulated, rules: &str) -> Client {
    let mut c = server.connect();
    c.check(&format!("ACL SETUSER app reset on >secret {rules}"), "+OK");
    c.check("AUTH app secret", "+OK");
    c
}

#[test]
fn a_password_guards_everything_but_logging_in() {
    let server = Simulated::start("--requirepass secret");
    let mut c = server.connect();
    c.check("GET k", NOAUTH);
    assert!(c.run("HELLO 3").to_string().starts_with("-NOAUTH HELLO"));
    c.check("AUTH wrong", "-WRONGPASS invalid username-password pair or user is disabled.");
    // The limits lift with the very next request of a pipeline.
    c.send_bytes(
        &[herdless_testkit::encode(&["AUTH", "secret"]), herdless_testkit::encode(&["DEL"; 20])].concat(),
    );
    c.expect("+OK");
    c.expect("0");
    transcript(&mut c, "CONFIG SET requirepass other => +OK\n GET k => nil\n RESET => +RESET");
    c.check("GET k", NOAUTH);
    assert_eq!(c.run("HELLO 3 AUTH default other").field("proto").int(), 3);
}

#[test]
fn strangers_may_send_and_leave_unread_very_little() {
    let server = Simulated::start("--requirepass secret");
    for (request, error) in [("*11\r\n", "multibulk"), ("*2\r\n$16385\r\n", "bulk")] {
        let mut c = server.connect();
        c.send_bytes(request.as_bytes());
        c.expect(&format!("-ERR Protocol error: unauthenticated {error} length"));
        c.expect_closed();
    }
    let c = server.connect();
    let requests = b"GET k\r\n".repeat(10_000);
    assert!((0..1000).any(|_| c.socket().write_all(&requests).is_err()));
}

#[test]
fn a_user_is_held_to_its_commands_keys_and_channels() {
    let server = Simulated::start("");
    let mut c = app(
        &server,
        "+@read +@stampede +set +@pubsub +config|get +acl|whoami -strlen ~own:* %R~shared:* %W~log:* &news.*",
    );
    transcript(
        &mut c,
        "ACL WHOAMI => 'app'
         SET own:1 v => +OK
         GET shared:1 => nil
         SET log:1 v => +OK
         CONFIG GET timeout => ['timeout' '0']
         PUBLISH news.a v => 0
         DEL own:1 => -NOPERM User app has no permissions to run the 'del' command
         STRLEN own:1 => -NOPERM User app has no permissions to run the 'strlen' command
         CONFIG SET timeout 1 => -NOPERM User app has no permissions to run the 'config|set' command
         PUBLISH other v => -NOPERM No permissions to access a channel
         PSUBSCRIBE news.a* => -NOPERM No permissions to access a channel",
    );
    for command in [
        "MGET own:1 other",
        "SET shared:1 v",
        "XGET shared:1",
        "GET log:1",
        "SET log:1 v GET",
        "SET log:1 v IFEQ guess",
    ] {
        c.check(command, NO_KEY);
    }
}

#[test]
fn changes_to_a_user_reach_its_connections_at_once() {
    let server = Simulated::start("");
    let [mut c, mut listener] = [(); 2].map(|()| app(&server, "+@all ~* &*"));
    let mut admin = server.connect();
    listener.prepare("SUBSCRIBE news");
    transcript(&mut c, "MULTI => +OK\n SET k v => +QUEUED");
    admin.check("ACL SETUSER app resetkeys resetchannels", "+OK");
    listener.expect_closed();
    c.check("EXEC", &format!("[{NO_KEY}]"));
    admin.check("ACL DELUSER app nobody", "1");
    c.expect_closed();
}

#[test]
fn users_are_listed_as_lines_that_rebuild_them() {
    let server = Simulated::start("");
    let mut c = server.connect();
    let hash = "148de9c5a7a44d19e56cd9ae1a554bf67847afb0c58f6e12fa29ac7ddfca9940";
    let line = format!("user a on #{hash} %R~a* ~b resetchannels &c -@all +@read -get");
    c.check("ACL SETUSER a on >p %R~a* ~b &c +@read -get", "+OK");
    c.check(
        "ACL SETUSER a off +nope",
        "-ERR Error in ACL SETUSER modifier '+nope': Unknown command or category name in ACL",
    );
    c.check("ACL LIST", &format!("['{line}' 'user default on nopass ~* &* +@all']"));
    assert_eq!(c.run("ACL GETUSER a").field("keys").text(), "%R~a* ~b");
    let rebuilt = Process::herdless(&["--user", &line["user ".len()..], "--user", "default off"]);
    let mut c = rebuilt.connect();
    c.check("PING", NOAUTH);
    transcript(&mut c, "AUTH a p => +OK\n STRLEN b => 0");
    assert!(refusal(&["--requirepass", "p", "--user", "default on nopass"]).contains("undo requirepass"));
}

#[test]
fn passwords_reach_no_log_monitor_or_slowlog() {
    let server = Process::herdless(&[
        "--requirepass",
        "hunter2",
        "--slowlog-log-slower-than",
        "0",
        "--loglevel",
        "debug",
    ]);
    let [mut c, mut monitor] = [(); 2].map(|()| server.connect());
    transcript(&mut monitor, "AUTH hunter2 => +OK\n MONITOR => +OK");
    let commands = [
        "AUTH hunter2",
        "AUTH hunter2 hunter2",
        "HELLO 2 SETNAME x AUTH default hunter2",
        "ACL SETUSER u >hunter2",
        "CONFIG SET timeout 0 requirepass hunter2",
        "CONFIG SET cluster-etcd-password hunter2 masterauth hunter2",
        "MULTI",
        "AUTH hunter2",
        "EXEC",
        "ECHO done",
    ];
    let refused: Vec<_> =
        commands.iter().filter(|command| c.run(command).to_string().starts_with('-')).collect();
    assert_eq!(refused, [&commands[1], &commands[5]]);
    let mut shown = c.run("SLOWLOG GET -1").to_string() + &c.run("ACL LIST").to_string() + &server.log();
    while !shown.ends_with("\"done\"") {
        shown += &monitor.read().text();
    }
    assert!(shown.contains("\"AUTH\" \"(redacted)\"") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn protected_mode_refuses_other_addresses_until_there_is_a_password() {
    let server = Simulated::start("");
    let ping_from_elsewhere = || {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, 2], 0)).into()).unwrap();
        socket.connect(&SocketAddr::from(([127, 0, 0, 1], server.port)).into()).unwrap();
        let mut stream = TcpStream::from(socket);
        stream.write_all(b"PING\r\n").unwrap();
        Reply::read(&mut BufReader::new(stream)).unwrap().to_string()
    };
    assert!(ping_from_elsewhere().starts_with("-DENIED"));
    let mut c = server.connect();
    c.check("CONFIG SET requirepass secret", "+OK");
    assert_eq!(ping_from_elsewhere(), NOAUTH);
    c.check("CONFIG SET requirepass '' protected-mode no", "+OK");
    assert_eq!(ping_from_elsewhere(), "+PONG");
}

#[test]
fn an_http_request_is_closed_before_its_body_runs() {
    let server = Simulated::start("");
    for start in ["POST / HTTP/1.1\r\n", "PUT / HTTP/1.1\r\nhost: localhost\r\n"] {
        let mut c = server.connect();
        c.send_bytes(format!("{start}\r\nSET k v\r\n").as_bytes());
        while c.try_read().is_ok() {}
        server.connect().check("GET k", "nil");
    }
}

#[test]
fn clients_cannot_choose_where_files_go() {
    let server = Simulated::start("");
    for name in ["dir", "dbfilename", "unixsocket"] {
        assert!(
            server
                .connect()
                .run(&format!("CONFIG SET {name} elsewhere"))
                .to_string()
                .ends_with("can't set immutable config")
        );
    }
}

#[test]
fn a_unix_socket_has_its_mode_and_outlives_a_crash() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("herdless.sock");
    let flags = ["--unixsocket", path.to_str().unwrap(), "--unixsocketperm", "700"];
    for _ in 0..2 {
        let server = Process::herdless(&flags);
        server.connect().check("PING", "+PONG");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        let (mut stream, mut replies) = (UnixStream::connect(&path).unwrap(), String::new());
        stream.write_all(b"PING\r\nQUIT\r\n").unwrap();
        stream.read_to_string(&mut replies).unwrap();
        assert_eq!(replies, "+PONG\r\n+OK\r\n");
        assert!(refusal(&[&flags[..], &["--port", "0"]].concat()).contains("Address already in use"));
    }
}

#[test]
fn a_blocked_command_that_has_lost_its_permission_takes_nothing() {
    let server = Simulated::start("");
    let (mut c, mut admin) = (app(&server, "+@all ~*"), server.connect());
    c.send("BLPOP list 0");
    server.await_info("blocked_clients", 1);
    transcript(&mut admin, "ACL SETUSER app resetkeys => +OK\n RPUSH list a => 1\n LLEN list => 1");
    c.expect(NO_KEY);
}
