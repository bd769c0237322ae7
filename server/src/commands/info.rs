//! `INFO`.

use std::collections::HashSet;
use std::path::Path;

use herdless_store::Counter;

use super::report::Report;
use super::{latency, memory, replication, saving};
use crate::exec::stats::{CommandStat, Stat};
use crate::exec::{Args, Category, Command, Context, Family, Outcome, TICKS_PER_SECOND, routing};
use crate::platform::host;
use crate::services::denials;
use crate::shared::client::Activity;
use crate::shared::gate::Scope;
use crate::shared::request::Wanted;
use crate::shared::subscribers::Topic;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", category: Category::DANGEROUS, commands: &[
    Command::new("info", -1, info, flags!(LOADING | STALE | OWN_LOCKS), &[])
        .doc("[section ...]", "Gives facts and statistics.")
        .tips("nondeterministic_output request_policy:all_shards response_policy:special"),
]};

type Section = fn(&mut Context<'_>, &mut Report);

/// Each section, and whether a bare `INFO` has it.
const SECTIONS: &[(&str, bool, Section)] = &[
    ("Server", true, server),
    ("Clients", true, clients),
    ("Memory", true, memory::report),
    ("Persistence", true, saving::report),
    ("Stats", true, stats),
    ("Stampede", true, stampede),
    ("Replication", true, replication::report::section),
    ("CPU", true, cpu),
    ("Modules", true, |_, _| {}),
    ("Commandstats", false, commandstats),
    ("Errorstats", true, errorstats),
    ("Latencystats", false, latency::report),
    ("Cluster", true, |cx, report| {
        _ = report.field("cluster_enabled", u8::from(cx.server.cluster.get().is_some()))
    }),
    ("Keyspace", true, keyspace),
];

fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let asked = |name: &str| args[1..].iter().any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()));
    let (all, usual) = (asked("all") || asked("everything"), args.len() == 1 || asked("default"));
    let mut report = Report::default();
    for (title, _, write) in
        SECTIONS.iter().filter(|(title, is_usual, _)| all || usual && *is_usual || asked(title))
    {
        let gap = if report.0.is_empty() { "" } else { "\r\n" };
        report.0 += &format!("{gap}# {title}\r\n");
        write(cx, &mut report);
    }
    cx.out.verbatim(b"txt", report.0);
    Ok(())
}

fn one_line(path: Option<&Path>) -> String {
    path.map(Path::to_string_lossy).unwrap_or_default().replace(char::is_control, " ")
}

fn server(cx: &mut Context<'_>, report: &mut Report) {
    let (now, system) = (cx.keyspace.now(), rustix::system::uname());
    let uptime = now.monotonic_us / 1_000_000;
    let os =
        [system.sysname(), system.release(), system.machine()].map(|part| part.to_string_lossy()).join(" ");
    report
        .field("redis_version", crate::platform::REDIS_VERSION)
        .field("herdless_version", crate::platform::VERSION)
        .field("redis_git_sha1", "00000000")
        .field("redis_git_dirty", 0)
        .field("redis_mode", routing::mode(cx.server))
        .field("os", os)
        .field("arch_bits", usize::BITS)
        .field("multiplexing_api", if cfg!(target_os = "linux") { "epoll" } else { "kqueue" })
        .field("process_supervised", if cx.worker.settings.is_supervised() { "systemd" } else { "no" })
        .field("process_id", std::process::id())
        .field("run_id", &cx.server.run_id)
        .field("tcp_port", cx.worker.settings.port)
        .field("server_time_usec", now.unix_us)
        .field("uptime_in_seconds", uptime)
        .field("uptime_in_days", uptime / 86_400)
        .field("hz", TICKS_PER_SECOND)
        .field("configured_hz", TICKS_PER_SECOND)
        .field("executable", one_line(std::env::current_exe().ok().as_deref()))
        .field("config_file", one_line(cx.worker.settings.file.as_deref()))
        .field("io_threads_active", 0)
        .field("availability_zone", &cx.worker.settings.zone)
        .field("threads", cx.server.inboxes.len());
}

fn clients(cx: &mut Context<'_>, report: &mut Report) {
    cx.session.publish(0, cx.out);
    let clients = cx.server.clients.all();
    let all: Vec<_> =
        clients.iter().map(|client| (*client.activity.lock(), client.blocked.lock().clone())).collect();
    let blocked = all
        .iter()
        .filter(|(activity, blocked)| blocked.is_some() || activity.is_held || activity.awaits_replicas)
        .count();
    let count = |counts: fn(&Activity) -> bool| all.iter().filter(|(activity, _)| counts(activity)).count();
    let most =
        |bytes: fn(&Activity) -> usize| all.iter().map(|(activity, _)| bytes(activity)).max().unwrap_or(0);
    let blocking_keys = |counts: fn(&Wanted) -> bool| {
        let waits =
            all.iter().filter_map(|(_, blocked)| blocked.as_ref()).filter(|wait| counts(&wait.wanted));
        let keys = waits.flat_map(|wait| {
            wait.request.args().drain(wait.keys.clone()).map(|key| (wait.db, key)).collect::<Vec<_>>()
        });
        keys.collect::<HashSet<_>>().len()
    };
    let [ended, begun] = [Counter::WatchesEnded, Counter::WatchesBegun]
        .map(|counter| cx.server.store.counters.lifetime(counter as usize));
    let now_us = cx.keyspace.now().monotonic_us;
    let pause = |(name, scope)| Some((name, cx.server.gate.closed_until(scope, now_us)?));
    let (paused, until_us) = [("all", Scope::All), ("write", Scope::Writes)]
        .into_iter()
        .find_map(pause)
        .unwrap_or(("none", now_us));
    report
        .field("connected_clients", count(|activity| !activity.is_replica))
        .field("maxclients", cx.worker.settings.max_clients)
        .field("cluster_connections", cx.server.cluster.get().map_or(0, |member| member.peers.links().len()))
        .field("client_recent_max_input_buffer", most(|activity| activity.input_bytes))
        .field("client_recent_max_output_buffer", most(|activity| activity.output_bytes))
        .field("clients_in_timeout_table", count(|activity| activity.has_deadline))
        .field("total_blocking_keys", blocking_keys(|_| true))
        .field("total_blocking_keys_on_nokey", blocking_keys(|wanted| matches!(wanted, Wanted::Group(_))))
        .field("paused_actions", paused)
        .field("paused_timeout_milliseconds", (until_us - now_us) / 1000)
        .field("blocked_clients", blocked as u64 + cx.server.store.waiters())
        .field("pubsub_clients", count(Activity::is_subscriber))
        .field("watching_clients", count(|activity| activity.watches > 0))
        .field("total_watched_keys", begun.saturating_sub(ended))
        .field("tracking_clients", cx.server.trackers.client_count());
}

fn stats(cx: &mut Context<'_>, report: &mut Report) {
    let (own, store) = (cx.server.stats.counters.totals(), cx.server.store.counters.totals());
    let [commands, input, output] = cx.server.stats.rates.per_second();
    report
        .field("total_connections_received", own[Stat::Connections as usize])
        .field("total_commands_processed", own[Stat::Commands as usize])
        .field("instantaneous_ops_per_sec", commands.round())
        .field("total_net_input_bytes", own[Stat::InputBytes as usize])
        .field("total_net_output_bytes", own[Stat::OutputBytes as usize])
        .field("instantaneous_input_kbps", format_args!("{:.2}", input / 1024.0))
        .field("instantaneous_output_kbps", format_args!("{:.2}", output / 1024.0))
        .field("rejected_connections", own[Stat::RejectedConnections as usize])
        .field("expired_subkeys", store[Counter::ExpiredFields as usize])
        .field("expired_keys", store[Counter::ExpiredKeys as usize])
        .field("evicted_keys", store[Counter::EvictedKeys as usize])
        .field("keyspace_hits", store[Counter::KeyspaceHits as usize])
        .field("keyspace_misses", store[Counter::KeyspaceMisses as usize])
        .field("total_reads_processed", own[Stat::Reads as usize])
        .field("total_writes_processed", own[Stat::Writes as usize])
        .field("dump_payload_sanitizations", own[Stat::Restores as usize])
        .field("active_defrag_hits", store[Counter::Compacted as usize])
        .field("active_defrag_misses", store[Counter::NotCompacted as usize])
        .field("active_defrag_key_hits", store[Counter::Compacted as usize])
        .field("active_defrag_key_misses", store[Counter::NotCompacted as usize])
        .zeros("slave_expires_tracked_keys io_threaded_reads_processed io_threaded_writes_processed")
        .field("evicted_clients", own[Stat::EvictedClients as usize])
        .zeros("latest_fork_usec total_forks migrate_cached_sockets unexpected_error_replies")
        .field("total_error_replies", own[Stat::ErrorReplies as usize])
        .field("client_query_buffer_limit_disconnections", own[Stat::QueryBufferDisconnections as usize])
        .field("client_output_buffer_limit_disconnections", own[Stat::OutputBufferDisconnections as usize])
        .field("unconfirmed_writes", own[Stat::UnconfirmedWrites as usize])
        .field("client_idle_disconnections", own[Stat::IdleDisconnections as usize]);
    replication::report::stats(&cx.server.replication, report);
    let (subscribers, (keys, items)) = (&cx.server.subscribers, cx.keyspace.tracking_totals());
    report
        .field("pubsub_channels", subscribers.name_count(Topic::Channel))
        .field("pubsub_patterns", subscribers.name_count(Topic::Pattern))
        .field("pubsubshard_channels", subscribers.name_count(Topic::ShardChannel))
        .field("tracking_total_keys", keys)
        .field("tracking_total_items", items)
        .field("tracking_total_prefixes", cx.server.trackers.prefix_count())
        .field("evicted_scripts", cx.server.scripts.cache.lock().evicted);
    for ([_, name], total) in denials::NAMES.iter().zip(cx.server.denials.0.lock().totals) {
        report.field(format_args!("acl_access_denied_{name}"), total);
    }
}

fn stampede(cx: &mut Context<'_>, report: &mut Report) {
    use Counter::*;
    let (store, totals) = (&cx.server.store, cx.server.store.counters.totals());
    let counters = [
        ("fresh_hits", FreshHits),
        ("stale_hits", StaleHits),
        ("misses", Misses),
        ("refreshes_miss", RefreshesOnMiss),
        ("refreshes_stale", RefreshesOnStale),
        ("refreshes_early", RefreshesEarly),
        ("contended_reads", ContendedReads),
        ("lapses", Lapses),
        ("fills", Fills),
        ("refused_fills", RefusedFills),
        ("failures", Failures),
        ("bypasses", Bypasses),
        ("leased_loads", LeasedLoads),
        ("loads_saved", LoadsSaved),
    ];
    for (name, counter) in counters {
        report.field(name, totals[counter as usize]);
    }
    report
        .field("load_time_saved_ms", totals[SavedMicros as usize] / 1000)
        .field("open_leases", store.open_leases())
        .field("lease_records", store.lease_records())
        .field("waiters", store.waiters())
        .field("waits", Waits.histogram(&totals).iter().sum::<u64>())
        .field("wait_time_ms", totals[WaitMicros as usize] / 1000)
        .field("load_time_ms", totals[LoadMicros as usize] / 1000)
        .field("rules", cx.keyspace.config().rules.len())
        .field("tags", store.tag_totals().tags);
}

fn cpu(_: &mut Context<'_>, report: &mut Report) {
    let [user, system] = host::cpu_seconds();
    report
        .field("used_cpu_sys", format_args!("{system:.6}"))
        .field("used_cpu_user", format_args!("{user:.6}"))
        .field("used_cpu_sys_children", "0.000000")
        .field("used_cpu_user_children", "0.000000");
}

fn commandstats(cx: &mut Context<'_>, report: &mut Report) {
    use CommandStat::*;
    let totals = cx.server.stats.counters.totals();
    for spec in cx.server.commands.all() {
        let [calls, usec, rejected, failed] =
            [Calls, Micros, Rejected, Failed].map(|stat| totals[stat.of(spec)]);
        if calls + rejected > 0 {
            let each = usec as f64 / calls.max(1) as f64;
            let line = format!(
                "calls={calls},usec={usec},usec_per_call={each:.2},rejected_calls={rejected},failed_calls={failed}"
            );
            report.field(format_args!("cmdstat_{}", spec.name), line);
        }
    }
}

fn errorstats(cx: &mut Context<'_>, report: &mut Report) {
    for (code, count) in &*cx.server.stats.errors.lock() {
        report.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn keyspace(cx: &mut Context<'_>, report: &mut Report) {
    for db in cx.server.store.databases() {
        let size = cx.keyspace.size(db);
        if size.keys > 0 {
            let (hashes, ttl) = (cx.keyspace.expiring_hashes(db), cx.keyspace.mean_ttl_ms(db));
            let line =
                format!("keys={},expires={},avg_ttl={ttl},subexpiry={hashes}", size.keys, size.expiring);
            report.field(format_args!("db{db}"), line);
        }
    }
}
