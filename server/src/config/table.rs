//! The table of settings.

use std::net::{Ipv4Addr, Ipv6Addr};

use herdless_store::{DATABASES, EvictionPolicy};

use super::value::{integer, memory, name_in, one_of, yes_no};
use super::{Bind, Setting, Settings, events, limits, rules};
use crate::platform::logging::LEVELS;

const MAX: u64 = i64::MAX as u64;
/// About 24 days in milliseconds, and far from overflow in microseconds.
const MAX_DURATION: u64 = i32::MAX as u64;
const LOG_FORMATS: [(&str, bool); 3] = [("text", false), ("legacy", false), ("json", true)];

pub const SECTIONS: &[(&str, &[Setting])] = &[
    ("Network", NETWORK),
    ("Memory", MEMORY),
    ("Stampede protection", STAMPEDE),
    ("Security", crate::security::SETTINGS),
    ("Limits", LIMITS),
    ("Scripts", crate::scripting::SETTINGS),
    ("Snapshots", crate::persistence::SETTINGS),
    ("Monitoring", MONITORING),
    ("Metrics", crate::observe::metrics::SETTINGS),
    ("Cluster", crate::cluster::SETTINGS),
];

const NETWORK: &[Setting] = &[
    setting!("port", "port", port, integer(0..=u16::MAX), "The TCP port; 0 for none."),
    Setting::new(
        "bind",
        "address",
        "The IP addresses to listen on. `*` and `::*` are all; a leading `-` makes one optional.",
        show_bind,
        set_bind,
    )
    .words(),
    setting!("threads", "count", threads, integer(1..=1024), "The number of worker threads.")
        .default("the cores available"),
    setting!(
        "tcp-backlog",
        "count",
        tcp_backlog,
        integer(0..=MAX_DURATION),
        "How many connections may wait to be accepted."
    ),
    setting!(
        "tcp-keepalive",
        "seconds",
        tcp_keepalive_seconds,
        integer(0..=32_767),
        "Probe a silent peer after this long; 0 for never."
    )
    .live(),
];

const MEMORY: &[Setting] = &[
    setting!("maxmemory", "bytes", store.max_memory, memory(0..=MAX), "The most memory for keys and values, such as 256mb; 0 for no limit.")
        .default("75% of the container's or host's memory")
        .live(),
    setting!(
        "maxmemory-policy", "policy", store.eviction, one_of(&EvictionPolicy::NAMES), name_in(&EvictionPolicy::NAMES),
        "What to evict: volatile-lru, volatile-lfu, volatile-random, volatile-ttl, allkeys-lru, allkeys-lfu, allkeys-random or noeviction."
    )
    .live(),
    setting!("maxmemory-samples", "count", store.eviction_samples, integer(1..=64), "How many keys are compared for each eviction.").live(),
    Setting::new("appendonly", "no", "There is no append-only file, so `yes` is refused.", |_| "no".into(), |_, words| {
        if yes_no(&words[0])? { Err("there is no append-only file; use save for snapshots".into()) } else { Ok(()) }
    }).live(),
    Setting::new("databases", "16", "The number of databases, which is fixed.", |_| DATABASES.to_string(), |_, words| {
        integer(DATABASES..=DATABASES)(&words[0]).map(drop).map_err(|_| format!("there are always {DATABASES}"))
    }),
];

const STAMPEDE: &[Setting] = &[
    Setting::new(
        "rule",
        "rule",
        "A rule: a pattern, then any of `grace ms`, `budget n` and `protect ms`. May be repeated.",
        rules::get,
        rules::set,
    )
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
];

const LIMITS: &[Setting] = &[
    setting!("maxclients", "count", max_clients, integer(1..=u64::from(u32::MAX)), "The most connections.").live(),
    setting!("timeout", "seconds", idle_timeout_seconds, integer(0..=MAX_DURATION), "Close a connection that is idle for this long; 0 for never.").live(),
    setting!("proto-max-bulk-len", "bytes", max_bulk_bytes, memory(1 << 20..=u64::from(u32::MAX)), "The largest argument or string.").live(),
    setting!("client-query-buffer-limit", "bytes", max_query_bytes, memory(1 << 20..=MAX), "The most input that a connection may have waiting, queued commands included.").live(),
    Setting::new(
        "client-output-buffer-limit", "class hard soft seconds",
        "Close a client whose unsent output passes `hard`, or `soft` for `seconds`. Class `pubsub` covers monitors too, and clients with 16 MB of unread invalidations; `replica` is ignored.",
        limits::get, limits::set,
    )
    .words()
    .live(),
    setting!("tracking-table-max-keys", "count", store.max_tracked_keys, integer(0..=MAX), "The most keys that are tracked for client-side caches; 0 for no limit.").live(),
];

const MONITORING: &[Setting] = &[
    setting!(
        "loglevel",
        "level",
        log_level,
        one_of(&LEVELS),
        name_in(&LEVELS),
        "debug, verbose, notice, warning or nothing."
    )
    .live(),
    setting!("log-format", "format", json_logs, one_of(&LOG_FORMATS), name_in(&LOG_FORMATS), "text or json."),
    setting!(
        "slowlog-log-slower-than",
        "microseconds",
        slowlog_threshold_us,
        integer(-1..=i64::MAX),
        "Put slower commands in SLOWLOG; -1 for none."
    )
    .live(),
    setting!(
        "slowlog-max-len",
        "count",
        slowlog_length,
        integer(0..=MAX),
        "How many commands SLOWLOG keeps."
    )
    .live(),
    setting!(
        "latency-monitor-threshold",
        "ms",
        latency_threshold_ms,
        integer(0..=MAX),
        "Show slower commands in LATENCY; 0 for none."
    )
    .live(),
    Setting::new(
        "notify-keyspace-events",
        "letters",
        "The keyspace events to publish, in Redis's letters, such as KEA.",
        events::get,
        events::set,
    )
    .live(),
];

fn set_bind(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    let parse = |word: &String| {
        let address = match word.trim_start_matches('-') {
            "*" => Ipv4Addr::UNSPECIFIED.into(),
            "::*" => Ipv6Addr::UNSPECIFIED.into(),
            "localhost" => Ipv4Addr::LOCALHOST.into(),
            address => address.parse().map_err(|_| format!("{word:?} is not an IP address"))?,
        };
        Ok(Bind { address, optional: word.starts_with('-') })
    };
    words.iter().map(parse).collect::<Result<_, String>>().map(|bind| settings.bind = bind)
}

fn show_bind(settings: &Settings) -> String {
    let show = |bind: &Bind| format!("{}{}", if bind.optional { "-" } else { "" }, bind.address);
    settings.bind.iter().map(show).collect::<Vec<_>>().join(" ")
}
