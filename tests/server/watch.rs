//! The commands `herdless watch` and `herdless demo`.

mod browser;

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use herdless_testkit::{Client, PATIENCE, Process, await_replica, eventually, free_port, herdless_binary};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::Simulated;
use crate::operations::scrape::request;
use browser::Browser;

pub struct Watch {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    url: String,
    port: u16,
    path: String,
}

fn herdless(words: &str) -> Command {
    let mut command = Command::new(herdless_binary());
    command.args(words.split_whitespace()).env_remove("REDISCLI_AUTH");
    command
}

impl Watch {
    pub fn of(port: u16, flags: &str) -> Watch {
        Watch::start(&mut herdless(&format!("watch -p {port} {flags}")))
    }

    fn start(command: &mut Command) -> Watch {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let url = lines.next().unwrap().unwrap();
        let (port, path) = url.strip_prefix("http://127.0.0.1:").unwrap().split_once('/').unwrap();
        Watch { child, lines, port: port.parse().unwrap(), path: format!("/{path}"), url }
    }

    fn ask(&self, method: &str, path: &str, host: &str) -> (u16, String) {
        request(self.port, &format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\n\r\n"))
    }

    /// The page's figures, once they meet the condition.
    #[track_caller]
    pub fn state(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let (_, body) = self.ask("GET", &format!("{}state.json", self.path), "127.0.0.1");
            let state = serde_json::from_str(&body).unwrap();
            if holds(&state) {
                return state;
            }
            assert!(Instant::now() < deadline, "gave up on {state}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn await_history(&self) {
        self.state(|state| state["history"][0].is_object());
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The chart's loads, and those that it shows as saved.
fn charted(state: &Value) -> [u64; 2] {
    let seconds = state["history"].as_array().unwrap();
    ["loads", "saved"].map(|name| seconds.iter().map(|second| second[name].as_u64().unwrap()).sum())
}

fn all(clients: &mut [Client], command: &str) {
    clients.iter_mut().for_each(|client| client.prepare(command));
}

/// Eight readers on shared sockets all load a feed.
fn unprotected_herd(server: &Simulated) {
    let mut shared = [(); 8].map(|()| server.connect());
    all(&mut shared, "CLIENT SETINFO LIB-NAME ioredis");
    all(&mut shared, "GET feed:1");
    server.advance(250);
    all(&mut shared, "SET feed:1 v");
}

/// Three readers wait for a lease's load. The result ends that after 200 ms.
fn protected_herd<'s>(server: &'s Simulated, key: &'s str) -> impl FnOnce() + 's {
    let token = server.connect().run(&format!("LEASE {key}")).items()[3].text();
    let waiters = [(); 3].map(|()| server.blocked_in(&format!("LEASE {key} WAIT 9000")));
    move || {
        server.advance(200);
        server.connect().check(&format!("XSET {key} v TOKEN {token}"), "1");
        drop(waiters);
    }
}

#[test]
fn only_its_owner_gets_the_page() {
    let [watch, other] = [(); 2].map(|()| Watch::of(free_port(), ""));
    let (own, state) = (format!("127.0.0.1:{}", watch.port), format!("{}state.json", watch.path));
    for (method, path, host, status) in [
        ("GET", &*watch.path, &*own, 200),
        ("GET", &state, "localhost:8000", 200),
        ("GET", "/", &own, 403),
        ("GET", "/state.json", &own, 403),
        ("GET", "//state.json", &own, 403),
        ("GET", &other.path, &own, 403),
        ("GET", &state, "example.com", 403),
        ("GET", &state, "127.0.0.1.example.com:80", 403),
        ("GET", &state, "", 403),
        ("GET", &format!("{}other", watch.path), &own, 404),
        ("POST", &state, &own, 405),
    ] {
        assert_eq!(watch.ask(method, path, host).0, status, "{method} {path} of {host}");
    }
    let taken = herdless(&format!("watch --page-port {}", watch.port)).output().unwrap();
    assert!(
        !taken.status.success() && String::from_utf8_lossy(&taken.stderr).contains("cannot serve the page")
    );
}

#[test]
fn it_charts_loads_ranks_shapes_and_only_reads() {
    let server = Simulated::start("");
    let watch = Watch::of(server.port, "");
    watch.await_history();
    let mut client = server.connect();
    client.prepare("ACL SETUSER reader on >secret +info +xadvise +xtop");
    let reader = Watch::of(server.port, "--user reader --pass secret");
    let finish = protected_herd(&server, "page:1");
    let state = reader.state(|state| state["awaited"][0]["waiters"] == 3);
    assert_eq!((&state["awaited"][0]["key"], &state["refusals"]), (&json!("page:1"), &json!([])));
    finish();
    unprotected_herd(&server);
    let state = watch.state(|state| state["shapes"][0]["duplicates"] == 7 && state["totals"]["saved"] == 3);
    let pick = |index: usize, names: &str| {
        Value::from_iter(names.split(' ').map(|name| state["shapes"][index][name].clone()))
    };
    let line = "CONFIG SET auto-protect 'yes early'";
    assert_eq!(pick(0, "pattern herd loadMs isProtected line"), json!(["feed:*", 8, 250, false, line]));
    assert_eq!(pick(1, "pattern herd saved isProtected line"), json!(["page:*", 4, 3, true, null]));
    assert_eq!((&state["totals"]["savedMs"], &state["nodes"]), (&json!(600), &json!([])));
    // A load that ends between two questions of one reading may count in two seconds.
    assert!(matches!(charted(&state), [9 | 10, 3]), "{state}");
}

#[test]
fn it_shows_replicas_and_outlasts_a_server_that_hangs_or_restarts() {
    let server = Process::herdless(&[]);
    let replica = Process::herdless(&["--replicaof", "127.0.0.1", &server.port.to_string()]);
    await_replica(&mut server.connect(), &mut replica.connect());
    let (port, watch) = (server.port, Watch::of(server.port, ""));
    let state = watch.state(|state| state["nodes"][1]["lag"]["isOnline"] == true);
    assert_eq!(state["nodes"][1]["name"], format!("127.0.0.1:{}", replica.port));
    server.signal("STOP");
    watch.state(|state| state["failure"].is_string());
    drop((server, replica));
    let _again = Process::on_port(&herdless_binary(), port, &[]);
    watch.state(|state| state["failure"].is_null() && state["nodes"] == json!([]));
}

#[needs("redis-server")]
#[test]
fn it_shows_what_herdless_would_save_a_redis() {
    let redis = Process::redis("redis-server", &[]);
    let state = Watch::of(redis.port, "").state(|state| state["hasRead"] == true);
    assert!(state["refusals"][0].as_str().unwrap().contains("use --monitor"), "{state}");
    let (watch, mut clients) = (Watch::of(redis.port, "--monitor"), [(); 12].map(|()| redis.connect()));
    watch.await_history();
    all(&mut clients, "GET page:1");
    all(&mut clients, "SET page:1 v");
    let state = watch.state(|state| charted(state) == [1, 11]);
    assert_eq!((&state["totals"]["saved"], &state["shapes"][0]["herd"]), (&json!(11), &json!(12)));
    // What an ended recording has seen is kept.
    let monitor = clients[0]
        .run("CLIENT LIST")
        .text()
        .lines()
        .find(|line| line.contains("flags=O"))
        .unwrap()
        .to_owned();
    clients[0].prepare(&format!("CLIENT KILL ID {}", monitor.split(['=', ' ']).nth(1).unwrap()));
    eventually("it records again", || clients[0].run("CLIENT LIST").text().contains("flags=O"));
    all(&mut clients, "GET page:2");
    all(&mut clients, "SET page:2 v");
    watch.state(|state| state["totals"]["saved"] == 22 && state["shapes"][0]["herd"] == 12);
}

#[needs("chromium")]
#[test]
fn the_page_works_in_a_browser() {
    let (server, mut browser) = (Simulated::start(""), Browser::start());
    let watch = Watch::of(server.port, "");
    watch.await_history();
    browser.open(&watch.url);
    browser.await_text("#status", "Live");
    browser.await_text("#shapes", "No miss yet");

    let key = format!("<img/src=x/onerror=document.title=1></script>{}", "w".repeat(150));
    let finish = protected_herd(&server, &key);
    browser.await_text("#awaited", &format!("{key} 3"));
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({ "width": 340, "height": 700, "deviceScaleFactor": 1, "mobile": false }),
    );
    unprotected_herd(&server);
    browser.await_text("#shapes", "Not protected Its readers are on a shared socket");
    assert_eq!(
        browser.evaluate("[document.images.length, document.documentElement.scrollWidth <= 340]"),
        json!([0, true])
    );

    browser.press("Tab", 9);
    browser.press("ArrowLeft", 37);
    browser.await_text("#legend", "s ago");
    browser.press("Tab", 9);
    finish();
    browser.await_text("#totals", "Loads saved 3 since the server started Origin time saved 1.4 s");
    // The focus has outlasted the update.
    assert_eq!(browser.evaluate("document.activeElement.title"), "Copy CONFIG SET auto-protect 'yes early'");

    let grounds = ["light", "dark"].map(|scheme| {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    });
    assert_ne!(grounds[0], grounds[1]);

    let mut client = server.connect();
    client.prepare("ACL SETUSER default -xadvise");
    browser.await_text("#status", "No permission");
    browser.await_text("#banner", "+xadvise");
    client.prepare("ACL SETUSER default +xadvise");
    browser.await_text("#status", "Live");
    drop(server);
    browser.await_text("#banner", "The server cannot be reached");
    browser.await_text("#totals", "Loads saved 3");
    drop(watch);
    browser.await_text("#banner", "herdless watch does not answer");
    assert_eq!(browser.complaints, [Value::Null; 0]);
}

#[test]
fn the_demo_counts_both_ways_goes_on_and_leaves_nothing_behind() {
    let scratch = tempfile::tempdir().unwrap();
    let mut demo = Watch::start(herdless("demo").current_dir(&scratch).env("TMPDIR", scratch.path()));
    let [off, on] = ["protection off:", "protection on:"].map(|label| {
        let line = demo.lines.by_ref().map(Result::unwrap).find(|line| line.contains(label)).unwrap();
        line.split_whitespace().nth(2).unwrap().parse::<u64>().unwrap()
    });
    assert!((6..off / 2).contains(&on) && off <= 201, "{off} and {on}");
    let state = demo.state(|state| state["shapeCount"] == 3);
    assert!(state["totals"]["saved"].as_u64() > Some(0), "{state}");
    assert!(state["note"].as_str().unwrap().contains(&format!("{off} loads with protection off")));
    kill_process(Pid::from_child(&demo.child), Signal::INT).unwrap();
    assert!(demo.child.wait().unwrap().success());
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}
