//! Replication as `ROLE` and `INFO` show it.

use std::sync::atomic::Ordering::Relaxed;

use crate::commands::report::Report;
use crate::config::replication::Address;
use crate::exec::{Args, Context, Outcome};
use crate::replication::Replication;
use crate::replication::primary::history::{History, Source, Stage};
use crate::replication::role::{LinkState, Role};

pub fn role(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let replication = &cx.server.replication;
    let (role, history) = (replication.role.lock(), replication.history.lock());
    let (_, offset) = role.position(&history);
    if let Some(primary) = &role.primary {
        cx.out.array(5);
        cx.out.bulk("slave");
        cx.out.bulk(&primary.host);
        cx.out.int(primary.port.into());
        cx.out.bulk(match role.link {
            LinkState::Down | LinkState::Stopped => "connect",
            LinkState::Syncing => "sync",
            LinkState::Connected => "connected",
        });
        cx.out.int(if role.link == LinkState::Connected { offset as i64 } else { -1 });
        return Ok(());
    }
    let online: Vec<_> =
        history.replicas().filter_map(|replica| Some((&replica.address, replica.acked?))).collect();
    cx.out.array(3);
    cx.out.bulk("master");
    cx.out.int(offset as i64);
    cx.out.array(online.len());
    for (Address { host, port }, acked) in online {
        cx.out.bulks([host.clone(), port.to_string(), acked.to_string()]);
    }
    Ok(())
}

pub fn section(cx: &mut Context<'_>, report: &mut Report) {
    let (role, history) = (cx.server.replication.role.lock(), cx.server.replication.history.lock());
    report.field("role", if role.primary.is_some() { "slave" } else { "master" });
    role.primary.iter().for_each(|primary| link(cx, primary, &role, &history, report));
    replicas(cx.server.clock.monotonic_us(), &history, report);
    journal(&role, &history, report);
}

/// Its fields in the section `Stats`.
pub fn stats(replication: &Replication, report: &mut Report) {
    let kbps = |way: usize| format!("{:.2}", replication.rates.per_second()[way] / 1024.0);
    let counts = replication.history.lock().counts;
    report
        .field("total_net_repl_input_bytes", replication.role.bytes_received.load(Relaxed))
        .field("total_net_repl_output_bytes", counts.bytes_sent)
        .field("instantaneous_input_repl_kbps", kbps(0))
        .field("instantaneous_output_repl_kbps", kbps(1))
        .field("sync_full", counts.full_syncs)
        .field("sync_partial_ok", counts.partial_syncs)
        .field("sync_partial_err", counts.refused_partial_syncs);
}

fn link(cx: &Context<'_>, primary: &Address, role: &Role, history: &History, report: &mut Report) {
    let (options, is_up) = (&cx.worker.settings.replication, role.link == LinkState::Connected);
    let seconds_since = |then_us: Option<u64>| {
        then_us
            .map_or(-1, |then_us| (cx.server.clock.monotonic_us().saturating_sub(then_us) / 1_000_000) as i64)
    };
    let (heard_us, (_, offset)) = (cx.server.replication.role.heard_us.load(Relaxed), role.position(history));
    report
        .field("master_host", &primary.host)
        .field("master_port", primary.port)
        .field("master_link_status", if is_up { "up" } else { "down" })
        .field("master_last_io_seconds_ago", seconds_since(is_up.then_some(heard_us)))
        .field("master_sync_in_progress", u8::from(role.link == LinkState::Syncing))
        .field("slave_read_repl_offset", offset)
        .field("slave_repl_offset", offset);
    if !is_up {
        report.field("master_link_down_since_seconds", seconds_since(role.connected_us));
    }
    if let Some(trouble) = &role.trouble {
        report.field("master_link_error", trouble.replace(char::is_control, " "));
    }
    report
        .field("master_link_stopped", u8::from(role.link == LinkState::Stopped))
        .field("master_link_skipped", role.skipped)
        .field(
            "slave_priority",
            cx.server.replication.role.priority(role, cx.server.clock.monotonic_us(), options),
        )
        .field("slave_read_only", 1)
        .field("replica_announced", u8::from(options.is_announced));
}

fn replicas(now_us: u64, history: &History, report: &mut Report) {
    report.field("connected_slaves", history.replicas().count());
    if history.options.min_replicas > 0 && history.options.max_lag_seconds > 0 {
        report.field("min_slaves_good_slaves", history.good_replicas(now_us));
    }
    for (index, replica) in history.replicas().enumerate() {
        let state = match (replica.stage, replica.acked) {
            (Stage::Queued, _) => "wait_bgsave",
            (_, None) => "send_bulk",
            (_, Some(_)) => "online",
        };
        let (Address { host, port }, offset) = (&replica.address, replica.acked.unwrap_or(0));
        let lag = now_us.saturating_sub(replica.heard_us) / 1_000_000;
        report.field(
            format_args!("slave{index}"),
            format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
        );
    }
}

fn journal(role: &Role, history: &History, report: &mut Report) {
    let failover = match &role.failover {
        None => "no-failover",
        Some(failover) if failover.is_asking => "failover-in-progress",
        Some(_) => "waiting-for-sync",
    };
    let ((id, offset), backlog, is_active) =
        (role.position(history), &history.backlog, history.source != Source::Nothing);
    let earlier = history.earlier.as_ref();
    report
        .field("master_failover_state", failover)
        .field("master_replid", id)
        .field("master_replid2", earlier.map_or("0".repeat(40), |(id, _)| id.clone()))
        .field("master_repl_offset", offset)
        .field("second_repl_offset", earlier.map_or(-1, |(_, through)| *through as i64 + 1))
        .field("repl_backlog_active", u8::from(is_active))
        .field("repl_backlog_size", history.options.backlog_bytes)
        .field("repl_backlog_first_byte_offset", if is_active { backlog.start() + 1 } else { 0 })
        .field("repl_backlog_histlen", backlog.end() - backlog.start());
}
