//! The settings that belong to no capability.

use std::net::{Ipv4Addr, Ipv6Addr};

use herdless_store::{EvictionPolicy, MAX_DATABASES};

use super::value::{integer, memory, one_of, yes_no};
use super::{Bind, Setting, Settings, limits};

pub const MAX: u64 = i64::MAX as u64;
/// About 24 days in milliseconds, and far from overflow in microseconds.
pub const MAX_DURATION: u64 = i32::MAX as u64;

const ADAPTIVE: &str = "adaptive";

const NO_APPEND_ONLY_FILE: &str = "there is no append-only file, so a crash would lose what came after the last snapshot; \
                                   if that will do, add the flag --appendonly no, and set save";

pub const NETWORK: &[Setting] = &[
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

pub const MEMORY: &[Setting] = &[
    setting!("maxmemory", "bytes", store.max_memory, memory(0..=MAX), "The most memory for keys and values, such as 256mb; 0 for no limit.")
        .default("75% of the container's or host's memory")
        .live(),
    Setting::new(
        "maxmemory-policy", "policy",
        "What to evict: adaptive, which takes only keys with an expiry and is reported as volatile-lru; or volatile-lru, volatile-lfu, volatile-random, volatile-ttl, allkeys-lru, allkeys-lfu, allkeys-random or noeviction.",
        |settings| settings.store.eviction.name().into(), set_policy,
    )
    .lines(policy_line)
    .default(ADAPTIVE)
    .live(),
    setting!("maxmemory-samples", "count", store.eviction_samples, integer(1..=64), "How many keys are compared for each eviction.").live(),
    setting!("hll-sparse-max-bytes", "bytes", hll_sparse_max_bytes, memory(0..=MAX), "A HyperLogLog that would outgrow this takes its dense form, which is 12 KB and quicker to add to.").live(),
    setting!("stream-node-max-entries", "count", stream_blocks.entries, integer(0..=MAX), "The most entries in a stream's block, which is what trimming with `~` removes at a time; 0 for no limit.").live(),
    setting!("stream-node-max-bytes", "bytes", stream_blocks.bytes, memory(0..=MAX), "The most bytes in a block of several entries. It never has over 64 KB, which 0 stands for.").live(),
    Setting::new("appendonly", "no", "There is no append-only file, so `yes` is refused.", |_| "no".into(), |_, words| {
        if yes_no(&words[0])? { Err(NO_APPEND_ONLY_FILE.into()) } else { Ok(()) }
    }).live(),
    setting!("databases", "count", databases, integer(1..=MAX_DATABASES), "The number of databases. One that is never used costs nothing."),
];

pub const LIMITS: &[Setting] = &[
    setting!("maxclients", "count", max_clients, integer(1..=u64::from(u32::MAX)), "The most connections.").live(),
    setting!("timeout", "seconds", idle_timeout_seconds, integer(0..=MAX_DURATION), "Close a connection that is idle for this long; 0 for never.").live(),
    setting!("proto-max-bulk-len", "bytes", max_bulk_bytes, memory(1 << 20..=u64::from(u32::MAX)), "The largest argument or string.").live(),
    setting!("client-query-buffer-limit", "bytes", max_query_bytes, memory(1 << 20..=MAX), "The most input that a connection may have waiting, queued commands included.").live(),
    setting!("maxmemory-clients", "bytes|percent", client_memory, limits::ClientMemory::parse, "The most that all clients' unprocessed input and unsent output may take, such as 1gb, or 10% of maxmemory; 0 for no limit. Past it, those that hold most are closed. Replicas do not count.").live(),
    Setting::new(
        "client-output-buffer-limit", "class hard soft seconds",
        "Close a client whose unsent output passes `hard`, or `soft` for `seconds`. Class `pubsub` covers monitors too, and clients with 16 MB of unread invalidations. A replica that is past the limit of class `replica`, and past `repl-backlog-size`, is dropped and syncs again.",
        limits::get, limits::set,
    )
    .lines(limits::lines)
    .words()
    .live(),
    setting!("tracking-table-max-keys", "count", store.max_tracked_keys, integer(0..=MAX), "The most keys that are tracked for client-side caches; 0 for no limit.").live(),
];

fn set_policy(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    let names = [&EvictionPolicy::NAMES[..], &[(ADAPTIVE, EvictionPolicy::Adaptive)]].concat();
    one_of(&names)(&words[0]).map(|policy| settings.store.eviction = policy)
}

fn policy_line(settings: &Settings) -> Vec<String> {
    let policy = settings.store.eviction;
    vec![if policy == EvictionPolicy::Adaptive { ADAPTIVE } else { policy.name() }.into()]
}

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
