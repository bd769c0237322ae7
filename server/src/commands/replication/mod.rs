//! The commands of replication.

mod failover;
mod handshake;
pub mod report;

use crate::config::replication::parse_primary;
use crate::exec::wait::{Awaited, blocking};
use crate::exec::{Args, Category, Command, Context, Family, Flags, Outcome, args};
use crate::replication::primary::acks::Need;
use crate::replication::role;
use crate::replication::role::LinkState;

const CHANGES_ROLE: Flags = flags!(ADMIN | NO_SCRIPT | WHILE_SYNCING | STALE | WHOLE_KEYSPACE);
const SYNCS: Flags = flags!(ADMIN | NO_SCRIPT | NO_MULTI | WHOLE_KEYSPACE);

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", category: Category::empty(), commands: &[
    Command::new("replicaof", 3, replicaof, CHANGES_ROLE, &[])
        .doc("<host port | NO ONE>", "Follows a Redis, Valkey or herdless, whose keys replace all that are here; or becomes a primary."),
    Command::new("slaveof", 3, replicaof, CHANGES_ROLE, &[]).doc("<host port | NO ONE>", "The older name of REPLICAOF."),
    Command::new("role", 1, report::role, flags!(NO_SCRIPT | LOADING | STALE | FAST), &[])
        .category(Category::ADMIN.union(Category::DANGEROUS)).doc("", "Says whether this is a primary or a replica, and how far each has come."),
    Command::new("wait", 3, wait, flags!(BLOCKING), &[]).category(Category::CONNECTION)
        .doc("numreplicas timeout", "Waits until so many replicas have the writes so far, and counts those that do.")
        .tips("request_policy:all_shards response_policy:agg_min"),
    Command::new("failover", -1, failover::failover, CHANGES_ROLE, &[])
        .doc("[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]", "Swaps roles with a replica, losing no write."),
    Command::new("replconf", -1, handshake::replconf, flags!(ADMIN | NO_SCRIPT | LOADING | STALE | ALLOW_BUSY), &[])
        .doc("[option value [option value ...]]", "Sent by replicas, to introduce themselves and to acknowledge."),
    Command::new("psync", -3, handshake::psync, SYNCS, &[]).doc("replicationid offset [FAILOVER]", "Sent by a replica, to be fed."),
    Command::new("sync", 1, handshake::sync, SYNCS, &[]).doc("", "Sent by `redis-cli --rdb`, to get a dump."),
]};

pub fn refuse_in_cluster(cx: &Context<'_>, command: &str) -> Outcome {
    match cx.server.cluster.get() {
        Some(_) => Err(format!("ERR {command} not allowed in cluster mode.").into()),
        None => Ok(()),
    }
}

fn replicaof(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    refuse_in_cluster(cx, "REPLICAOF")?;
    let wanted = parse_primary(args[1], args[2]).map_err(|reason| format!("ERR {reason}"))?;
    let mut role = cx.server.replication.role.lock();
    if role.failover.is_some() {
        return Err("ERR REPLICAOF not allowed while failing over.".into());
    }
    let is_following = role.primary == wanted && role.link != LinkState::Stopped;
    // Sentinel names its connections so. Anyone else may only mean to detach a copy.
    if wanted.is_none() && cx.session.client.identity.lock().name.starts_with("sentinel-") {
        role.replaces_primary_of = Some(cx.server.replication.role.generation());
    }
    drop(role);
    match wanted {
        None => role::promote(&cx.server.replication, cx.keyspace, cx.worker.permit()),
        Some(_) if is_following => {
            cx.out.status("OK Already connected to specified master");
            return Ok(());
        }
        Some(primary) => role::follow(&cx.server.replication, cx.keyspace, cx.worker.permit(), primary, None),
    }
    cx.worker.refresh_settings();
    cx.ok()
}

fn wait(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if cx.server.store.is_replica() {
        return Err("ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is \
            configured to be writable (which is not the default) writes to replicas are just local and are not propagated."
            .into());
    }
    let (replicas, timeout_ms) = (args::integer(args[1])?, args::timeout_ms(args[2], cx.keyspace.unix_ms())?);
    let mut history = cx.server.replication.history.lock();
    let quorum = history.await_writes(Need::Any(replicas.max(0) as usize), &cx.worker.outbox);
    if blocking::may_block(cx) && history.add_waiter(&cx.session.client, &quorum) {
        cx.session.begin_wait(Awaited::Replicas(quorum), blocking::deadline_us(cx, timeout_ms));
    } else {
        cx.out.count(history.count(&quorum));
    }
    Ok(())
}
