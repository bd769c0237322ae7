//! The task that keeps the node registered, the host in step with the map, and the map in step with the nodes.

use std::sync::Arc;
use std::time::Instant;

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::tenure::Tenure;
use super::trouble::{RETRY_PAUSE, Trouble};
use crate::etcd::Error;
use crate::{Node, SlotMap};

/// For how many leases a new node tries to reach etcd.
const JOINING_LEASES: u32 = 2;

pub struct Coordinator {
    tenure: Arc<Tenure>,
    myself: Option<Node>,
    /// The last map that the host adopted.
    map: SlotMap,
    map_missing_since: Option<Instant>,
}

impl Coordinator {
    pub fn new(tenure: Arc<Tenure>) -> Coordinator {
        Coordinator { tenure, myself: None, map: SlotMap::default(), map_missing_since: None }
    }

    /// Waits for an etcd that is still starting, and not for one that refuses.
    pub async fn enter(&mut self) -> Result<(), Error> {
        let (started, mut trouble) = (Instant::now(), Trouble::new("join the cluster"));
        loop {
            match self.reconcile().await {
                Err(error @ Error::Unavailable { .. })
                    if started.elapsed() < self.tenure.terms.lease * JOINING_LEASES =>
                {
                    trouble.note::<()>(Err(error));
                    sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub async fn run(mut self) {
        let mut trouble = Trouble::new("follow the slot map");
        loop {
            match trouble.note(self.reconcile().await) {
                Some(()) => self.tenure.news.notified().await,
                None => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// The host may take long, and the runtime's threads must go on renewing the lease.
    async fn adopt(&self, myself: &Node) -> Result<(), Error> {
        let (tenure, map, myself) = (self.tenure.clone(), self.map.clone(), myself.clone());
        let adopted = spawn_blocking(move || tenure.host.adopt(&map, &myself)).await;
        adopted.map_err(|error| match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => Error::Invalid("the node is shutting down".into()),
        })
    }

    /// Returns once the host has adopted a map that needs no change.
    async fn reconcile(&mut self) -> Result<(), Error> {
        let tenure = self.tenure.clone();
        while !tenure.has_left() {
            let lease = tenure.lease();
            let Some((myself, lease)) = self.myself.clone().zip(lease) else {
                self.register().await?;
                continue;
            };
            let snapshot = tenure.registry.read().await?;
            if !snapshot.alive.contains(&myself) {
                tenure.ended(lease);
                continue;
            }
            if snapshot.map != self.map {
                self.map = snapshot.map.clone();
                self.adopt(&myself).await?;
                self.map_missing_since = (snapshot.map_modified == 0).then(Instant::now);
            }
            // etcd has lost its data. Until their leases are over, others may serve by the map that it had.
            if self.map_missing_since.is_some_and(|since| since.elapsed() < tenure.terms.lease) {
                sleep(RETRY_PAUSE).await;
            } else if let Some(next) = snapshot.map.next(&snapshot.alive, Some(&myself)) {
                tenure.registry.propose(&snapshot, &next).await?;
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Starts over under a new id, since the slots of the old one may have been served by others.
    async fn register(&mut self) -> Result<(), Error> {
        let Tenure { host, registry, terms, .. } = &*self.tenure;
        self.myself = None;
        registry.revoke(self.tenure.give_up_lease()).await?;
        let myself = Node::with_id(&rand::random::<[u8; 20]>(), terms.address.clone());
        self.adopt(&myself).await?;
        let asked_us = host.now_us();
        let (lease, length) = registry.etcd.grant(terms.lease).await?;
        if !self.tenure.begin(lease) {
            return Ok(());
        }
        registry.register(&myself, lease).await?;
        self.tenure.renewed(lease, asked_us, length);
        tracing::info!(id = myself.id, address = %myself.address, lease_seconds = length.as_secs(), "registered in etcd");
        self.myself = Some(myself);
        Ok(())
    }
}
