use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use herdless_testkit::{Process, eventually, free_port, herdless_binary};

use super::scrape::{Scrape, connect, get, monitored, request, response};

#[test]
fn each_kind_of_request_gets_its_status() {
    let (_server, port) = monitored("");
    assert_eq!(get(port, "/health?from=balancer"), (200, "ok\n".into()));
    assert_eq!(request(port, "HEAD /health HTTP/1.1\r\nHost: cache\r\n\r\n"), (200, String::new()));
    assert_eq!(get(port, "/").0, 404);
    assert_eq!(request(port, "POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi").0, 405);
    assert_eq!(request(port, "*1\r\n$4\r\nPING\r\n").0, 400);
    assert_eq!(request(port, &format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(20_000))).0, 431);
    assert_eq!(request(port, &format!("GET / HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(101))).0, 431);
}

#[test]
fn a_request_may_arrive_in_pieces_while_others_are_served() {
    let (_server, port) = monitored("");
    let mut slow = connect(port);
    for piece in ["GET /hea", "lth HTTP/1.1\r", "\n\r\n"] {
        assert_eq!(get(port, "/metrics").0, 200);
        slow.write_all(piece.as_bytes()).unwrap();
    }
    assert_eq!(response(slow).0, 200);
}

#[test]
fn stalled_callers_make_way_for_a_scraper() {
    let (_server, port) = monitored("");
    let mut stalled: Vec<_> = (0..100).map(|_| connect(port)).collect();
    assert_eq!(get(port, "/metrics").0, 200);
    // Without blocking, so that the server's time-out cannot be what closed them.
    stalled.iter().for_each(|stream| stream.set_nonblocking(true).unwrap());
    stalled.retain_mut(|stream| stream.read(&mut [0]).is_err());
    assert!(stalled.len() <= 32, "{} are open", stalled.len());
}

#[test]
fn an_endless_request_is_cut_off() {
    let (_server, port) = monitored("");
    let mut stream = connect(port);
    stream.write_all(b"GET /").unwrap();
    assert!((0..1024).any(|_| stream.write_all(&[b'x'; 64 * 1024]).is_err()), "64 MB were taken");
    assert_eq!(get(port, "/health").0, 200);
}

#[test]
fn a_taken_port_stops_the_start_with_one_line() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let [port, metrics_port] = [free_port(), taken.local_addr().unwrap().port()].map(|port| port.to_string());
    let flags = ["--port", &port, "--metrics-port", &metrics_port];
    let output = Command::new(herdless_binary()).args(flags).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(
        error.starts_with(&format!("herdless: metrics-port: cannot listen on 127.0.0.1:{metrics_port}: "))
    );
    assert_eq!((output.status.code(), error.lines().count()), (Some(1), 1));
}

#[test]
fn health_fails_while_a_script_holds_the_workers() {
    // Declared busy at once, and never.
    for (threshold, trouble) in
        [("10", "a script is busy\n"), ("600000", "a command is holding up a worker\n")]
    {
        let port = free_port();
        let server =
            Process::herdless(&["--metrics-port", &port.to_string(), "--busy-reply-threshold", threshold]);
        let mut client = server.connect();
        client.check("SET k v", "+OK");
        assert_eq!(get(port, "/health").0, 200);
        client.send("EVAL 'while true do redis.call(\"GET\", \"k\") end' 0");
        eventually("the check fails", || get(port, "/health") == (503, trouble.into()));
        Scrape::of(port).has("herdless_healthy 0");
        if threshold == "10" {
            server.connect().check("SCRIPT KILL", "+OK");
            eventually("the check passes", || get(port, "/health").0 == 200);
            Scrape::of(port).has("herdless_healthy 1");
        }
    }
}
