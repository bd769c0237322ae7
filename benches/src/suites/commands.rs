//! Operations per server CPU-second, for the commands beyond plain caching.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use herdless_testkit::{Reply, encode};
use itertools::Itertools;

use super::interleave;
use super::throughput::{CONNECTIONS, measure};
use crate::load::closed::for_each_key;
use crate::load::{Expect, KEY, NUMBER, Request, SAME_KEY, TTL, key, value};
use crate::report::{AtLeast, Peers, Report, Table};
use crate::servers::{Kind, Lab, Server};

const KEYS: u32 = 2_000;
const PIPELINE: usize = 16;

/// Commands are lines of words, in which `K` is a drawn key, `=` the key before it and `N` a drawn number.
struct Case {
    name: &'static str,
    label: &'static str,
    /// Makes the key `sample`, of which all drawn keys are copies, and any others.
    setup: Vec<String>,
    commands: Vec<String>,
    /// Whether the numbers in its replies change, as times, ids and keys do.
    numbers_vary: bool,
}

fn repeated(numbers: Range<u32>, words: impl Fn(u32) -> String) -> String {
    numbers.map(words).join(" ")
}

/// Distinct, in no order, and the same in every run.
fn shuffled(number: u32) -> u32 {
    number * 7919 % 10_007
}

fn cases() -> Vec<Case> {
    let case = |name, label, setup: &[String], commands: &[&str]| {
        let commands = commands.iter().map(|line| line.to_string()).collect();
        Case { name, label, setup: setup.to_vec(), commands, numbers_vary: false }
    };
    let varying = |case| Case { numbers_vary: true, ..case };
    let elements = |count| repeated(0..count, |number| format!("user:{number}"));
    let [sparse, dense] = [500, 20_000].map(|count| [format!("PFADD sample {}", elements(count))]);
    let refill = format!("PFADD = {}", elements(100));
    // About 22 km by 14 km.
    let place =
        |n| format!("13.{:04} 52.{:04} place:{n}", 3000 + shuffled(n) / 5, 4000 + shuffled(n * 31) / 5);
    let places = [format!("GEOADD sample {}", repeated(0..500, place))];
    let list = [
        format!("RPUSH sample {}", repeated(0..100, |number| shuffled(number).to_string())),
        format!("MSET {}", repeated(0..100, |n| format!("weight:{0} {n} name:{0} n{n}", shuffled(n)))),
    ];
    let text =
        |from| (from..from + 100).map(|n| char::from(b'a' + (shuffled(n) % 26) as u8)).collect::<String>();
    let texts = [format!("MSET sample {} other {}", text(0), text(5000))];
    let v = value(32);
    let mut stream: Vec<_> = (1..=100).map(|id| format!("XADD sample {id}-0 name job data {v}")).collect();
    stream.push("XGROUP CREATE sample workers 0".into());
    let acknowledge = format!("XACK = workers {}", repeated(1..11, |id| format!("{id}-0")));
    let read =
        ["XGROUP SETID K workers 0", "XREADGROUP GROUP workers one COUNT 10 STREAMS = >", &acknowledge];
    let hash = [format!("HSETEX sample EX {TTL} FIELDS 4 name {v} mail {v} city {v} role {v}")];
    let near = "GEOSEARCH K FROMLONLAT 13.4 52.5 BYRADIUS 3 km COUNT 10 WITHDIST";
    let boxed = "GEOSEARCH K FROMMEMBER place:7 BYBOX 5 5 km WITHCOORD";
    let weighted = "SORT K BY weight:* GET name:* LIMIT 0 10";
    let append = format!("XADD K MAXLEN ~ 100 * name job data {v}");
    vec![
        case("pfadd/sparse", "PFADD of a seen element, sparse", &sparse, &["PFADD K user:7"]),
        case("pfadd/new", "DEL, and PFADD of 100 new elements", &sparse, &["DEL K", &refill]),
        varying(case("pfadd/dense", "PFADD, dense", &dense, &["PFADD K N"])),
        case("pfcount/cached", "PFCOUNT of an unchanged key", &dense, &["PFCOUNT K"]),
        case("pfcount/sparse", "PFCOUNT of two keys, sparse", &sparse, &["PFCOUNT K K"]),
        case("pfcount/dense", "PFCOUNT of two keys, dense", &dense, &["PFCOUNT K K"]),
        case("pfmerge/sparse", "PFMERGE of two keys into a third, sparse", &sparse, &["PFMERGE K K K"]),
        case("pfmerge/dense", "PFMERGE of two keys into a third, dense", &dense, &["PFMERGE K K K"]),
        case("geoadd", "GEOADD that moves a place", &places, &["GEOADD K 13.N 52.5 place:7"]),
        case("geopos", "GEOPOS", &places, &["GEOPOS K place:7"]),
        case("geodist", "GEODIST", &places, &["GEODIST K place:7 place:8 km"]),
        case("geohash", "GEOHASH", &places, &["GEOHASH K place:7"]),
        case("geosearch/radius", "GEOSEARCH for the nearest 10", &places, &[near]),
        case("geosearch/box", "GEOSEARCH in a box, with coordinates", &places, &[boxed]),
        case("sort/numbers", "SORT of 100 numbers", &list, &["SORT K"]),
        case("sort/alpha", "SORT ALPHA of 100", &list, &["SORT K ALPHA"]),
        case("sort/by", "SORT of 100 with BY, GET and LIMIT", &list, &[weighted]),
        case("lcs", "LCS of two 100-byte strings", &texts, &["LCS K other"]),
        varying(case("xadd", "XADD with MAXLEN ~ 100", &stream, &[&append])),
        case("xrange", "XRANGE of 10 entries", &stream, &["XRANGE K 40 + COUNT 10"]),
        varying(case("xreadgroup", "XGROUP SETID, XREADGROUP of 10 and XACK", &stream, &read)),
        case("hexpire", "HEXPIRE", &hash, &[&format!("HEXPIRE K {TTL} FIELDS 1 city")]),
        case("hsetex", "HSETEX", &hash, &[&format!("HSETEX K EX {TTL} FIELDS 1 city {v}")]),
        case("hgetex", "HGETEX", &hash, &[&format!("HGETEX K EX {TTL} FIELDS 1 city")]),
        varying(case("httl", "HTTL", &hash, &["HTTL K FIELDS 1 city"])),
    ]
}

pub fn names() -> Vec<String> {
    cases().iter().map(|case| case.name.into()).collect()
}

fn words(line: &str, [drawn, same, number]: [&str; 3]) -> Vec<String> {
    let word = |word: &str| match (word, word.strip_suffix(".N")) {
        ("K", _) => drawn.into(),
        ("=", _) => same.into(),
        ("N", _) => number.into(),
        (_, Some(whole)) => format!("{whole}.{number}"),
        _ => word.into(),
    };
    line.split(' ').map(word).collect()
}

/// The RESP2 bytes of a reply that is no error and has no nil in it.
fn encoded(reply: &Reply) -> Option<Vec<u8>> {
    Some(match reply {
        Reply::Status(text) => format!("+{text}\r\n").into(),
        Reply::Int(number) => format!(":{number}\r\n").into(),
        Reply::Bulk(bytes) => [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat(),
        Reply::Array(items) if !items.is_empty() => {
            let encoded = items.iter().map(encoded).collect::<Option<Vec<_>>>()?;
            [format!("*{}\r\n", items.len()).into_bytes(), encoded.concat()].concat()
        }
        _ => return None,
    })
}

impl Case {
    /// Fills a server, and returns its replies to this case's commands.
    fn prepare(&self, server: &Server) -> Result<Vec<u8>> {
        let (mut client, first) = (server.connect(), key(0));
        let mut run = |line: &str| {
            let reply = client.call(&words(line, [&first, &first, "1"]));
            encoded(&reply).with_context(|| format!("{line:.40} was answered with {reply}"))
        };
        run("FLUSHALL")?;
        self.setup.iter().try_for_each(|line| run(line).map(drop))?;
        let copy = Request::one(&["COPY", "sample", KEY], ":1\r\n");
        for_each_key(server.port, &copy, 0..KEYS)?;
        Ok(self.commands.iter().map(|line| run(line)).collect::<Result<Vec<_>>>()?.concat())
    }

    fn request(&self, replies: Vec<u8>) -> Request {
        let bytes = self.commands.iter().flat_map(|line| encode(&words(line, [KEY, SAME_KEY, NUMBER])));
        let expect =
            if self.numbers_vary { Expect::but_for_digits(replies) } else { Expect::exactly(replies) };
        Request { bytes: bytes.collect(), commands: self.commands.len(), expect }
    }
}

pub fn run(lab: &Lab) -> Result<Report> {
    let rounds = lab.options.rounds_or(3);
    let mut table = Table::new("Thousands of commands per server CPU-second");
    let servers =
        lab.among(Kind::RESP).into_iter().map(|kind| lab.start(kind, &[])).collect::<Result<Vec<_>>>()?;
    servers.iter().for_each(Server::pause);
    for case in cases().iter().filter(|case| lab.options.picks(case.name)) {
        let mut contenders = Vec::new();
        for server in &servers {
            contenders
                .push((server, case.request(server.awake(|| case.prepare(server)).context(case.name)?)));
        }
        // Valkey gives coordinates with more digits.
        let like_redis = contenders.iter().filter(|(server, _)| server.kind != Kind::Valkey);
        let agree = like_redis.map(|(_, request)| &request.expect).all_equal();
        ensure!(agree, "herdless and Redis answer {} differently", case.name);
        for (round, (server, request)) in interleave(&contenders, rounds) {
            let measured = measure(lab, server, request, PIPELINE / request.commands, KEYS, round);
            let [by_cpu, _] = measured.context(case.name)?;
            table.record(case.label, Peers(AtLeast(1.0)), server.kind.name(), by_cpu);
        }
    }
    let method = format!(
        "The server has one core and the load another. {CONNECTIONS} connections, pipeline {PIPELINE}, {:?} a \
         measurement, uniform draws from {KEYS} keys. A sparse HyperLogLog has 500 elements and a dense one 20,000; \
         a sorted set has 500 places, a stream 100 entries, and a hash four fields that expire. herdless and Redis \
         must give the same replies. A ratio is to the better of Redis and Valkey in the same round.",
        lab.options.seconds
    );
    Ok(Report::new(rounds, method, [table]))
}
