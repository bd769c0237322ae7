//! How the store alone scales from one thread to two.

use std::hint::black_box;
use std::rc::Rc;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow};
use herdless_store::{Config, Entry, Event, Keyspace, Now, Store, Ttl, Value};

use super::{interleave, progress};
use crate::load::{MILLION, ascending, key_bytes, uniform};
use crate::report::{Bound, Report, SUBJECT, Table, Target};
use crate::servers::Lab;
use crate::system::pin;

const BATCH: usize = 16;
const DAY_MS: i64 = 86_400_000;
const ONE_THREAD: &str = "herdless, 1 thread";

#[derive(Clone, Copy)]
enum Operation {
    Get,
    Set,
}

/// Name, label, operation and keys drawn from.
const CASES: [(&str, &str, Operation, u32); 4] = [
    ("uniform/get", "GET, uniform keys", Operation::Get, MILLION),
    ("uniform/set", "SET, uniform keys", Operation::Set, MILLION),
    ("hot/get", "GET, one hot key", Operation::Get, 1),
    ("hot/set", "SET, one hot key", Operation::Set, 1),
];

pub fn names() -> Vec<String> {
    CASES.iter().map(|case| case.0.into()).collect()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let rounds = lab.options.rounds_or(3);
    let store = Arc::new(Store::new(Config::default(), rand::random(), None));
    let (mut loader, mut next_key) = (Worker::new(&store, 0)?, ascending(0));
    for _ in 0..MILLION as usize / BATCH {
        loader.batch(Operation::Set, &mut next_key)?;
    }

    let mut table =
        Table::new("Millions of store operations per second, 2 threads against 1").charted("store");
    let cores = [lab.cores.server, lab.cores.load];
    let contenders = [(SUBJECT, &cores[..]), (ONE_THREAD, &cores[..1])];
    for (name, label, operation, keys) in CASES.into_iter().filter(|case| lab.options.picks(case.0)) {
        let target = (keys > 1).then_some(Target::Against(ONE_THREAD, Bound::AtLeast(1.8)));
        for (round, &(contender, cores)) in interleave(&contenders, rounds) {
            let millions = measure(&store, cores, operation, keys, lab.options.seconds).context(name)? / 1e6;
            table.row(label, target).record(contender, millions);
            progress(name, round, contender, format_args!("{millions:.2}M per second"));
        }
    }
    let method = format!(
        "In process, each thread on a core of its own, {:?} a measurement. 1M keys of 16 bytes with 32-byte \
         values and a TTL. As in the server, a thread reads the clock and prefetches once per batch of {BATCH}.",
        lab.options.seconds
    );
    Ok(Report::new(rounds, method, [table]))
}

/// Operations per second of a thread on each of `cores` together.
fn measure(
    store: &Arc<Store>,
    cores: &[usize],
    operation: Operation,
    keys: u32,
    length: Duration,
) -> Result<f64> {
    let start = Barrier::new(cores.len());
    let work = |core: usize| -> Result<f64> {
        let pinned = pin(core);
        start.wait();
        pinned?;
        let (mut worker, mut draw) = (Worker::new(store, core as u64)?, uniform(keys, core as u64));
        let mut operations = 0;
        loop {
            let elapsed = worker.batch(operation, &mut draw)?;
            operations += BATCH;
            if elapsed >= length {
                return Ok(operations as f64 / elapsed.as_secs_f64());
            }
        }
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = cores.iter().map(|&core| scope.spawn(move || work(core))).collect();
        threads.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?).sum()
    })
}

/// One thread's use of the store.
struct Worker<'s> {
    keyspace: Keyspace<'s>,
    started: Instant,
    started_unix: Duration,
    replies: Vec<u8>,
}

impl<'s> Worker<'s> {
    fn new(store: &'s Arc<Store>, seed: u64) -> Result<Worker<'s>> {
        let keyspace = Keyspace::new(store, Rc::new(()), seed);
        let started_unix = SystemTime::now().duration_since(UNIX_EPOCH)?;
        Ok(Worker { keyspace, started: Instant::now(), started_unix, replies: Vec::new() })
    }

    /// Runs one batch, and gives the worker's age at its start.
    fn batch(&mut self, operation: Operation, draw: &mut impl FnMut() -> u32) -> Result<Duration> {
        let (keyspace, age) = (&mut self.keyspace, self.started.elapsed());
        let unix_us = (self.started_unix + age).as_micros() as i64;
        keyspace.set_time(Now { unix_us, monotonic_us: age.as_micros() as u64 });
        let keys: [_; BATCH] = std::array::from_fn(|_| key_bytes(draw()));
        keyspace.prefetch_entries(keys.each_ref().map(|key| keyspace.prefetch_bucket(key)));
        self.replies.clear();
        for key in &keys {
            match operation {
                Operation::Get => {
                    let value = keyspace.key(key).into_read().and_then(Entry::string);
                    self.replies.extend_from_slice(value.context("a read missed")?);
                }
                Operation::Set => {
                    keyspace.make_room().map_err(|_| anyhow!("the store is full"))?;
                    let expiry = Ttl::At(keyspace.unix_ms() + DAY_MS);
                    keyspace.key(key).set(Value::Bytes(&[b'x'; 32]), expiry, Event::SET);
                }
            }
            keyspace.finish();
        }
        keyspace.report_memory();
        black_box(&self.replies);
        Ok(age)
    }
}
