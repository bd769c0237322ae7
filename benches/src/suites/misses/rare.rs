//! What an eviction costs when few of the keys can be evicted.

use anyhow::{Result, ensure};

use crate::load::closed::for_each_key;
use crate::load::{KEY, MILLION, Request, value};
use crate::report::{Against, AtMost, SUBJECT, Table};
use crate::servers::{Kind, Lab};
use crate::suites::interleave;

const EVICTABLE: u32 = 1500;
const WRITES: u32 = 200_000;
const FEWER: &str = "beside 200,000";

pub fn run(lab: &Lab, rounds: usize) -> Result<Table> {
    let mut table = Table::new("SET under eviction with 1,500 keys that expire beside 2M that last");
    let lasting = Request::one(&["SET", KEY, &value(32)], "+OK\r\n");
    let expiring = Request::set(Kind::Herdless, 32);
    for (_, &(name, keys)) in interleave(&[(SUBJECT, 2 * MILLION), (FEWER, 200_000)], rounds) {
        let server = lab.filled(Kind::Herdless, &[], &lasting, keys)?;
        let info = |field| server.connect().info(field);
        for_each_key(server.port, &expiring, keys..keys + EVICTABLE)?;
        server.connect().prepare(&format!("CONFIG SET maxmemory {}", info("used_memory")));
        server.settle()?;
        let first = keys + EVICTABLE;
        let ((), cost) = server.cost(|| for_each_key(server.port, &expiring, first..first + WRITES))?;
        ensure!(info("evicted_keys").parse::<u32>()? >= WRITES - EVICTABLE, "the writes did not evict");
        let micros = cost.cpu.as_secs_f64() * 1e6 / f64::from(WRITES);
        table.record("Microseconds of CPU", Against(FEWER, AtMost(1.5)), name, micros);
    }
    Ok(table)
}
