//! What a replica costs its primary, and how long an upgrade holds clients up.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use herdless_testkit::{Client, Reply};

use super::throughput::{CONNECTIONS, Data, WARM_UP};
use super::{interleave, meanwhile};
use crate::load::closed::Generator;
use crate::load::{MILLION, Request, TTL, key, uniform, value};
use crate::replicas::{add_replica, upgrade};
use crate::report::stats::figure;
use crate::report::{Absolute, Against, AtLeast, Report, Table, Under};
use crate::servers::{Kind, Lab, Server};
use crate::system::{MB, family_memory};

pub const SERVERS: &[Kind] = &[Kind::Herdless, Kind::Valkey];
const VALUE_BYTES: usize = 32;
const PIPELINE: usize = 16;
const KEYS: u32 = 5 * MILLION;
/// Writes during a sync, which a fork pays for in copied pages.
const WRITES_PER_SECOND: u32 = 20_000;
const WRITES_AT_ONCE: u32 = 200;
const SAMPLE_EVERY: Duration = Duration::from_millis(200);
const PROBE_EVERY: Duration = Duration::from_millis(1);

pub fn names() -> Vec<String> {
    ["set", "sync", "upgrade"].map(String::from).into()
}

const VALKEY: &str = Kind::Valkey.name();

pub fn run(lab: &Lab) -> Result<Report> {
    let (rounds, keys) = (lab.options.rounds_or(3), lab.options.keys.unwrap_or(KEYS));
    let mut table = Table::new("Replicas and upgrades");
    if lab.options.picks("set") {
        set(lab, rounds, &mut table).context("set")?;
    }
    let (kinds, size) = (lab.among(SERVERS), figure(keys.into()));
    for (_, &kind) in interleave(&kinds, lab.options.rounds_or(1)) {
        let filled = || lab.filled(kind, &[], &Request::set(kind, VALUE_BYTES), keys);
        if lab.options.picks("sync") {
            let [seconds, megabytes] = sync(lab, &filled()?, keys).context(kind.name())?;
            for (unit, figure) in [("seconds", seconds), ("extra MB", megabytes)] {
                let label = format!("Full sync of {size} keys, {unit}");
                table.record(&label, Against(VALKEY, Under(1.0)), kind.name(), figure);
            }
        }
        if lab.options.picks("upgrade") {
            let pause = pause(lab, filled()?, keys).context(kind.name())?;
            let label = format!("Longest pause of an upgrade with {size} keys, ms");
            table.record(&label, Absolute(Under(200.0)), kind.name(), pause);
        }
    }
    let method = format!(
        "The primary has one core. The replica, or the new process, shares the other with the load. Values have \
         {VALUE_BYTES} bytes. SET is measured as in `throughput`, until the replica has caught up. During a sync \
         the primary takes {} SETs a second; its extra memory is the peak of its own and its fork's anonymous \
         pages and page tables, sampled every {SAMPLE_EVERY:?}. A pause is the longest time between two \
         acknowledged writes of a client that writes every {PROBE_EVERY:?} and reconnects at once. herdless is \
         upgraded by `--take-over`, and Valkey by a restart from a dump. Syncs and upgrades have one round unless \
         `--rounds` is given.",
        figure(WRITES_PER_SECOND.into())
    );
    Ok(Report::new(rounds, method, [table]))
}

/// Waits until the replica has every write so far.
fn catch_up(primary: &Server) {
    let mut client = primary.connect();
    // WAIT answers for its own connection's writes.
    client.prepare("SET marker 1");
    client.check("WAIT 1 25000", "1");
}

fn set(lab: &Lab, rounds: usize, table: &mut Table) -> Result<()> {
    let (data, mut pairs) = (Data::Strings(VALUE_BYTES), Vec::new());
    for kind in lab.among(SERVERS) {
        let primary = data.serve(lab, kind)?;
        let replica = primary.awake(|| add_replica(lab, &primary, &[]))?;
        replica.pause();
        pairs.push((primary, replica));
    }
    for (round, (primary, replica)) in interleave(&pairs, rounds) {
        let (request, name) = (Request::set(primary.kind, VALUE_BYTES), primary.kind.name());
        let turn = || {
            let mut draw = uniform(data.keys(), round as u64);
            let mut generator = Generator::connect(primary.port, CONNECTIONS, &request, PIPELINE)?;
            generator.run_for(WARM_UP, &mut draw)?;
            catch_up(primary);
            primary.cost(|| generator.run_for(lab.options.seconds, &mut draw).inspect(|_| catch_up(primary)))
        };
        let (writes, cost) = replica.awake(|| primary.awake(turn))?;
        let syncs = primary.awake(|| Ok(primary.connect().info_in("stats", "sync_full")))?;
        ensure!(syncs == "1", "the replica fell behind and synced again");
        let rate = writes as f64 / cost.cpu.as_secs_f64() / 1e3;
        let label =
            format!("SET with a replica, pipeline {PIPELINE}, thousands per CPU-second of the primary");
        table.record(&label, Against(VALKEY, AtLeast(1.5)), name, rate);
    }
    Ok(())
}

/// The seconds and the primary's extra megabytes.
fn sync(lab: &Lab, primary: &Server, keys: u32) -> Result<[f64; 2]> {
    let (pid, before) = (primary.id(), family_memory(primary.id())?);
    let mut peak = before;
    let sample = || {
        peak = peak.max(family_memory(pid)?);
        sleep(SAMPLE_EVERY);
        Ok(())
    };
    let (mut client, mut draw, mut due) = (primary.connect(), uniform(keys, 1), Instant::now());
    let write = || {
        let set = |_| format!("SET {} {} EX {TTL}\r\n", key(draw()), value(VALUE_BYTES));
        client.send_bytes((0..WRITES_AT_ONCE).map(set).collect::<String>().as_bytes());
        (0..WRITES_AT_ONCE).for_each(|_| client.expect("+OK"));
        due += Duration::from_secs(1) * WRITES_AT_ONCE / WRITES_PER_SECOND;
        sleep(due.saturating_duration_since(Instant::now()));
        Ok(())
    };
    let started = Instant::now();
    let copy = || Ok((add_replica(lab, primary, &[])?, started.elapsed()));
    let (replica, time) = meanwhile(sample, || meanwhile(write, copy))?;
    ensure!(replica.connect().run("DBSIZE").int() == i64::from(keys), "the replica lacks keys");
    Ok([time.as_secs_f64(), (peak - before) / MB])
}

/// A client that counts, and notes the longest time between two answers.
struct Prober {
    port: u16,
    client: Option<Client>,
    count: i64,
    answered: Instant,
    longest: Duration,
    refusals: usize,
}

impl Prober {
    fn step(&mut self) -> Result<()> {
        sleep(PROBE_EVERY);
        let Some(mut client) = self.client.take().or_else(|| Client::try_connect(self.port).ok()) else {
            self.refusals += 1;
            return Ok(());
        };
        let Ok(reply) = client.try_call(&["INCR", "count"]) else { return Ok(()) };
        self.client = Some(client);
        if let Reply::Int(count) = reply {
            ensure!(count > self.count, "an acknowledged write was lost");
            self.longest = self.longest.max(self.answered.elapsed());
            (self.count, self.answered) = (count, Instant::now());
        }
        Ok(())
    }
}

/// In milliseconds.
fn pause(lab: &Lab, mut old: Server, keys: u32) -> Result<f64> {
    let (port, answered) = (old.port, Instant::now());
    let mut prober = Prober { port, client: None, count: 0, answered, longest: Duration::ZERO, refusals: 0 };
    prober.step()?;
    let new = meanwhile(|| prober.step(), || upgrade(lab, &mut old, lab.cores.load, &[]))?;
    // The first may find its connection closed.
    let count = prober.count;
    (0..2).try_for_each(|_| prober.step())?;
    ensure!(prober.count > count, "the new process takes no writes");
    ensure!(new.kind != Kind::Herdless || prober.refusals == 0, "a connection was refused");
    ensure!(new.connect().run("DBSIZE").int() == i64::from(keys) + 1, "keys were lost");
    Ok(prober.longest.as_secs_f64() * 1e3)
}
