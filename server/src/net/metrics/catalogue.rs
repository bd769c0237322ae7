//! Every metric. Counters run from the start of the process, whatever `CONFIG RESETSTAT` does to `INFO`;
//! only those of rules start again.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use herdless_store::{Bookkeeping, Counter, DURATION_BOUNDS_MS, RuleCounts};

use super::page::Page;
use super::probe::Probe;
use crate::cluster::member::Member;
use crate::exec::Server;
use crate::exec::stats::Stat;
use crate::platform::host;
use crate::replication::role::LinkState;

type RuleCount = fn(&RuleCounts) -> &AtomicU64;

#[rustfmt::skip]
const RULE_COUNTS: [(&str, &str, RuleCount); 11] = [
    ("herdless_rule_leases_total", "Leases granted to XGET and LEASE under the rule.", |counts| &counts.leases),
    ("herdless_rule_over_budget_total", "Reads refused a lease for lack of budget.", |counts| &counts.over_budget),
    ("herdless_rule_graced_total", "Writes that got the rule's grace.", |counts| &counts.graced),
    ("herdless_rule_protected_loads_total", "GETs given nil and the lease.", |counts| &counts.protected_loads),
    ("herdless_rule_protected_stale_total", "GETs given a stale value.", |counts| &counts.protected_stale),
    ("herdless_rule_protected_waits_total", "GETs that waited for a load.", |counts| &counts.protected_waits),
    ("herdless_rule_lapses_total", "Leases that lapsed under the rule.", |counts| &counts.lapses),
    ("herdless_rule_wait_timeouts_total", "Waits whose time ran out.", |counts| &counts.wait_timeouts),
    ("herdless_rule_duplicate_loads_total", "Plain reads given nil while their key was being loaded.", |counts| &counts.duplicate_loads),
    ("herdless_rule_fenced_writes_total", "Writes dropped because a delete had overtaken their load.", |counts| &counts.fenced_writes),
    ("herdless_rule_fills_total", "Loads that ended in a write.", |counts| &counts.fills),
];

pub fn render(server: &Server, probe: &Probe) -> String {
    let mut page = Page::default();
    process(server, probe, &mut page);
    traffic(server, &mut page);
    keyspace(server, probe, &mut page);
    stampede(server, &mut page);
    durations(server, &mut page);
    rules(server, &mut page);
    replication(server, &mut page);
    server.cluster.get().into_iter().for_each(|member| cluster(member, &mut page));
    page.into_text()
}

#[rustfmt::skip]
fn process(server: &Server, probe: &Probe, page: &mut Page) {
    page.metric("herdless_build_info", "Always 1.").by("version", [(crate::platform::VERSION, 1)]);
    page.metric("herdless_healthy", "1 while /health passes.").set(probe.trouble().is_none().into());
    page.metric("herdless_uptime_seconds", "Time since the start.").set(server.clock.monotonic_us() / 1_000_000);
    page.metric("process_cpu_seconds_total", "Processor time used.").set_fraction(host::cpu_seconds().iter().sum());
    page.metric("process_resident_memory_bytes", "Memory that the process takes.").set(host::resident_memory());
}

#[rustfmt::skip]
fn traffic(server: &Server, page: &mut Page) {
    use Stat::*;
    let total = |stat: Stat| server.stats.counters.lifetime(stat as usize);
    page.metric("herdless_clients", "Open connections.").set(server.clients.count() as u64);
    page.metric("herdless_max_clients", "The setting maxclients.").set(server.settings().max_clients);
    page.metric("herdless_connections_total", "Connections accepted.").set(total(Connections));
    page.metric("herdless_rejected_connections_total", "Connections turned away.").set(total(RejectedConnections));
    page.metric("herdless_dropped_connections_total", "Connections closed by a limit.").by("limit", [
        ("input", total(QueryBufferDisconnections)),
        ("output", total(OutputBufferDisconnections)),
        ("memory", total(EvictedClients)),
        ("idle", total(IdleDisconnections)),
    ]);
    page.metric("herdless_commands_total", "Commands run.").set(total(Commands));
    page.metric("herdless_error_replies_total", "Error replies.").set(total(ErrorReplies));
    page.metric("herdless_network_bytes_total", "Bytes from and to clients.")
        .by("direction", [("in", total(InputBytes)), ("out", total(OutputBytes))]);
}

#[rustfmt::skip]
fn keyspace(server: &Server, probe: &Probe, page: &mut Page) {
    use Counter::*;
    let (store, sizes) = (&server.store, probe.sizes());
    let total = |counter: Counter| store.counters.lifetime(counter as usize);
    page.metric("herdless_lookups_total", "Keys read by any command.")
        .by("result", [("hit", total(KeyspaceHits)), ("miss", total(KeyspaceMisses))]);
    page.metric("herdless_keys", "Keys that plain commands see.").by("db", sizes.iter().map(|(db, size)| (db, size.keys as u64)));
    page.metric("herdless_hidden_keys", "Stale values and cached absences.").by("db", sizes.iter().map(|(db, size)| (db, size.hidden as u64)));
    page.metric("herdless_memory_used_bytes", "Memory that counts against maxmemory.").set(store.used_memory());
    page.metric("herdless_bookkeeping_bytes", "The part of that which holds no values.")
        .by("kind", Bookkeeping::ALL.map(|kind| (kind.name(), store.bookkeeping_bytes(kind))));
    page.metric("herdless_memory_max_bytes", "The setting maxmemory; 0 for no limit.").set(store.config().max_memory);
    page.metric("herdless_evicted_keys_total", "Keys evicted for lack of memory.").set(total(EvictedKeys));
    page.metric("herdless_expired_keys_total", "Keys that expired.").set(total(ExpiredKeys));
}

#[rustfmt::skip]
fn stampede(server: &Server, page: &mut Page) {
    use Counter::*;
    let (store, config) = (&server.store, server.store.config());
    let total = |counter: Counter| store.counters.lifetime(counter as usize);
    page.metric("herdless_protected_reads_total", "Reads under stampede protection, by what they found.")
        .by("state", [("fresh", total(FreshHits)), ("stale", total(StaleHits)), ("miss", total(Misses))]);
    page.metric("herdless_refreshes_total", "Leases granted, by what called for the load.")
        .by("cause", [("early", total(RefreshesEarly)), ("stale", total(RefreshesOnStale)), ("miss", total(RefreshesOnMiss))]);
    page.metric("herdless_contended_reads_total", "Reads that called for a load and did not get the lease.").set(total(ContendedReads));
    page.metric("herdless_fills_total", "Values sent with a token.")
        .by("result", [("stored", total(Fills)), ("refused", total(RefusedFills))]);
    page.metric("herdless_unfilled_leases_total", "Leases that lapsed, or were released with FAILED or BYPASS.")
        .by("cause", [("lapsed", total(Lapses)), ("failed", total(Failures)), ("bypassed", total(Bypasses))]);
    page.metric("herdless_loads_saved_total", "Loads that a wait, a stale value or an early refresh kept from the origin.").set(total(LoadsSaved));
    page.metric("herdless_load_time_saved_seconds_total", "The time that those loads would have taken.").set_fraction(total(SavedMicros) as f64 / 1e6);
    page.metric("herdless_open_leases", "Loads under way.").set(store.open_leases());
    page.metric("herdless_max_leases", "The setting max-leases.").set(config.max_leases);
    page.metric("herdless_waiters", "Connections waiting for a load.").set(store.waiters());
    page.metric("herdless_max_waiters", "The setting max-waiters.").set(config.max_waiters);
}

fn durations(server: &Server, page: &mut Page) {
    use Counter::*;
    let (counters, bounds) = (&server.store.counters, DURATION_BOUNDS_MS.map(|ms| ms as f64 / 1e3));
    for (name, help, first_bucket, micros) in [
        ("herdless_lease_wait_seconds", "How long readers waited for another's load.", Waits, WaitMicros),
        ("herdless_load_seconds", "The time from a lease's grant to its fill.", Loads, LoadMicros),
    ] {
        let counts: Vec<u64> =
            (0..=bounds.len()).map(|bucket| counters.lifetime(first_bucket as usize + bucket)).collect();
        page.histogram(name, help, &bounds, &counts, counters.lifetime(micros as usize) as f64 / 1e6);
    }
}

#[rustfmt::skip]
fn rules(server: &Server, page: &mut Page) {
    let config = server.store.config();
    // A label must be UTF-8, and two patterns must never share one.
    let rules = || config.rules.iter().map(|rule| (rule.pattern.as_bytes().escape_ascii(), rule));
    let budgets: Vec<_> =
        rules().filter_map(|(label, rule)| Some((label, rule.terms.budget?, server.store.budget_use(rule)))).collect();
    page.metric("herdless_rule_budget", "The most leases that the rule allows.")
        .by("pattern", budgets.iter().map(|(label, budget, _)| (label, *budget)));
    page.metric("herdless_rule_budget_used", "Places taken in the rule's budget.")
        .by("pattern", budgets.iter().map(|(label, _, (used, _))| (label, *used)));
    page.metric("herdless_rule_budget_queued", "Keys waiting for a place in the rule's budget.")
        .by("pattern", budgets.iter().map(|(label, _, (_, queued))| (label, *queued)));
    for (name, help, count) in RULE_COUNTS {
        page.metric(name, help).by("pattern", rules().map(|(label, rule)| (label, count(&rule.counts).load(Relaxed))));
    }
    page.metric("herdless_rule_load_seconds_total", "The time that those loads took.")
        .fractions_by("pattern", rules().map(|(label, rule)| (label, rule.counts.load_micros.load(Relaxed) as f64 / 1e6)));
    page.metric("herdless_rule_lease_seconds", "The length of the lease that a plain read takes.")
        .fractions_by("pattern", rules().filter_map(|(label, rule)| Some((label, rule.terms.protect? as f64 / 1e3))));
}

fn replication(server: &Server, page: &mut Page) {
    let seconds_since = |then_us: u64| server.clock.monotonic_us().saturating_sub(then_us) as f64 / 1e6;
    let (role, history) = (server.replication.role.lock(), server.replication.history.lock());
    // A replica that has come back can be listed twice until its old connection times out.
    let lags = BTreeMap::from_iter(history.replicas().filter_map(|replica| {
        Some((replica.address.to_string(), (history.backlog.end() - replica.acked?, replica.heard_us)))
    }));
    page.metric("herdless_replica", "1 on a replica, 0 on a primary.").set(role.primary.is_some().into());
    page.metric("herdless_replication_offset_bytes", "How far the keys are in their primary's history.")
        .set(role.position(&history).1);
    page.metric("herdless_replication_backlog_bytes", "Memory that the journal takes.")
        .set(history.backlog.memory() as u64);
    let link = role.primary.as_ref().map(|_| role.link);
    drop((history, role));
    page.metric("herdless_replicas", "Replicas that have finished their sync.").set(lags.len() as u64);
    page.metric("herdless_replica_lag_bytes", "Bytes of the journal that a replica has not acknowledged.")
        .by("replica", lags.iter().map(|(address, (bytes, _))| (address, *bytes)));
    page.metric("herdless_replica_lag_seconds", "Time since a replica last acknowledged.").fractions_by(
        "replica",
        lags.iter().map(|(address, (_, heard_us))| (address, seconds_since(*heard_us))),
    );
    page.metric("herdless_unconfirmed_writes_total", "Writes answered with NOREPLICAS under write-acks.")
        .set(server.stats.counters.lifetime(Stat::UnconfirmedWrites as usize));
    if let Some(link) = link {
        page.metric("herdless_primary_link_up", "1 while a replica is in sync with its primary.")
            .set((link == LinkState::Connected).into());
        page.metric("herdless_primary_silence_seconds", "Time since a replica last heard from its primary.")
            .set_fraction(seconds_since(server.replication.role.heard_us.load(Relaxed)));
    }
}

#[rustfmt::skip]
fn cluster(member: &Member, page: &mut Page) {
    page.metric("herdless_cluster_slots_failed", "Slots that this node knows nobody to serve.").set(member.failed_slots() as u64);
    if let Some(etcd) = member.etcd_status() {
        page.metric("herdless_cluster_etcd_reachable", "1 while this node renews its etcd lease.").set(etcd.reaches_etcd.into());
    }
}
