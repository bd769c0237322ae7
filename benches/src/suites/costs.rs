//! Costs that could grow with the wrong thing: all keys, dead entries, or clients that do not read.

use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use herdless_testkit::encode;

use super::{interleave, send_all};
use crate::load::closed::for_each_key;
use crate::load::{Expect, KEY, MILLION, Request, SAME_KEY, TTL, key, value};
use crate::report::{Absolute, AtMost, Peers, Report, Table, Target, Under};
use crate::servers::{Kind, Lab, Server};
use crate::system::{MB, rss, status_bytes};

const BOTH: &[Kind] = &[Kind::Herdless, Kind::Redis];
const OWN: &[Kind] = &[Kind::Herdless];

type Measure = fn(&Server) -> Result<f64>;

#[rustfmt::skip]
const CASES: [(&str, &str, &[Kind], Target, Measure); 6] = [
    ("tags", "Percent of a core for 20 XTAGs a second of 100 values among 3M, with a tracking client", OWN, Absolute(Under(10.0)), tags),
    ("hget", "The first HGET after 1M fields have expired, in ms", BOTH, Absolute(Under(20.0)), hget),
    ("randomkey", "The longest PING beside a RANDOMKEY after XTAG DEL of 1M keys, in ms", OWN, Absolute(Under(20.0)), randomkey),
    ("hash", "Bytes of RSS for a hash with one expiring field", BOTH, Peers(AtMost(1.0)), hash),
    ("subscribers/16b", "Peak MB with 50 subscribers that do not read 16 B messages", BOTH, Peers(AtMost(1.0)), |server| subscribers(server, 16)),
    ("subscribers/1kb", "The same for 1 KB messages", BOTH, Peers(AtMost(1.0)), |server| subscribers(server, 1024)),
];

pub fn names() -> Vec<String> {
    CASES.map(|case| case.0.into()).into()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let (rounds, mut table) = (lab.options.rounds_or(1), Table::new("Costs"));
    for (name, label, kinds, target, measure) in CASES.into_iter().filter(|case| lab.options.picks(case.0)) {
        for (_, &kind) in interleave(&lab.among(kinds), rounds) {
            let figure = measure(&lab.start(kind, &[])?).context(kind.name()).context(name)?;
            table.record(label, target, kind.name(), figure);
        }
    }
    Ok(Report::new(rounds, "Each measurement has a new server. Keys have 16 bytes.", [table]))
}

fn tags(server: &Server) -> Result<f64> {
    let (mut client, mut tracker) = (server.connect(), server.connect());
    send_all(&mut client, 3 * MILLION, |number| {
        encode(&["XSET", &key(number), "v", "TAGS", "1", &(number / 100).to_string()])
    })?;
    for command in ["HELLO 3", "CLIENT TRACKING ON", &format!("GET {}", key(MILLION))] {
        tracker.prepare(command);
    }
    server.settle()?;
    let ((), cost) = server.cost(|| {
        for tag in 0..40 {
            client.check(&format!("XTAG DEL {tag}"), "+OK");
            sleep(Duration::from_millis(50));
        }
        Ok(())
    })?;
    ensure!(client.run("DBSIZE").int() == i64::from(3 * MILLION - 4000), "the sweep is behind");
    Ok(100.0 * cost.cpu.as_secs_f64() / cost.wall.as_secs_f64())
}

fn hget(server: &Server) -> Result<f64> {
    let (mut client, due) = (server.connect(), SystemTime::now() + Duration::from_secs(8));
    let at = due.duration_since(UNIX_EPOCH)?.as_millis().to_string();
    client.check("HSET large lasting v", "1");
    send_all(&mut client, MILLION, |number| {
        encode(&["HSETEX", "large", "PXAT", &at, "FIELDS", "1", &key(number), "v"])
    })?;
    sleep(
        due.duration_since(SystemTime::now()).context("the fields expired too soon")?
            + Duration::from_millis(2),
    );
    let started = Instant::now();
    client.check(&format!("HGET large {}", key(MILLION / 2)), "nil");
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

fn randomkey(server: &Server) -> Result<f64> {
    let (mut client, mut other) = (server.connect(), server.connect());
    for_each_key(server.port, &Request::one(&["XSET", KEY, "v", "TAGS", "1", "all"], ":1\r\n"), 0..MILLION)?;
    client.send_bytes(&[encode(&["XTAG", "DEL", "all"]), encode(&["RANDOMKEY"])].concat());
    let mut longest = Duration::ZERO;
    for reply in ["+OK", "nil"] {
        while !client.has_input() {
            let started = Instant::now();
            other.check("PING", "+PONG");
            longest = longest.max(started.elapsed());
        }
        client.expect(reply);
    }
    Ok(longest.as_secs_f64() * 1e3)
}

fn hash(server: &Server) -> Result<f64> {
    let commands: &[&[&str]] =
        &[&["HSET", KEY, "field", "value"], &["HEXPIRE", SAME_KEY, TTL, "FIELDS", "1", "field"]];
    server.connect().check("PING", "+PONG");
    let empty = rss(server)?;
    for_each_key(server.port, &Request::new(commands, Expect::exactly(":1\r\n*1\r\n:1\r\n")), 0..MILLION)?;
    server.settle()?;
    Ok((rss(server)? - empty) / f64::from(MILLION))
}

fn subscribers(server: &Server, size: usize) -> Result<f64> {
    let mut subscribers = [(); 50].map(|()| server.connect());
    subscribers.iter_mut().for_each(|subscriber| subscriber.prepare("SUBSCRIBE news"));
    let (mut client, publish) = (server.connect(), encode(&["PUBLISH", "news", &value(size)]));
    while client.run("PUBSUB NUMSUB news").items()[1].int() > 0 {
        send_all(&mut client, 1000, |_| publish.clone())?;
    }
    Ok(status_bytes(server.id(), "VmHWM")? / MB)
}
