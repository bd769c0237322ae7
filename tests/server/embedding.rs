//! Servers that another program starts and stops.

use std::net::TcpListener;

use herdless::settings::{Settings, from_flags};
use herdless::{Clock, Server};
use herdless_testkit::{Client, eventually, free_port};

fn settings(flags: &str) -> Settings {
    from_flags(format!("herdless --threads 2 {flags}").split_whitespace()).unwrap()
}

fn is_free(port: u16) -> bool {
    TcpListener::bind(("127.0.0.1", port)).is_ok()
}

#[test]
fn a_shutdown_saves_frees_the_ports_and_spares_other_servers() {
    let (dir, [port, metrics_port, other_port]) =
        (tempfile::tempdir().unwrap(), [(); 3].map(|()| free_port()));
    let flags =
        format!("--port {port} --metrics-port {metrics_port} --dir {} --save 3600 1", dir.path().display());
    let _other = Server::start(settings(&format!("--port {other_port}")), Clock::system()).unwrap();
    for count in ["1", "2"] {
        let server = Server::start(settings(&flags), Clock::system()).unwrap();
        let mut client = Client::connect(port);
        client.check("INCR starts", count);
        server.shutdown().unwrap();
        client.expect_closed();
        // A child that another test has forked holds this process's sockets until it has run its program.
        eventually("the ports are free", || is_free(port) && is_free(metrics_port));
    }
    Client::connect(other_port).check("GET starts", "nil");
}

#[test]
fn the_shutdown_command_stops_the_server_and_not_the_process() {
    let port = free_port();
    let _server = Server::start(settings(&format!("--port {port}")), Clock::system()).unwrap();
    let mut client = Client::connect(port);
    client.send("SHUTDOWN");
    client.expect_closed();
    eventually("the port is free", || is_free(port));
}

#[test]
fn dropping_a_server_ends_a_script_that_never_would() {
    let port = free_port();
    let server = Server::start(settings(&format!("--port {port} --busy-reply-threshold 1")), Clock::system());
    let [mut scripted, mut other] = [(); 2].map(|()| Client::connect(port));
    scripted.send("EVAL 'while true do end' 0");
    eventually("the script is busy", || other.run("GET k").to_string().starts_with("-BUSY"));
    drop(server);
    other.expect_closed();
}

#[test]
fn a_start_that_fails_leaves_nothing_behind() {
    let port = free_port();
    let flags = format!("--port {port} --cluster-nodes 127.0.0.1:1");
    assert!(Server::start(settings(&flags), Clock::system()).is_err());
    eventually("the port is free", || is_free(port));
}

#[test]
fn a_server_starts_from_async_code() {
    let port = free_port();
    let mut settings = Settings { port, threads: 1, ..Settings::default() };
    (settings.metrics_port, settings.security.protected_mode) = (free_port(), false);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let server = runtime.block_on(async { Server::start(settings, Clock::simulated(0)) }).unwrap();
    let mut client = Client::connect(port);
    client.check("SET k v PX 10", "+OK");
    server.move_clock(11, 11);
    client.check("GET k", "nil");
    assert!(server.settings().security.is_open());
}
