//! Sends the same random commands to herdless and to a real Redis 8, and expects the same answers.
//!
//! `DIFFERENTIAL_SEEDS=100..200` runs other seeds than the usual ones.

mod catalog;
mod compare;
mod computed;
mod field_expiry;
mod grammar;
mod pair;
mod repeatable;
mod replicas;
mod streams;
mod table;
mod words;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use catalog::*;
use pair::{Pair, Step};

const STEPS_PER_SEED: usize = 300;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("DIFFERENTIAL_SEEDS") else { return 0..12 };
    let (start, end) = text.split_once("..").expect("DIFFERENTIAL_SEEDS is a range such as 0..100");
    start.parse().expect("a first seed")..end.parse().expect("a seed to stop at")
}

/// Even seeds speak RESP2 and odd ones RESP3. Every other pair starts with large collections.
fn script(seed: u64, templates: &[&str]) -> Vec<Step> {
    let rng = &mut StdRng::seed_from_u64(seed);
    let mut steps = Vec::new();
    for client in 0..2 {
        steps.push(Step { client, args: words::split(["HELLO 2", "HELLO 3"][seed as usize % 2]) });
    }
    for template in if seed % 4 < 2 { SMALL_START } else { LARGE_START } {
        steps.push(Step { client: 0, args: grammar::expand(template, rng) });
    }
    for _ in 0..STEPS_PER_SEED {
        let template = if rng.random_ratio(1, 12) { SMALL_START } else { templates }.choose(rng).unwrap();
        let mut args = grammar::expand(template, rng);
        if rng.random_ratio(1, 5) {
            grammar::spoil(&mut args, rng);
        }
        steps.push(Step { client: rng.random_ratio(1, 4).into(), args });
    }
    steps
}

/// Drops every step that the failure does not need, as far as a few seconds allow.
fn shrink(pair: &mut Pair, mut steps: Vec<Step>, command: &str) -> Vec<Step> {
    let deadline = Instant::now() + Duration::from_secs(5);
    let mut stride = steps.len();
    while stride > 1 {
        stride = stride.div_ceil(2);
        let mut start = 0;
        while start < steps.len() && Instant::now() < deadline {
            let fewer = [&steps[..start], &steps[steps.len().min(start + stride)..]].concat();
            match pair.run(&fewer) {
                Err(difference) if difference.command == command => steps = fewer,
                _ => start += stride,
            }
        }
    }
    steps
}

fn check(families: &[&[&str]]) {
    let mut pair = Pair::start();
    let mut reports = BTreeMap::new();
    for seed in seeds() {
        let mut steps = script(seed, &families.concat());
        let Err(first) = pair.run(&steps) else { continue };
        reports.entry(first.command.clone()).or_insert_with(|| {
            steps.truncate(first.step + 1);
            let steps = shrink(&mut pair, steps, &first.command);
            let detail = pair.run(&steps).err().unwrap_or(first).detail;
            let lines: String = steps.iter().map(|step| format!("  {step}\n")).collect();
            format!("DIFFERENTIAL_SEEDS={seed}..{}\n{lines}{detail}\n", seed + 1)
        });
    }
    assert!(
        reports.is_empty(),
        "herdless and Redis differ:\n\n{}",
        Vec::from_iter(reports.into_values()).join("\n")
    );
}

#[needs("redis-server")]
#[test]
fn strings() {
    check(&[STRINGS]);
}

#[needs("redis-server")]
#[test]
fn keys() {
    check(&[KEYS]);
}

#[needs("redis-server")]
#[test]
fn bits() {
    check(&[BITS]);
}

#[needs("redis-server")]
#[test]
fn hashes() {
    check(&[HASHES]);
}

#[needs("redis-server")]
#[test]
fn hash_field_expiry() {
    check(&[field_expiry::FIELD_EXPIRY, HASHES, field_expiry::FIELD_EXPIRY]);
}

#[needs("redis-server")]
#[test]
fn stream_entries() {
    check(&[streams::ENTRIES]);
}

#[needs("redis-server")]
#[test]
fn stream_groups() {
    check(&[streams::GROUPS, streams::ENTRIES, streams::GROUPS]);
}

#[needs("redis-server")]
#[test]
fn sets() {
    check(&[SETS]);
}

#[needs("redis-server")]
#[test]
fn sorted_sets() {
    check(&[SORTED_SETS]);
}

#[needs("redis-server")]
#[test]
fn sorted_set_ranges() {
    check(&[SORTED_SET_RANGES]);
}

#[needs("redis-server")]
#[test]
fn lists() {
    check(&[LISTS]);
}

#[needs("redis-server")]
#[test]
fn hyperloglogs() {
    check(&[computed::HYPERLOGLOGS]);
}

#[needs("redis-server")]
#[test]
fn places() {
    check(&[computed::PLACES]);
}

#[needs("redis-server")]
#[test]
fn sorting() {
    check(&[computed::SORTING]);
}

#[needs("redis-server")]
#[test]
fn subsequences() {
    check(&[computed::SUBSEQUENCES]);
}

#[needs("redis-server")]
#[test]
fn scripts() {
    check(&[SCRIPTS]);
}

#[needs("redis-server")]
#[test]
fn server() {
    check(&[SERVER]);
}

#[needs("redis-server")]
#[test]
fn messages() {
    check(&[MESSAGES]);
}

#[needs("redis-server")]
#[test]
fn tracking() {
    check(&[TRACKING]);
}

#[needs("redis-server")]
#[test]
fn all_types_in_transactions() {
    check(&[&DATA.concat(), &TRANSACTIONS.repeat(6)]);
}
