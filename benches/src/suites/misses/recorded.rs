//! Traces of real traffic, at several values of `maxmemory`.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Contender, VALUE_SIZE, replay};
use crate::report::stats::figure;
use crate::report::{Absolute, AtMost, Peers, Row, SUBJECT, Table};
use crate::servers::Lab;
use crate::suites::interleave;
use crate::system::MB;

/// `maxmemory`, as a share of all of the trace's values.
const SHARES: [f64; 3] = [0.05, 0.15, 0.4];
/// Values grow until they make this much in all, so that a peer's own megabyte or two decides nothing.
const TOTAL_BYTES: usize = 160 << 20;
const MAX_VALUE_SIZE: usize = 8000;
const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";

pub const METHOD: &str =
    "A recorded trace is counted whole, at equal maxmemory, with values of the size in its label.";

/// Reads one big-endian 32-bit key per access, and numbers the keys from 0. Gives their count too.
fn decode(mut bytes: Vec<u8>) -> Result<(Vec<u32>, usize)> {
    if bytes.starts_with(XZ_MAGIC) {
        lzma_rs::xz_decompress(&mut &std::mem::take(&mut bytes)[..], &mut bytes)?;
    }
    let (accesses, rest) = bytes.as_chunks::<4>();
    ensure!(!accesses.is_empty() && rest.is_empty(), "a trace has four bytes for each access");
    let mut numbers = HashMap::new();
    let number = |key| {
        let next = numbers.len() as u32;
        *numbers.entry(key).or_insert(next)
    };
    Ok((accesses.iter().map(number).collect(), numbers.len()))
}

pub fn run(lab: &Lab, contenders: &[&Contender], rounds: usize) -> Result<Table> {
    let mut table = Table::new("Misses on recorded traces at equal maxmemory, in percent of reads");

    for path in &lab.options.trace {
        let read = |path: &Path| decode(std::fs::read(path)?);
        let (trace, keys) = read(path).with_context(|| format!("reading {}", path.display()))?;
        let name = path.file_prefix().unwrap_or_default().to_string_lossy();
        let size = (TOTAL_BYTES / keys).clamp(VALUE_SIZE, MAX_VALUE_SIZE);
        for share in SHARES {
            let limit = share * (keys * size) as f64;
            let label = format!("{name}, {} B in {} MB", figure(size as f64), figure(limit / MB));

            for (_, contender) in interleave(contenders, rounds) {
                let percent =
                    replay(&contender.start(lab, limit)?, &trace, size, 0).context(contender.name)?;
                table.record(&label, Peers(AtMost(1.02)), contender.name, percent);
            }
        }
    }
    let ratios: Vec<Vec<f64>> = table.rows.iter().filter_map(Row::ratios).collect();
    for round in (0..rounds).filter(|_| !ratios.is_empty()) {
        let mean = (ratios.iter().map(|row| row[round].ln()).sum::<f64>() / ratios.len() as f64).exp();
        table.record("Geometric mean of the ratios", Absolute(AtMost(0.95)), SUBJECT, mean);
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn a_trace_reads_alike_plain_and_compressed() {
        let (plain, mut compressed) = ([7u32, u32::MAX, 7].map(u32::to_be_bytes).concat(), Vec::new());
        lzma_rs::xz_compress(&mut &plain[..], &mut compressed).unwrap();
        for bytes in [plain, compressed] {
            assert_eq!(decode(bytes).unwrap(), (vec![0, 1, 0], 2));
        }
        assert!(decode(Vec::new()).is_err() && decode(vec![0; 5]).is_err());
    }
}
