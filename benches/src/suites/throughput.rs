//! Operations per server CPU-second and per second, under the project's own generator.

use std::time::Duration;

use anyhow::{Context, Result};
use herdless_testkit::free_port;
use itertools::iproduct;

use super::interleave;
use crate::load::closed::Generator;
use crate::load::{Expect, KEY, MILLION, NUMBER, Request, SAME_KEY, TTL, bulk, uniform, value};
use crate::report::{Against, AtLeast, Peers, Report, Table, Target};
use crate::servers::{Kind, Lab, Server};

pub(super) const CONNECTIONS: usize = 50;
pub(super) const WARM_UP: Duration = Duration::from_millis(50);
pub(super) const SCRIPT: &str = "return redis.call('GET', KEYS[1])";
pub(super) const SCRIPT_SHA: &str = "d3c21d0c2b9ca22f82737626a27bcaf5d288f99f";
const PLAIN: &str = "a plain herdless";

/// What a server holds before it is measured.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Data {
    /// Strings of this size.
    Strings(usize),
    /// Strings, and the script.
    Scripted,
    Hashes,
    Sets,
    SortedSets,
    /// Strings written by XSET.
    Refreshable,
    /// Strings under the last of ten rules.
    Ruled,
    /// Strings under none of a thousand rules, half of whose patterns begin with a star.
    Unruled,
    /// Strings on the only node of a cluster.
    Clustered,
}

impl Data {
    pub fn keys(self) -> u32 {
        if matches!(self, Data::Strings(10_000..)) { 5_000 } else { MILLION }
    }

    /// Starts a server that holds this, and pauses it.
    pub fn serve(self, lab: &Lab, kind: Kind) -> Result<Server> {
        let sections = ["page", "user", "cart", "feed", "item", "list", "menu", "post", "view", "key"];
        let (port, words) = (free_port(), "grace 60000 budget 32 protect 1000");
        let flags: Vec<String> = match self {
            Data::Ruled => sections.map(|section| format!("--rule={section}:* {words}")).into(),
            Data::Unruled => {
                (0..1000).map(|id| format!("--rule={}key:app{id}:* {words}", ["", "*"][id % 2])).collect()
            }
            Data::Clustered => vec![format!("--cluster-nodes=127.0.0.1:{port}")],
            _ => Vec::new(),
        };
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        let server =
            lab.start_on(lab.cores.server, port, kind, &flags)?.filled(&self.write(kind), self.keys())?;
        if self == Data::Scripted {
            server.connect().call(&["SCRIPT", "LOAD", SCRIPT]);
        }
        server.pause();
        Ok(server)
    }

    fn write(self, kind: Kind) -> Request {
        let four = |command: &[&str]| {
            Request::new(&[command, &["EXPIRE", SAME_KEY, TTL]], Expect::exactly(":4\r\n:1\r\n"))
        };
        let v = &value(32);
        match self {
            Data::Strings(size) => Request::set(kind, size),
            Data::Scripted | Data::Ruled | Data::Unruled | Data::Clustered => Request::set(kind, 32),
            Data::Refreshable => Request::xset(32),
            Data::Hashes => four(&["HSET", KEY, "name", v, "mail", v, "city", v, "role", v]),
            Data::Sets => four(&["SADD", KEY, "north", "east", "south", "west"]),
            Data::SortedSets => {
                let scored =
                    ["10200000", "north", "10400000", "east", "10600000", "south", "10800000", "west"];
                four(&[&["ZADD", KEY], &scored[..]].concat())
            }
        }
    }
}

pub(super) struct Case {
    pub name: &'static str,
    label: String,
    data: Data,
    pub request: Request,
    pub pipeline: usize,
    target: Target,
}

/// In an order that lets neighbours share their servers.
pub(super) fn cases() -> Vec<Case> {
    let case = |name, what: &str, data, request: Request, pipeline: usize, target| {
        let label = format!("{what}, pipeline {pipeline}");
        Case { name, label, data, pipeline: pipeline / request.commands, request, target }
    };
    let peers = |times| Peers(AtLeast(times));
    let own = |times| Against(PLAIN, AtLeast(times));
    let (get, set) = (|size| Request::get(Kind::Redis, size), |size| Request::set(Kind::Redis, size));
    let one = Request::one;
    let (small, medium, large) = (Data::Strings(32), Data::Strings(1024), Data::Strings(102_400));
    let hit = bulk(&value(32));
    let mget = one(&[&["MGET"][..], &[KEY; 100]].concat(), &format!("*100\r\n{}", hit.repeat(100)));
    let miss = one(&["GET", &format!("key:absent:{NUMBER}")], "$-1\r\n");
    let evalsha = one(&["EVALSHA", SCRIPT_SHA, "1", KEY], &hit);
    let (sadd, zadd) =
        (one(&["SADD", KEY, "south"], ":0\r\n"), one(&["ZADD", KEY, NUMBER, "south"], ":0\r\n"));
    let churn =
        Request::new(&[&["SADD", KEY, "up"], &["SREM", SAME_KEY, "up"]], Expect::exactly(":1\r\n:1\r\n"));
    vec![
        case("get/p1", "GET 32 B", small, get(32), 1, peers(1.05)),
        case("get/p16", "GET 32 B", small, get(32), 16, peers(2.0)),
        case("get/p64", "GET 32 B", small, get(32), 64, peers(3.0)),
        case("mget", "MGET of 100 keys", small, mget, 1, peers(2.0)),
        case("set/p1", "SET 32 B", small, set(32), 1, peers(1.0)),
        case("set/p16", "SET 32 B", small, set(32), 16, peers(1.7)),
        case("set/p64", "SET 32 B", small, set(32), 64, peers(2.6)),
        case("get/1kb", "GET 1 KB", medium, get(1024), 16, peers(1.0)),
        case("set/1kb", "SET 1 KB", medium, set(1024), 16, peers(1.0)),
        case("get/60kb", "GET 60 KB", Data::Strings(61_440), get(61_440), 1, peers(1.0)),
        case("set/60kb", "SET 60 KB", Data::Strings(61_440), set(61_440), 1, peers(1.0)),
        case("get/100kb", "GET 100 KB", large, get(102_400), 1, peers(1.0)),
        case("set/100kb", "SET 100 KB", large, set(102_400), 1, peers(1.0)),
        case("hget", "HGET", Data::Hashes, one(&["HGET", KEY, "city"], &hit), 16, peers(1.0)),
        case("sadd/present", "SADD of a member already there", Data::Sets, sadd, 16, peers(1.0)),
        case("sadd/new", "SADD and SREM of a new member", Data::Sets, churn, 16, peers(1.0)),
        case("zadd", "ZADD of a new score", Data::SortedSets, zadd, 16, peers(1.0)),
        case("evalsha", "EVALSHA of one GET", Data::Scripted, evalsha, 16, peers(1.0)),
        case("xget", "XGET of a fresh value", Data::Refreshable, Request::xget(32), 16, own(0.9)),
        case("rules/ten", "GET under ten rules", Data::Ruled, get(32), 16, own(0.9)),
        case("rules/miss", "A miss beside 1,000 rules", Data::Unruled, miss, 16, own(0.5)),
        case("rules/set", "SET beside 1,000 rules", Data::Unruled, set(32), 16, own(0.5)),
        case("node/get", "GET on a cluster's node", Data::Clustered, get(32), 16, own(0.95)),
        case("node/set", "SET on a cluster's node", Data::Clustered, set(32), 16, own(0.95)),
    ]
}

pub fn names() -> Vec<String> {
    cases().iter().map(|case| case.name.into()).collect()
}

/// One turn of a paused server: thousands of commands per CPU-second, and per second.
pub(super) fn measure(
    lab: &Lab,
    server: &Server,
    request: &Request,
    pipeline: usize,
    keys: u32,
    round: usize,
) -> Result<[f64; 2]> {
    let (operations, cost) = server.awake(|| {
        let mut draw = uniform(keys, round as u64);
        let mut generator = Generator::connect(server.port, CONNECTIONS, request, pipeline)?;
        generator.run_for(WARM_UP, &mut draw)?;
        server.cost(|| generator.run_for(lab.options.seconds, &mut draw))
    })?;
    Ok([cost.cpu, cost.wall].map(|time| operations as f64 / time.as_secs_f64() / 1e3))
}

pub fn run(lab: &Lab) -> Result<Report> {
    let rounds = lab.options.rounds_or(3);
    let mut per_cpu = Table::new("Thousands of operations per server CPU-second").charted("throughput");
    let mut own =
        Table::new("Stampede protection and clusters: thousands of operations per server CPU-second");
    let mut per_wall = Table::new("Thousands of operations per second");
    let mut busy = Table::new("How busy the server's core was, in percent");
    let plain_get = Request::get(Kind::Herdless, 32);
    let picked: Vec<_> = cases().into_iter().filter(|case| lab.options.picks(case.name)).collect();
    for group in picked.chunk_by(|one, next| one.data == next.data) {
        let against_itself = matches!(group[0].target, Against(..));
        let mut contenders = Vec::new();
        let kinds = match group[0].data {
            _ if against_itself => &[Kind::Herdless],
            Data::Strings(_) => Kind::STRINGS,
            _ => Kind::RESP,
        };
        for kind in lab.among(kinds) {
            contenders.push((kind.name(), group[0].data.serve(lab, kind).context(group[0].name)?));
            if against_itself {
                contenders.push((PLAIN, Data::Strings(32).serve(lab, kind)?));
            }
        }
        for (case, (round, &(name, ref server))) in iproduct!(group, interleave(&contenders, rounds)) {
            let request =
                if name == PLAIN && case.data == Data::Refreshable { &plain_get } else { &case.request };
            let measured = measure(lab, server, request, case.pipeline, case.data.keys(), round);
            let [by_cpu, by_wall] = measured.context(case.name)?;
            let table = if against_itself { &mut own } else { &mut per_cpu };
            table.record(&case.label, case.target, name, by_cpu);
            if name != PLAIN {
                per_wall.record(&case.label, None, name, by_wall);
                busy.record(&case.label, None, name, 100.0 * by_wall / by_cpu);
            }
        }
    }
    let method = format!(
        "The server has one core and the load another. {CONNECTIONS} connections, {:?} a measurement, uniform \
         draws from 1M keys of 16 bytes (5,000 from 60 KB on), each with a TTL. Collections have four \
         members. An MGET is one operation. A ratio is to the best of Redis, Valkey and Pogocache in the same \
         round, or to a herdless with no rule and no cluster, where GET stands for XGET.",
        lab.options.seconds
    );
    Ok(Report::new(rounds, method, [per_cpu, own, per_wall, busy]))
}
