//! The settings of stampede protection.

use super::general::{MAX, MAX_DURATION};
use super::value::{YES_NO, integer, name_in, yes_no};
use super::{Setting, rule_words};

pub const SETTINGS: &[Setting] = &[
    Setting::new(
        "rule",
        "rule",
        "A rule: a pattern, then any of the [words](stampede-commands.md#rules) of `XRULE SET`, such as `protect 2000 wait 5000`. May be repeated.",
        rule_words::get,
        rule_words::set,
    )
    .lines(rule_words::lines)
    .words(),
    setting!("lease-time", "ms", lease_ms, integer(1..=MAX_DURATION), "The length of a lease without FOR.")
        .live(),
    setting!(
        "max-lease-time",
        "ms",
        max_lease_ms,
        integer(1..=MAX_DURATION),
        "The most that FOR, WAIT, BYPASS and PROTECT may ask for."
    )
    .live(),
    setting!(
        "default-delta",
        "ms",
        store.default_delta,
        integer(0..=MAX_DURATION),
        "The load time assumed until one is measured."
    )
    .live(),
    setting!(
        "max-leases",
        "count",
        store.max_leases,
        integer(1..=MAX),
        "The most open leases, and the most records of lapses, back-offs and bypasses."
    )
    .live(),
    setting!(
        "max-waiters",
        "count",
        store.max_waiters,
        integer(0..=MAX),
        "The most connections that may wait for a load."
    )
    .live(),
    setting!(
        "random-seed",
        "number",
        random_seed,
        |text| integer(0..=u64::MAX)(text).map(Some),
        |seed| seed.map_or_else(String::new, |seed| seed.to_string()),
        "Makes early-refresh and jitter draws repeatable, for tests. It serialises them."
    ),
    setting!("advice", "yes|no", advice, yes_no, name_in(&YES_NO), "Watch misses and writes for XADVISE, in at most 8 MB. Turning it off forgets what was seen.").live(),
];
