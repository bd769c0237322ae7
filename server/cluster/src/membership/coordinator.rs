//! The task that keeps the node registered, the host in step with the map, and the map in step with the nodes.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout_at};

use super::Host;
use super::retry::{FailureLog, RETRY_PAUSE};
use super::session::Session;
use crate::etcd::Error;
use crate::{Layout, Node, RuleBook};

/// For how many leases a new node tries to reach etcd.
const JOINING_LEASES: u32 = 2;
/// A node waits this long for each older one before it proposes, so that they do not all write the same.
const TURN: Duration = Duration::from_millis(15);

pub struct Coordinator {
    session: Arc<Session>,
    myself: Option<Node>,
    /// The last that the host adopted.
    layout: Layout,
    rules: RuleBook,
    /// It proposes nothing before this.
    silent_until: Instant,
}

impl Coordinator {
    pub fn new(session: Arc<Session>) -> Coordinator {
        let (layout, rules) = Default::default();
        Coordinator { session, myself: None, layout, rules, silent_until: Instant::now() }
    }

    /// Waits for an etcd that is still starting, and not for one that refuses.
    pub async fn enter(&mut self) -> Result<(), Error> {
        let (started, mut failures) = (Instant::now(), FailureLog::new("join the cluster"));
        loop {
            match self.reconcile().await {
                Err(error @ Error::Unavailable { .. })
                    if started.elapsed() < self.session.terms.lease * JOINING_LEASES =>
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
            match failures.note(self.reconcile().await) {
                Some(()) => self.session.news.notified().await,
                None => sleep(RETRY_PAUSE).await,
            }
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

    async fn adopt(&self, myself: &Node) -> Result<(), Error> {
        let (layout, myself) = (self.layout.clone(), myself.clone());
        self.tell_host(move |host| host.adopt_layout(&layout, &myself)).await
    }

    /// Returns once the host has adopted a map that needs no change.
    async fn reconcile(&mut self) -> Result<(), Error> {
        let (session, mut turn) = (self.session.clone(), None);
        while !session.has_left() {
            let lease = session.lease();
            let Some((myself, lease)) = self.myself.clone().zip(lease) else {
                self.register().await?;
                continue;
            };
            let snapshot = session.registry.read().await?;
            if snapshot.layout != self.layout && snapshot.layout.version <= self.layout.version {
                tracing::warn!("etcd has lost data: joining again, with no keys");
                (self.layout, self.myself) = (snapshot.layout, None);
                // Until their leases are over, others may serve by the map that etcd had.
                self.silent_until = Instant::now() + session.terms.lease;
                continue;
            }
            let Some(rank) = snapshot.alive.iter().position(|alive| alive.node == myself) else {
                session.ended(lease);
                continue;
            };
            if snapshot.rules != self.rules {
                let rules = snapshot.rules.clone();
                self.rules = rules.clone();
                self.tell_host(move |host| host.adopt_rules(&rules)).await?;
            }
            if snapshot.layout != self.layout {
                self.layout = snapshot.layout.clone();
                self.adopt(&myself).await?;
            }
            let profile = session.host.profile();
            if profile != snapshot.alive[rank].profile {
                session.registry.describe(&myself, &profile, lease).await?;
                continue;
            }
            let report = session.host.report();
            let Some(next) = snapshot.layout.next(&snapshot.alive, Some((&myself, &report))) else { break };
            let holds_clients = report.handed_over || !report.sent.is_empty();
            let wait = if holds_clients { Duration::ZERO } else { TURN * rank as u32 };
            let due = self.silent_until.max(*turn.get_or_insert(Instant::now() + wait));
            if holds_clients || Instant::now() >= due {
                turn = None;
                session.registry.propose(&snapshot, &next).await?;
            } else {
                // Either way, everything is read again.
                let _ = timeout_at(due, session.news.notified()).await;
            }
        }
        Ok(())
    }

    /// Starts over under a new id, since the slots of the old one may have been served by others.
    async fn register(&mut self) -> Result<(), Error> {
        let Session { host, registry, terms, .. } = &*self.session;
        self.myself = None;
        registry.revoke(self.session.give_up_lease()).await?;
        let myself = Node::with_id(&rand::random::<[u8; 20]>(), terms.address.clone());
        self.adopt(&myself).await?;
        let asked_us = host.now_us();
        let (lease, length) = registry.etcd.grant(terms.lease).await?;
        if !self.session.begin(lease) {
            return Ok(());
        }
        registry.register(&myself, &host.profile(), lease).await?;
        self.session.renewed(lease, asked_us, length);
        tracing::info!(id = myself.id, address = %myself.address, lease_seconds = length.as_secs(), "registered in etcd");
        self.myself = Some(myself);
        Ok(())
    }
}
