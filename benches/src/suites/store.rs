//! How the store alone scales from one thread to two.

use std::hint::black_box;
use std::rc::Rc;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use herdless_store::{
    Config, EarlyRefresh, Entry, Event, Fill, Hint, Keyspace, LeaseTerms, Now, Reader, Store, TagList, Ttl,
    Value,
};

use super::interleave;
use crate::load::{MILLION, ascending, key_bytes, uniform};
use crate::report::{Against, AtLeast, Report, SUBJECT, Table};
use crate::servers::Lab;
use crate::system::pin;

const BATCH: usize = 16;
const DAY_MS: i64 = 86_400_000;
const ONE_THREAD: &str = "herdless, 1 thread";

#[derive(Clone, Copy)]
enum Operation {
    Get,
    Set,
    /// A miss with its grant, and later the fill.
    Load,
}

/// Name, label, operation, keys drawn from, and the target.
const CASES: [(&str, &str, Operation, u32, Option<f64>); 5] = [
    ("uniform/get", "GET, uniform keys", Operation::Get, MILLION, Some(1.85)),
    ("uniform/set", "SET, uniform keys", Operation::Set, MILLION, Some(1.8)),
    ("hot/get", "GET, one hot key", Operation::Get, 1, Some(1.5)),
    ("hot/set", "SET, one hot key", Operation::Set, 1, None),
    ("loads", "A miss, its fill and a delete, distinct keys", Operation::Load, MILLION, Some(1.7)),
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
    for (name, label, operation, keys, times) in CASES.into_iter().filter(|case| lab.options.picks(case.0)) {
        let target = times.map(|times| Against(ONE_THREAD, AtLeast(times)));
        for (_, &(contender, cores)) in interleave(&contenders, rounds) {
            let millions = measure(&store, cores, operation, keys, lab.options.seconds).context(name)? / 1e6;
            table.record(label, target, contender, millions);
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
        // Each thread loads keys of its own, which are absent.
        let first = if matches!(operation, Operation::Load) { (1 + core as u32 % 64) * MILLION } else { 0 };
        let mut draw = || first + draw();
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
        let mut keyspace = Keyspace::new(store, Rc::new(()), seed);
        keyspace.set_thread(seed as usize);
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
        match operation {
            Operation::Get => keys.iter().try_for_each(|key| get(keyspace, key, &mut self.replies))?,
            Operation::Set => keys.iter().try_for_each(|key| set(keyspace, key))?,
            Operation::Load => load(keyspace, &keys.each_ref().map(|key| &key[..]))?,
        }
        keyspace.report_memory();
        black_box(&self.replies);
        Ok(age)
    }
}

fn get(keyspace: &mut Keyspace<'_>, key: &[u8], replies: &mut Vec<u8>) -> Result<()> {
    let reply = |entry: &Entry| replies.extend_from_slice(entry.string().unwrap_or_default());
    let hash = keyspace.hash_for_fast_read(key).context("a shard is held")?;
    keyspace.read_fast(key, hash, reply).then_some(()).context("a read missed")
}

fn set(keyspace: &mut Keyspace<'_>, key: &[u8]) -> Result<()> {
    herdless_store::make_room(keyspace).map_err(|_| anyhow!("the store is full"))?;
    let expiry = Ttl::At(keyspace.unix_ms() + DAY_MS);
    keyspace.key(key).set(Value::Bytes(&[b'x'; 32]), expiry, Event::SET);
    keyspace.finish();
    Ok(())
}

fn load(keyspace: &mut Keyspace<'_>, keys: &[&[u8]; BATCH]) -> Result<()> {
    let reader = Reader::Eager(LeaseTerms { length_ms: 10_000, bound_to: None }, EarlyRefresh::default());
    let hints = keys.map(|key| {
        let verdict = keyspace.key(key).acquire(reader);
        keyspace.finish();
        verdict.map(|verdict| verdict.hint)
    });
    // A key that was drawn twice has one lease.
    for (key, hint) in keys.iter().zip(hints).filter(|(_, hint)| !matches!(hint, Ok(Hint::Wait))) {
        let Ok(Hint::Refresh(token)) = hint else { return Err(anyhow!("a miss got no lease")) };
        let fill =
            Fill { value: Some(&[b'x'; 32]), token: Some(token), ttl: Some(DAY_MS), ..Fill::default() };
        let mut locked = keyspace.key(key);
        ensure!(locked.fill(fill, &TagList::default()) && locked.delete(Event::DEL), "a fill was refused");
        keyspace.finish();
    }
    Ok(())
}
