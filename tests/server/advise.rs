//! The command `herdless advise`, against herdless, Redis and Valkey.

use std::io::{BufRead, BufReader};
use std::process::{Command, Output, Stdio};

use herdless_testkit::{Client, Process, eventually, free_port, herdless_binary};

use crate::harness::Simulated;

fn advise(flags: &str) -> Command {
    let mut command = Command::new(herdless_binary());
    command.arg("advise").args(flags.split(' ')).env_remove("REDISCLI_AUTH");
    command
}

/// What it printed, which is its error if it failed.
fn printed(output: Output) -> Result<String, String> {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn run(flags: &str) -> Result<String, String> {
    printed(advise(flags).output().unwrap())
}

fn all(clients: &mut [Client], command: &str) {
    clients.iter_mut().for_each(|client| client.prepare(command));
}

/// What it prints after herds of four shapes, of which one is on shared sockets and one is slow to load.
fn after_herds(server_flags: &str) -> String {
    let server = Simulated::start(server_flags);
    let flags = format!("-h 127.0.0.1 -p {}", server.port);
    assert!(run(&flags).unwrap().starts_with("No miss was seen."));
    let [mut clients, mut shared] = [(); 2].map(|()| [(); 12].map(|()| server.connect()));
    all(&mut shared, "CLIENT SETINFO LIB-NAME ioredis");
    all(&mut clients, "GET page:1");
    all(&mut shared[..8], "GET feed:1");
    all(&mut clients[..6], "GET report:1");
    all(&mut clients[..2], "GET session:1");
    all(&mut clients[..1], "GET user:1");
    server.advance(250);
    all(&mut clients, "SET page:1 v");
    all(&mut shared[..8], "SET feed:1 v");
    all(&mut clients[..2], "SET session:1 v");
    server.advance(1050);
    all(&mut clients[..6], "SET report:1 v");
    assert!(!run(&format!("{flags} --count 1")).unwrap().contains("session"));
    run(&flags).unwrap()
}

#[test]
fn it_says_what_is_protected_and_what_helps_the_rest() {
    let expected = "\
duplicates  loads  peak  load time  misses  unfilled  raced  would save  protected  keys
        11     12    12     250 ms      12         0      0           -        yes  page:*
         7      8     8     250 ms       8         0      0           -         no  feed:*
         5      6     6      1.3 s       6         0      0           -         no  report:*
         1      2     2     250 ms       2         0      0           -         no  session:*
         0      0     0          -       1         1      0           -         no  user:*

Herds get through:
  feed:*  its readers are on a shared socket or in a pipeline of other keys, and cannot wait
    This ends those at an expiry: CONFIG SET auto-protect 'yes early'
  report:*  its loads take longer than the wait
    If your clients' read time-out is longer than this wait: CONFIG SET auto-protect 'yes wait 2000'
    If not, add `early` in its place.
  session:*  it is named or rewritten like sessions

There is no rule to suggest.
";
    assert_eq!(after_herds(""), expected);
}

#[test]
fn without_auto_protect_it_prints_only_the_rules_that_will_deliver() {
    let table = after_herds("--auto-protect no");
    let paste = "Rules would have saved the origin 2.8 s. Paste into redis-cli:\n\n  XRULE SET 'page:*' PROTECT 1000 WAIT 2000\n\n";
    assert!(
        table.contains(paste)
            && table.contains("2.8 s         no  page:*")
            && table.contains("auto-protect yes"),
        "{table}"
    );
}

#[test]
fn it_connects_as_redis_cli_does() {
    let directory = tempfile::tempdir().unwrap();
    let [socket, certificate, key] =
        ["socket", "crt", "key"].map(|name| directory.path().join(name).display().to_string());
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    std::fs::write(&certificate, identity.cert.pem()).unwrap();
    std::fs::write(&key, identity.signing_key.serialize_pem()).unwrap();
    let tls_port = free_port();
    let server = Simulated::start(
        &format!(
            "--requirepass -secret --user ops on >own +xadvise --unixsocket {socket} --tls-port {tls_port} \
         --tls-cert-file {certificate} --tls-key-file {key} --tls-ca-cert-file {certificate}"
        )
        .replace("--requirepass ", "--requirepass="),
    );
    let (port, files) = (server.port, format!("--cacert {certificate} --cert {certificate} --key {key}"));
    for flags in [
        format!("-p {port} -a -secret -n 3"),
        format!("-p {port} --user ops --pass own"),
        format!("-s {socket} -a -secret"),
        format!("-u redis://ops:own@127.0.0.1:{port}"),
        format!("-u redis://:-secret@127.0.0.1:{}/2 -p {port}", free_port()),
        format!("-u valkey://%6Fps:o%77n@localhost:{port}/?protocol=resp3"),
        format!("-p {tls_port} -a -secret --tls {files}"),
        format!("-u rediss://ops:own@127.0.0.1:{tls_port} {files}"),
    ] {
        assert!(run(&flags).expect(&flags).starts_with("No miss"));
    }
    for flags in [format!("-p {port}"), format!("-u redis://ops:own@127.0.0.1:{port}")] {
        printed(advise(&flags).env("REDISCLI_AUTH", "-secret").output().unwrap()).unwrap();
    }
    let secure =
        format!("-p {tls_port} -a -secret --tls --cert {certificate} --key {key} --monitor --seconds 1");
    let by_system_roots = advise(&secure).env("SSL_CERT_FILE", &certificate).output().unwrap();
    assert!(printed(by_system_roots).unwrap().ends_with("Times are the server's.\n"));
    for (flags, reason) in [
        (format!("-p {port}"), "needs a password"),
        (format!("-p {port} -a hunter2"), "cannot connect"),
        (format!("-p {port} --user ops"), "a user needs a password"),
        (format!("-p {port} --user ops --pass own --monitor"), "refuses MONITOR: NOPERM"),
        (format!("-p {}", free_port()), "cannot connect"),
        (format!("-p {tls_port} -a hunter2 --tls"), "cannot connect"),
        (format!("-p {tls_port} {files}"), "need --tls"),
        (format!("-p {tls_port} --tls --cacert {socket}.absent"), "cannot read"),
        (format!("-p {port} --seconds 5"), "--monitor"),
        (format!("-u redis://:hunter2@127.0.0.1:{port}/first"), "-u: "),
        (format!("-s {socket} --tls"), "TLS needs a host"),
        ("-u http://:hunter2@127.0.0.1".into(), "-u: "),
    ] {
        let said = run(&flags).expect_err(&flags);
        assert!(said.contains(reason) && !said.contains("hunter2"), "{flags}: {said}");
    }
}

fn monitor_finds_the_herds_in(program: &str) {
    let server = Process::redis(program, &[]);
    assert!(run(&format!("-p {}", server.port)).unwrap_err().contains("use --monitor"));
    let mut clients = [(); 5].map(|()| server.connect());
    all(&mut clients, "SELECT 2");
    all(&mut clients[..1], "MSET page:1 old warm:1 v");
    let mut command = advise(&format!("-p {} --monitor --seconds 600", server.port));
    let mut watcher = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut notice = String::new();
    BufReader::new(watcher.stderr.as_mut().unwrap()).read_line(&mut notice).unwrap();
    assert!(notice.contains("MONITOR slows"), "{notice}");

    ["GET warm:1", "GET page:1", "GET absent:1", "MGET \"item 1\""]
        .iter()
        .for_each(|read| all(&mut clients, read));
    let mut control = server.connect();
    eventually("it has asked about each key", || {
        control.run("INFO commandstats").text().contains("pttl:calls=4,")
    });
    all(&mut clients[..1], "DEL page:1");
    all(&mut clients, "GET page:1");
    all(&mut clients, "SET page:1 \"\\xff] \\\"\" NX EX 600");
    all(&mut clients[..4], "MSET \"item 1\" v");
    all(&mut clients, "GET page:1");
    // Replies go out in order, so once this one is back the feed has been sent.
    control.check("PING", "+PONG");
    control.prepare("CLIENT KILL TYPE normal");

    let table = printed(watcher.wait_with_output().unwrap()).unwrap();
    let rows = table
        .lines()
        .skip(1)
        .take_while(|line| !line.is_empty())
        .map(|line| line.split_whitespace().collect());
    let rows: Vec<String> =
        rows.map(|cells: Vec<&str>| [cells[0], cells[1], cells[cells.len() - 1]].join(" ")).collect();
    assert_eq!(rows, ["4 5 page:*", "3 4 item?*", "0 0 absent:*"], "{table}");
    assert!(
        table.contains("yes  item?*")
            && table.contains("With its defaults, herdless would have saved")
            && table.contains("inferred"),
        "{table}"
    );
}

#[needs("redis-server")]
#[test]
fn monitor_finds_the_herds_in_redis() {
    monitor_finds_the_herds_in("redis-server");
}

#[needs("valkey-server")]
#[test]
fn monitor_finds_the_herds_in_valkey() {
    monitor_finds_the_herds_in("valkey-server");
}

#[test]
fn monitor_ends_in_time_on_a_silent_server() {
    let server = Simulated::start("");
    let said = run(&format!("-p {} --monitor --seconds 1", server.port)).unwrap();
    assert!(said.starts_with("No miss") && said.contains("Saw "), "{said}");
}
