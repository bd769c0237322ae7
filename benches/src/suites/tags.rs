//! Tags: invalidating a million values, and tagged writes and reads, beside a set for each tag on Redis.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::interleave;
use super::throughput::{CONNECTIONS, measure};
use crate::load::closed::for_each_key;
use crate::load::{Expect, KEY, MILLION, Request, SAME_KEY, TTL, key, value};
use crate::replicas::until;
use crate::report::{Absolute, Against, AtLeast, Report, Table, Under};
use crate::servers::{Kind, Lab, Server};

const PIPELINE: usize = 16;
const VALUE_BYTES: usize = 32;
const TAGS: [&str; 3] = ["tag:site", "tag:catalogue", "tag:english"];
const UNTAGGED: &str = "herdless, untagged";
/// Takes the members out in batches, since a script can pass only so many arguments.
const DELETE_MEMBERS: &str = "repeat local keys = redis.call('SPOP', KEYS[1], 1000) \
    if #keys > 0 then redis.call('UNLINK', unpack(keys)) end until #keys == 0 return redis.status_reply('OK')";

pub fn names() -> Vec<String> {
    ["write", "get", "xget", "invalidate"].map(String::from).into()
}

struct Contender {
    name: &'static str,
    server: Server,
    write: Request,
}

fn tagged_write(kind: Kind) -> Request {
    let value = value(VALUE_BYTES);
    if kind == Kind::Herdless {
        let command = [&["XSET", KEY, &value, "EX", TTL, "GRACE", "60000", "TAGS", "3"], &TAGS[..]].concat();
        return Request::one(&command, ":1\r\n");
    }
    let [first, second, third] = TAGS.map(|tag| ["SADD", tag, SAME_KEY]);
    let replies = Expect::but_for_digits("+OK\r\n:1\r\n:1\r\n:1\r\n");
    Request::new(&[&["SET", KEY, &value, "EX", TTL], &first, &second, &third], replies)
}

impl Contender {
    fn start(lab: &Lab, name: &'static str, kind: Kind, write: Request) -> Result<Contender> {
        let server = lab.filled(kind, &[], &write, MILLION)?;
        server.pause();
        Ok(Contender { name, server, write })
    }

    fn request(&self, case: &str) -> Option<Request> {
        match (case, self.server.kind) {
            ("write", _) => Some(self.write.clone()),
            ("get", kind) => Some(Request::get(kind, VALUE_BYTES)),
            (_, Kind::Herdless) => Some(Request::xget(VALUE_BYTES)),
            _ => None,
        }
    }

    /// The times until the reply, and until the values are freed.
    fn invalidate(&self) -> Result<[Duration; 2]> {
        let mut client = self.server.connect();
        ensure!(client.run("DBSIZE").int() >= MILLION.into(), "keys are missing");
        let (command, other_keys): (&[&str], i64) = match self.server.kind {
            Kind::Herdless => (&["XTAG", "DEL", TAGS[0]], 0),
            _ => (&["EVAL", DELETE_MEMBERS, "1", TAGS[0]], 2),
        };
        let started = Instant::now();
        let reply = client.call(command);
        let answered = started.elapsed();
        ensure!(reply.to_string() == "+OK", "the invalidation was answered with {reply}");
        let sample = ["EXISTS".into()].into_iter().chain((0..MILLION).step_by(1000).map(key));
        ensure!(client.call(&sample.collect::<Vec<_>>()).int() == 0, "an invalidated value exists");
        until("the values are freed", || client.run("DBSIZE").int() <= other_keys)?;
        Ok([answered, started.elapsed()])
    }
}

fn rates(lab: &Lab, contenders: &[Contender], rounds: usize) -> Result<Table> {
    let mut table = Table::new("Thousands of values per server CPU-second");
    let near_untagged = Against(UNTAGGED, AtLeast(0.8));
    let cases = [
        ("write", "write with three tags", Against(Kind::Redis.name(), AtLeast(1.0))),
        ("get", "GET of such a value", near_untagged),
        ("xget", "XGET of such a value", near_untagged),
    ];
    for (case, label, target) in cases.into_iter().filter(|(case, ..)| lab.options.picks(case)) {
        for (round, contender) in interleave(contenders, rounds) {
            let Some(request) = contender.request(case) else { continue };
            let [commands, _] =
                measure(lab, &contender.server, &request, PIPELINE, MILLION, round).context(case)?;
            let values = commands / request.commands as f64;
            table.record(label, target, contender.name, values);
        }
    }
    Ok(table)
}

fn invalidations(contenders: &[Contender], rounds: usize) -> Result<Table> {
    let mut table = Table::new("Invalidating one tag of a million values, in milliseconds");
    let tagged: Vec<_> = contenders.iter().filter(|contender| contender.name != UNTAGGED).collect();
    for (round, contender) in interleave(&tagged, rounds) {
        let times = contender.server.awake(|| {
            if round > 0 {
                for_each_key(contender.server.port, &contender.write, 0..MILLION)?;
            }
            contender.server.settle()?;
            contender.invalidate()
        })?;
        let [answered, freed] = times.map(|time| time.as_secs_f64() * 1e3);
        table.record("until the reply", Absolute(Under(1.0)), contender.name, answered);
        table.record("until the values are freed", None, contender.name, freed);
    }
    Ok(table)
}

pub fn run(lab: &Lab) -> Result<Report> {
    let (rounds, mut contenders) = (lab.options.rounds_or(3), Vec::new());
    for kind in lab.among(&[Kind::Herdless, Kind::Redis]) {
        contenders.push(Contender::start(lab, kind.name(), kind, tagged_write(kind))?);
        if kind == Kind::Herdless {
            contenders.push(Contender::start(lab, UNTAGGED, kind, Request::xset(VALUE_BYTES))?);
        }
    }
    let mut tables = vec![rates(lab, &contenders, rounds)?];
    if lab.options.picks("invalidate") {
        tables.push(invalidations(&contenders, rounds)?);
    }
    let method = format!(
        "The server has one core and the load another. A million keys with {VALUE_BYTES}-byte values all have the \
         same three tags. {CONNECTIONS} connections, pipeline {PIPELINE}, {:?} a measurement, uniform draws. On Redis \
         a write is a SET and an SADD for each tag, outside any transaction, and an invalidation is a script that \
         unlinks the members of one set; it leaves them in the other two. An invalidation is timed at the client.",
        lab.options.seconds
    );
    Ok(Report::new(rounds, method, tables))
}
