//! `FAILOVER`: swapping roles with a replica.
//!
//! ```text
//! hold back writes -> a replica has them all -> follow it, asking it to take over -> let writes go, to get READONLY
//! ```

use herdless_store::Keyspace;

use super::{Replication, role};
use crate::config::replication::Address;
use crate::shared::gate::Reason;
use crate::shared::keyspace_lock::Permit;
use crate::shared::outbox::Outbox;

#[derive(Clone)]
pub struct Failover {
    pub target: Option<Address>,
    pub deadline_us: Option<u64>,
    pub is_forced: bool,
    /// This server follows the target already, and is asking it to take over.
    pub is_asking: bool,
}

/// Follows the target once it has the whole journal, or gives up if its time has passed.
pub fn step(replication: &Replication, keyspace: &mut Keyspace<'_>, outbox: &Outbox) {
    let Some(permit) = replication.shared.keyspace_lock.enter_alone() else { return };
    let Some(plan) = replication.role.lock().failover.clone().filter(|plan| !plan.is_asking) else { return };
    let is_late =
        plan.deadline_us.is_some_and(|deadline_us| replication.shared.clock.monotonic_us() >= deadline_us);
    let mut history = replication.history.lock();
    let candidates = history
        .herdless_replicas()
        .filter(|replica| plan.target.as_ref().is_none_or(|target| replica.address == *target));
    let ready = candidates
        .filter(|replica| replica.acked == Some(history.backlog.end()))
        .map(|replica| replica.address.clone())
        .next();
    let Some(target) = ready.or(plan.target.clone().filter(|_| is_late && plan.is_forced)) else {
        history.ask_for_all_acks(outbox);
        drop(history);
        if is_late {
            abort(replication, keyspace, &permit, "no replica caught up in time");
        }
        return;
    };
    history.stop_writing();
    drop(history);
    replication.role.lock().failover = Some(Failover { is_asking: true, ..plan });
    role::follow(replication, keyspace, &permit, target, None);
    keyspace.finish();
}

/// Stays or becomes the primary again.
pub fn abort(replication: &Replication, keyspace: &mut Keyspace<'_>, permit: &Permit, reason: &str) {
    tracing::warn!(reason, "the failover is given up");
    role::promote(replication, keyspace, permit);
    end(replication, permit);
}

/// Lets the writes that were held back go on.
pub fn end(replication: &Replication, _: &Permit) {
    if replication.role.lock().failover.take().is_some() {
        replication.shared.open_gate(Reason::Failover);
    }
}
