//! What a scraper does.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use herdless_testkit::{PATIENCE, free_port};

use crate::harness::Simulated;

/// A server with a simulated clock, and its metrics port.
pub fn monitored(flags: &str) -> (Simulated, u16) {
    let port = free_port();
    (Simulated::start(&format!("--metrics-port {port} {flags}")), port)
}

pub fn connect(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// The status and the body.
pub fn response(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}

pub fn request(port: u16, text: &str) -> (u16, String) {
    let mut stream = connect(port);
    stream.write_all(text.as_bytes()).unwrap();
    response(stream)
}

pub fn get(port: u16, path: &str) -> (u16, String) {
    request(port, &format!("GET {path} HTTP/1.0\r\n\r\n"))
}

pub struct Scrape(pub String);

impl Scrape {
    pub fn of(port: u16) -> Scrape {
        let (status, page) = get(port, "/metrics");
        assert_eq!(status, 200);
        Scrape(page)
    }

    /// Each series, with its labels as written, and its value.
    pub fn samples(&self) -> impl Iterator<Item = (&str, f64)> {
        let lines = self.0.lines().filter(|line| !line.starts_with('#'));
        lines
            .map(|line| line.rsplit_once(' ').unwrap())
            .map(|(series, value)| (series, value.parse().unwrap()))
    }

    pub fn value(&self, series: &str) -> Option<f64> {
        self.samples().find(|(name, _)| *name == series).map(|(_, value)| value)
    }

    /// Asserts that the page has each of these lines.
    #[track_caller]
    pub fn has(&self, lines: &str) {
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
            assert!(self.0.lines().any(|found| found == line), "no line {line} in\n{}", self.0);
        }
    }
}

/// A page with every metric on it.
pub fn full_page() -> Scrape {
    let (server, port) = monitored("--rule page:* budget 1 protect 1000");
    server.connect().check("SET k v", "+OK");
    herdless_testkit::eventually("keys are counted", || Scrape::of(port).0.contains("herdless_keys{"));
    server.connect().check(&format!("REPLICAOF 127.0.0.1 {}", herdless_testkit::free_port()), "+OK");
    Scrape::of(port)
}

pub fn project_file(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}
