//! The task that keeps the node registered, the host in step with the map, and the map in step with the nodes.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Host;
use super::retry::{FailureLog, RETRY_PAUSE};
use super::session::Session;
use crate::etcd::Error;
use crate::registry::Snapshot;
use crate::{Layout, Node, RuleBook, Seat, Shard};

/// For how many leases a new node tries to reach etcd.
const JOINING_LEASES: u32 = 2;
/// A node waits this long for each older one before it proposes, so that they do not all write the same.
const TURN: Duration = Duration::from_millis(15);
/// For finding out whether anything listens at a missing node's address.
const PROBE_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Coordinator {
    session: Arc<Session>,
    /// The last that the host adopted.
    layout: Layout,
    rules: RuleBook,
    /// It proposes nothing before this.
    silent_until: Instant,
}

impl Coordinator {
    pub fn new(session: Arc<Session>) -> Coordinator {
        let (layout, rules) = Default::default();
        Coordinator { session, layout, rules, silent_until: Instant::now() }
    }

    /// Waits for an etcd that is still starting, and not for one that refuses.
    pub async fn enter(&mut self) -> Result<(), Error> {
        let (started, mut failures) = (Instant::now(), FailureLog::new("join the cluster"));
        loop {
            match self.reconcile().await {
                Err(error @ (Error::Unavailable { .. } | Error::Abandoned(_)))
                    if started.elapsed() < self.session.options.lease * JOINING_LEASES =>
                {
                    failures.note::<()>(Err(error));
                    sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub async fn run(mut self) {
        let mut failures = FailureLog::new("follow the slot map");
        loop {
            let outcome = self.reconcile().await;
            let refusal = outcome.as_ref().err().filter(|error| !matches!(error, Error::Unavailable { .. }));
            self.session.state.lock().refusal = refusal.map(Error::to_string);
            if failures.note(outcome).is_none() {
                sleep(RETRY_PAUSE).await;
                continue;
            }
            let recheck_us = self.session.state.lock().failsafe.recheck_us.unwrap_or(u64::MAX);
            let patience = Duration::from_micros(recheck_us.saturating_sub(self.session.host.now_us()));
            let _ = timeout(patience, self.session.news.notified()).await;
        }
    }

    /// The host may take long, and the runtime's threads must go on renewing the lease.
    async fn tell_host(&self, tell: impl FnOnce(&dyn Host) + Send + 'static) -> Result<(), Error> {
        let session = self.session.clone();
        spawn_blocking(move || tell(&*session.host)).await.map_err(|error| match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => Error::Invalid("the node is shutting down".into()),
        })
    }

    /// Returns once the host has adopted a map in which this node has nothing to change.
    async fn reconcile(&mut self) -> Result<(), Error> {
        let (session, mut turn) = (self.session.clone(), None);
        loop {
            let snapshot = session.registry.read().await?;
            let myself = self.adopt(&snapshot).await?;
            let (lease, seat) =
                (session.state.lock().lease, Seat { node: myself.clone(), profile: session.host.profile() });
            let Some((_, rank)) =
                lease.zip(snapshot.registered.iter().position(|registered| *registered == seat))
            else {
                let is_listed = snapshot.registered.iter().any(|registered| registered.node == myself);
                lease.into_iter().filter(|_| !is_listed).for_each(|lease| session.lease_ended(lease));
                self.register(&snapshot, seat).await?;
                continue;
            };
            let (dead, report) = (dead_nodes(&snapshot).await, session.host.report());
            let holds_clients = report.handed_over || !report.sent.is_empty();
            let wait = if holds_clients { Duration::ZERO } else { TURN * rank as u32 };
            let due = self.silent_until.max(*turn.get_or_insert(Instant::now() + wait));
            let proposal = {
                let (mut state, layout) = (session.state.lock(), &snapshot.layout);
                let roll = (&*snapshot.registered, &*dead);
                let next = state.failsafe.next(layout, roll, (&myself, &report), session.host.now_us());
                let Some(next) = next else {
                    let is_stuck =
                        dead.is_empty() && layout.seats_besides(roll.0).count() == layout.seats().count();
                    return if is_stuck {
                        Err(Error::Abandoned(session.registry.prefix.clone()))
                    } else {
                        Ok(())
                    };
                };
                let orphaned =
                    layout.shards.iter().filter(|shard| next.seat(&shard.primary.node.id).is_none());
                state.orphaned_slots = orphaned.map(|Shard { slots, .. }| slots.len()).sum();
                let is_due = holds_clients || Instant::now() >= due;
                is_due.then_some(next).inspect(|_| state.failsafe.propose(snapshot.map_modified))
            };
            if let Some(next) = proposal {
                turn = None;
                session.registry.propose(&snapshot, &next).await?;
            } else {
                // Either way, everything is read again.
                let _ = timeout_at(due, session.news.notified()).await;
            }
        }
    }

    /// Has the host go by what was read, under a new id if others may have served the slots of the old one.
    async fn adopt(&mut self, snapshot: &Snapshot) -> Result<Node, Error> {
        let (session, layout) = (self.session.clone(), &snapshot.layout);
        let mut myself = session.state.lock().myself.clone();
        if *layout != self.layout && layout.version <= self.layout.version {
            tracing::warn!("etcd has lost data: joining again, with no keys");
            // Until their leases are over, others may serve by the map that etcd had.
            (myself, self.silent_until) = (None, Instant::now() + session.state.lock().lease_length);
        }
        let is_out =
            |node: &mut Node| self.layout.seat(&node.id).is_some() && layout.seat(&node.id).is_none();
        if myself.take_if(is_out).is_some() {
            tracing::warn!("the cluster has gone on without this node: joining again, with no keys");
        }
        let old_lease = myself.is_none().then(|| session.end().1);
        let myself = myself
            .unwrap_or_else(|| Node::with_id(&rand::random::<[u8; 20]>(), session.options.address.clone()));
        session.state.lock().myself = Some(myself.clone());
        if snapshot.rules != self.rules {
            let rules = snapshot.rules.clone();
            self.rules = rules.clone();
            self.tell_host(move |host| host.adopt_rules(&rules)).await?;
        }
        if *layout != self.layout || old_lease.is_some() {
            let (layout, myself) = (layout.clone(), myself.clone());
            self.layout = layout.clone();
            self.tell_host(move |host| host.adopt_layout(&layout, &myself)).await?;
        }
        session.state.lock().failsafe.adopt(layout, snapshot.map_modified, &myself);
        session.registry.revoke(old_lease.flatten()).await?;
        Ok(myself)
    }

    /// Also for a change of its profile. A new lease that is not taken up ends by itself.
    async fn register(&self, snapshot: &Snapshot, seat: Seat) -> Result<(), Error> {
        let Session { host, registry, options, state, .. } = &*self.session;
        let (asked_us, present) = (host.now_us(), state.lock().lease);
        if let Some(lease) = present {
            return registry.register(snapshot, &seat, lease).await.map(drop);
        }
        let (lease, length) = registry.etcd.grant(options.lease).await?;
        if registry.register(snapshot, &seat, lease).await? {
            state.lock().lease = Some(lease);
            self.session.renewed(lease, asked_us, length);
            let Node { id, address } = seat.node;
            tracing::info!(id, %address, lease_seconds = length.as_secs(), "registered in etcd");
        }
        Ok(())
    }
}

/// The nodes of the map that are not registered, and whose address another node has or nothing listens at.
async fn dead_nodes(Snapshot { layout, registered, .. }: &Snapshot) -> Vec<Node> {
    let probe = |Seat { node, .. }: &Seat| {
        let (node, is_replaced) =
            (node.clone(), registered.iter().any(|seat| seat.node.address == node.address));
        async move {
            let connecting =
                timeout(PROBE_TIMEOUT, TcpStream::connect((node.address.host.clone(), node.address.port)));
            let is_dead = is_replaced
                || matches!(connecting.await, Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused);
            is_dead.then_some(node)
        }
    };
    JoinSet::from_iter(layout.seats_besides(registered).map(probe))
        .join_all()
        .await
        .into_iter()
        .flatten()
        .collect()
}
