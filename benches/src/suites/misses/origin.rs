//! The origin's time, when some values take much longer to load than others.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use herdless_testkit::{Reply, encode};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::trace::{self, Shape};
use super::{BATCH, Contender, VALUE_SIZE};
use crate::load::{TTL, key, value};
use crate::report::{AtMost, Peers, Table};
use crate::servers::{Kind, Lab, Server};
use crate::suites::interleave;
use crate::system::MB;

const KEYS: u32 = 400_000;
const READS: usize = 800_000;
const BATCH_INTERVAL: Duration = Duration::from_micros(2500);
const LIMIT: f64 = 16.0 * MB;

pub const METHOD: &str = "For the origin's time, 800,000 Zipf reads of 400,000 keys arrive at 40,000 a second, in 16 MB \
    of maxmemory. Each key has a load time from 1 ms to 1 s, even on a logarithmic scale, and is written that long after its \
    miss: with XGET and XSET on herdless, and GET and SET on the peers. The client never loads a key twice at once.";

fn load_time(key: u32) -> Duration {
    Duration::from_secs_f64(1000f64.powf(SmallRng::seed_from_u64(key.into()).random()) / 1000.0)
}

pub fn run(lab: &Lab, contenders: &[&Contender], rounds: usize) -> Result<Table> {
    let mut table = Table::new("With load times from 1 ms to 1 s");
    for (round, contender) in interleave(contenders, rounds) {
        let trace = trace::generate(Shape::Plain, KEYS, READS, round as u64);
        let (loads, time) = replay(&contender.start(lab, LIMIT)?, &trace).context(contender.name)?;
        let seconds = time.as_secs_f64();
        table.record("The origin's time, in seconds", Peers(AtMost(0.8)), contender.name, seconds);
        table.record("Loads", None, contender.name, loads as f64);
    }
    Ok(table)
}

/// The loads after the first quarter of the trace, and their time.
fn replay(server: &Server, trace: &[u32]) -> Result<(usize, Duration)> {
    let (mut client, value) = (server.connect(), value(VALUE_SIZE));
    let (mut loads, mut loading) = (BinaryHeap::<Reverse<(Instant, u32, Vec<u8>)>>::new(), HashSet::new());
    let (mut counted, mut time) = (0, Duration::ZERO);
    let (read, stored) = if server.kind == Kind::Herdless { ("XGET", "1") } else { ("GET", "+OK") };
    for (number, batch) in trace.chunks(BATCH).enumerate() {
        let (started, mut requests, mut writes) = (Instant::now(), Vec::new(), 0);
        while loads.peek().is_some_and(|Reverse((due, ..))| *due <= started) {
            let Reverse((_, index, write)) = loads.pop().expect("it was just seen");
            loading.remove(&index);
            requests.extend(write);
            writes += 1;
        }
        batch.iter().for_each(|index| requests.extend(encode(&[read, &key(*index)])));
        client.send_bytes(&requests);
        (0..writes).for_each(|_| client.expect(stored));
        for &index in batch {
            let write = match client.read() {
                Reply::NilBulk => encode(&["SET", &key(index), &value, "EX", TTL]),
                Reply::Bulk(_) => continue,
                Reply::Error(error) => bail!("{read} answered {error}"),
                reply if reply.items()[1].text() != "refresh" => continue,
                reply => encode(&["XSET", &key(index), &value, "EX", TTL, "TOKEN", &reply.items()[3].text()]),
            };
            if loading.insert(index) {
                loads.push(Reverse((started + load_time(index), index, write)));
                if number * BATCH >= trace.len() / 4 {
                    (counted, time) = (counted + 1, time + load_time(index));
                }
            }
        }
        std::thread::sleep(BATCH_INTERVAL.saturating_sub(started.elapsed()));
    }
    Ok((counted, time))
}
