//! `FAILOVER`.

use super::refuse_in_cluster;
use crate::config::replication::parse_address;
use crate::exec::args::{integer, keyword, not_below};
use crate::exec::{Args, Context, Error, Outcome};
use crate::replication::failover;
use crate::replication::failover::Failover;
use crate::replication::primary::history::History;
use crate::shared::gate::{Reason, Scope};

pub fn failover(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    refuse_in_cluster(cx, "FAILOVER")?;
    let (replication, now_us) = (&*cx.server.replication, cx.keyspace.now().monotonic_us);
    let is_under_way = replication.role.lock().failover.is_some();
    if matches!(args, [_, word] if &*keyword(word) == b"ABORT") {
        if !is_under_way {
            return Err("ERR No failover in progress.".into());
        }
        failover::abort(replication, cx.keyspace, cx.worker.permit(), "FAILOVER ABORT");
        return cx.ok();
    }
    let plan = parse(&args[1..], now_us)?;
    if is_under_way {
        return Err("ERR FAILOVER already in progress.".into());
    }
    if cx.server.store.is_replica() {
        return Err("ERR FAILOVER is not valid when server is a replica.".into());
    }
    check(&replication.history.lock(), &plan)?;
    cx.server.gate.close(Reason::Failover, Scope::Writes, now_us, u64::MAX, cx.worker.permit());
    replication.history.lock().ask_for_acks(&cx.worker.outbox);
    replication.role.lock().failover = Some(plan);
    replication.role.cancel_link();
    cx.ok()
}

fn parse(mut words: Args<'_>, now_us: u64) -> Outcome<Failover> {
    let mut plan = Failover { target: None, deadline_us: None, is_forced: false, is_asking: false };
    while let Some(word) = words.split_off_first() {
        match (&*keyword(word), words) {
            (b"TIMEOUT", [ms, rest @ ..]) if plan.deadline_us.is_none() => {
                let ms = not_below(1, ms, "ERR FAILOVER timeout must be greater than 0")? as u64;
                (plan.deadline_us, words) = (Some(now_us.saturating_add(ms.saturating_mul(1000))), rest);
            }
            (b"TO", [host, port, rest @ ..]) if plan.target.is_none() => {
                integer(port)?;
                (plan.target, words) = (Some(parse_address(host, port).map_err(|_| NO_SUCH_REPLICA)?), rest);
            }
            (b"FORCE", _) if !plan.is_forced => plan.is_forced = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(plan)
}

const NO_SUCH_REPLICA: &str = "ERR FAILOVER target HOST and PORT is not a replica.";

fn check(history: &History, plan: &Failover) -> Outcome {
    let target = plan
        .target
        .as_ref()
        .map(|target| history.herdless_replicas().find(|replica| replica.address == *target));
    Err(Error::new(match target {
        _ if history.herdless_replicas().next().is_none() => "ERR FAILOVER requires connected replicas.",
        _ if plan.is_forced && (target.is_none() || plan.deadline_us.is_none()) => {
            "ERR FAILOVER with force option requires both a timeout and target HOST and IP."
        }
        Some(None) => NO_SUCH_REPLICA,
        Some(Some(replica)) if replica.acked.is_none() => "ERR FAILOVER target replica is not online.",
        _ => return Ok(()),
    }))
}
