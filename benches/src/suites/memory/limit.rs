//! Resident memory under eviction.

use std::thread::sleep;

use anyhow::{Context, Result, ensure};
use herdless_testkit::encode;

use super::{SETTLE, start};
use crate::load::{KEY, TTL, key, value};
use crate::report::{Absolute, AtMost, Table};
use crate::servers::{Kind, Lab, Server};
use crate::suites::interleave;
use crate::system::{MB, rss, status_bytes};

pub const NAMES: [&str; 4] = ["limit/strings", "limit/survivors", "limit/hashes", "limit/small"];
const LIMIT: usize = 256 << 20;
const SMALL_LIMIT: usize = 16 << 20;
/// The limit's worth is written at each size in turn.
const SHIFTING_SIZES: [usize; 10] = [100, 273, 1000, 4000, 16_000, 2000, 150, 500, 8000, 700];
/// Fields, and the size of their values: both packed hashes and tables.
const SHIFTING_HASHES: [(usize, usize); 8] =
    [(5, 20), (20, 50), (10, 300), (100, 30), (4, 2000), (600, 20), (50, 100), (8, 60)];
/// Small enough not to swell the server's buffers.
const BATCH_BYTES: usize = 64 << 10;
/// One write in this many is followed by a read of an earlier key, so that some of each size outlive the others.
const WRITES_PER_READ: u32 = 4;

#[derive(Clone, Copy)]
enum Values {
    Strings(usize),
    Hashes(usize, usize),
}

pub fn method() -> String {
    format!(
        "At the limit herdless has its default policy and the peers volatile-lru. The limit's worth is written at each \
         of the sizes {SHIFTING_SIZES:?}, or as hashes of (fields, bytes) {SHIFTING_HASHES:?}. Among hashes and \
         survivors, one key in twenty goes on being read. The small limit gets ten times its worth of 273 bytes."
    )
}

pub fn run(lab: &Lab, rounds: usize) -> Result<Table> {
    let mut table = Table::new("RSS under eviction");
    let strings = SHIFTING_SIZES.map(Values::Strings).to_vec();
    let hashes = SHIFTING_HASHES.map(|(fields, size)| Values::Hashes(fields, size)).to_vec();
    let cases = [
        ("Strings", LIMIT, strings.clone(), false),
        ("Strings with survivors", LIMIT, strings, true),
        ("Hashes with survivors", LIMIT, hashes, true),
        ("", SMALL_LIMIT, vec![Values::Strings(273); 10], false),
    ];
    let (kinds, at_most) = (lab.among(Kind::RESP), |bound| Some(Absolute(AtMost(bound))));
    let picked = NAMES.into_iter().zip(cases).filter(|case| lab.options.picks(case.0));
    for (name, (label, limit, phases, rereads)) in picked {
        for (_, &kind) in interleave(&kinds, rounds) {
            let flags = ["--maxmemory", &limit.to_string(), "--maxmemory-policy", "volatile-lru"];
            let (server, empty) = start(lab, kind, &flags[..if kind == Kind::Herdless { 2 } else { 4 }])?;
            let refused = write(&server, limit, &phases, rereads).context(kind.name()).context(name)?;
            sleep(SETTLE);
            let resident = rss(&server)?;
            let [last, peak] =
                [resident, status_bytes(server.id(), "VmHWM")?].map(|bytes| bytes / limit as f64);
            let mut record = |label: &str, target, figure| table.record(label, target, kind.name(), figure);
            if limit == SMALL_LIMIT {
                record("Growth under a 16 MB limit, in MB", at_most(17.0), (resident - empty) / MB);
            } else {
                record(&format!("{label}: times a 256 MB limit, at the end"), at_most(1.2), last);
                record(&format!("{label}: at the peak"), at_most(1.3), peak);
                record(&format!("{label}: writes refused"), None, refused as f64);
            }
        }
    }
    Ok(table)
}

impl Values {
    /// The commands that write a key, and about the bytes that it holds.
    fn commands(self, key: &str) -> (Vec<Vec<u8>>, usize) {
        match self {
            Values::Strings(size) => (vec![encode(&["SET", key, &value(size), "EX", TTL])], KEY.len() + size),
            Values::Hashes(fields, size) => {
                let pairs = (0..fields).flat_map(|field| [format!("f{field:03}"), value(size)]);
                let hset: Vec<String> = ["HSET".into(), key.into()].into_iter().chain(pairs).collect();
                (vec![encode(&hset), encode(&["EXPIRE", key, TTL])], KEY.len() + fields * (4 + size))
            }
        }
    }
}

/// Gives the number of refusals. A full Redis now and then refuses a write although it could evict.
fn write(server: &Server, limit: usize, phases: &[Values], rereads: bool) -> Result<usize> {
    // The first key is taken: it showed that the server was serving.
    let (mut client, mut written, mut refused) = (server.connect(), 1, 0);
    let (mut requests, mut due, mut draw) = (Vec::new(), 0, crate::load::uniform(u32::MAX, 1));
    for values in phases {
        let mut bytes = 0;
        while bytes < limit {
            let (mut commands, size) = values.commands(&key(written));
            (written, bytes) = (written + 1, bytes + size);
            if rereads && written % WRITES_PER_READ == 0 {
                commands.push(encode(&["TOUCH", &key(draw() % written / 20 * 20)]));
            }
            due += commands.len();
            commands.iter().for_each(|command| requests.extend_from_slice(command));
            if requests.len() >= BATCH_BYTES || bytes >= limit {
                client.send_bytes(&std::mem::take(&mut requests));
                for _ in 0..std::mem::take(&mut due) {
                    let reply = client.read().to_string();
                    let is_refusal = reply.starts_with("-OOM") && server.kind != Kind::Herdless;
                    ensure!(is_refusal || !reply.starts_with('-'), "a write answered {reply}");
                    refused += usize::from(is_refusal);
                }
            }
        }
    }
    Ok(refused)
}
