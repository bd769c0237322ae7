//! `FAILOVER`: swapping roles with a replica.
//!
//! ```text
//! hold back writes -> a replica has them all -> follow it, asking it to take over -> let writes go, to get READONLY
//! ```

use herdless_store::Keyspace;

use super::primary::history::History;
use super::role::Address;
use super::{Replication, role};
use crate::commands::replication::refuse_in_cluster;
use crate::exec::args::{integer, keyword};
use crate::exec::{Args, Context, Error, Outcome, Server};
use crate::shared::client::Mail;
use crate::shared::outbox::Outbox;

#[derive(Clone)]
pub struct Failover {
    target: Option<Address>,
    deadline_us: Option<u64>,
    is_forced: bool,
    /// This server follows the target already, and is asking it to take over.
    pub is_asking: bool,
}

pub fn failover(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    refuse_in_cluster(cx, "FAILOVER")?;
    let (replication, now_us) = (Replication::of(cx.server), cx.keyspace.now().monotonic_us);
    let is_under_way = replication.role.lock().failover.is_some();
    if matches!(args, [_, word] if &*keyword(word) == b"ABORT") {
        if !is_under_way {
            return Err("ERR No failover in progress.".into());
        }
        abort(cx.server, cx.keyspace, &cx.worker.outbox, "FAILOVER ABORT");
        cx.out.ok();
        return Ok(());
    }
    let plan = parse(&args[1..], now_us)?;
    if is_under_way {
        return Err("ERR FAILOVER already in progress.".into());
    }
    if cx.server.store.is_replica() {
        return Err("ERR FAILOVER is not valid when server is a replica.".into());
    }
    check(&replication.history.lock(), &plan)?;
    cx.server.suspension.extend(now_us, u64::MAX, false);
    replication.history.lock().ask_for_acks(&cx.worker.outbox);
    replication.role.lock().failover = Some(plan);
    replication.role.cancel_link();
    cx.out.ok();
    Ok(())
}

fn parse(mut words: Args<'_>, now_us: u64) -> Outcome<Failover> {
    let mut plan = Failover { target: None, deadline_us: None, is_forced: false, is_asking: false };
    while let Some(word) = words.split_off_first() {
        match (&*keyword(word), words) {
            (b"TIMEOUT", [ms, rest @ ..]) if plan.deadline_us.is_none() => {
                let ms = u64::try_from(integer(ms)?).ok().filter(|ms| *ms > 0);
                let ms = ms.ok_or("ERR FAILOVER timeout must be greater than 0")?;
                (plan.deadline_us, words) = (Some(now_us.saturating_add(ms.saturating_mul(1000))), rest);
            }
            (b"TO", [host, port, rest @ ..]) if plan.target.is_none() => {
                integer(port)?;
                (plan.target, words) = (Some(Address::parse(host, port).map_err(|_| NO_SUCH_REPLICA)?), rest);
            }
            (b"FORCE", _) if !plan.is_forced => plan.is_forced = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(plan)
}

const NO_SUCH_REPLICA: &str = "ERR FAILOVER target HOST and PORT is not a replica.";

fn check(history: &History, plan: &Failover) -> Outcome {
    let target =
        plan.target.as_ref().map(|target| history.replicas().find(|replica| replica.address == *target));
    Err(Error::new(match target {
        _ if history.replicas().next().is_none() => "ERR FAILOVER requires connected replicas.",
        _ if plan.is_forced && (target.is_none() || plan.deadline_us.is_none()) => {
            "ERR FAILOVER with force option requires both a timeout and target HOST and IP."
        }
        Some(None) => NO_SUCH_REPLICA,
        Some(Some(replica)) if replica.acked.is_none() => "ERR FAILOVER target replica is not online.",
        _ => return Ok(()),
    }))
}

/// Follows the target once it has the whole journal, or gives up if its time has passed.
pub fn step(server: &Server, keyspace: &mut Keyspace<'_>, outbox: &Outbox) {
    let replication = Replication::of(server);
    let Some(_permit) = server.keyspace_lock.enter_alone() else { return };
    let Some(plan) = replication.role.lock().failover.clone().filter(|plan| !plan.is_asking) else { return };
    let is_late = plan.deadline_us.is_some_and(|deadline_us| server.clock.monotonic_us() >= deadline_us);
    let mut history = replication.history.lock();
    let candidates = history
        .replicas()
        .filter(|replica| plan.target.as_ref().is_none_or(|target| replica.address == *target));
    let ready = candidates
        .filter(|replica| replica.acked == Some(history.backlog.end()))
        .map(|replica| replica.address.clone())
        .next();
    let Some(target) = ready.or(plan.target.clone().filter(|_| is_late && plan.is_forced)) else {
        history.ask_for_all_acks(outbox);
        drop(history);
        if is_late {
            abort(server, keyspace, outbox, "no replica caught up in time");
        }
        return;
    };
    history.stop_writing(server);
    drop(history);
    replication.role.lock().failover = Some(Failover { is_asking: true, ..plan });
    role::follow(server, keyspace, outbox, target);
    keyspace.finish();
}

/// Stays or becomes the primary again. The caller holds the whole keyspace.
pub fn abort(server: &Server, keyspace: &mut Keyspace<'_>, outbox: &Outbox, reason: &str) {
    tracing::warn!(reason, "the failover is given up");
    role::promote(server, keyspace, outbox);
    end(server, outbox);
}

/// Lets the writes that were held back go on. The caller holds the whole keyspace.
pub fn end(server: &Server, outbox: &Outbox) {
    if Replication::of(server).role.lock().failover.take().is_some() {
        server.suspension.end();
        server.clients.all().iter().for_each(|client| outbox.post(client, Mail::Resume));
    }
}
