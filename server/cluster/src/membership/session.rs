//! What the three tasks share, and the two that never wait for the host: the keeper and the watcher.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::retry::{FailureLog, RETRY_PAUSE};
use super::{Host, Terms};
use crate::etcd::LeaseId;
use crate::registry::Registry;

/// Renewals per lease. Each endpoint gets as long for an answer, so two silent ones cost no service.
const RENEWALS: u32 = 4;
/// The share of a lease for which a node serves. The rest allows for clocks that run at different speeds.
const SERVING_SHARE: f64 = 0.9;

#[derive(Default)]
struct State {
    lease: Option<LeaseId>,
    has_left: bool,
}

/// A node's lease, and the host that serves by it.
pub struct Session {
    pub host: Box<dyn Host>,
    pub registry: Arc<Registry>,
    pub terms: Terms,
    /// Wakes the coordinator.
    pub news: Notify,
    state: Mutex<State>,
}

impl Session {
    pub fn new(host: Box<dyn Host>, registry: Arc<Registry>, terms: Terms) -> Session {
        Session { host, registry, terms, news: Notify::new(), state: Mutex::default() }
    }

    pub fn lease(&self) -> Option<LeaseId> {
        self.state.lock().lease
    }

    /// Takes up a new lease, unless the node has left.
    pub fn begin(&self, lease: LeaseId) -> bool {
        let mut state = self.state.lock();
        state.lease = (!state.has_left).then_some(lease);
        !state.has_left
    }

    /// Gives up the lease, and takes no other.
    pub fn resign(&self) -> Option<LeaseId> {
        self.state.lock().has_left = true;
        self.give_up_lease()
    }

    /// Stops serving, and renewing the lease.
    pub fn give_up_lease(&self) -> Option<LeaseId> {
        let mut state = self.state.lock();
        self.host.serve_until(0);
        state.lease.take()
    }

    pub fn has_left(&self) -> bool {
        self.state.lock().has_left
    }

    /// etcd counts a lease from when it gets the request, so counting from `asked_us` ends earlier.
    pub fn renewed(&self, lease: LeaseId, asked_us: u64, length: Duration) {
        let deadline_us = asked_us.saturating_add(length.mul_f64(SERVING_SHARE).as_micros() as u64);
        let state = self.state.lock();
        if state.lease == Some(lease) {
            self.host.serve_until(if self.terms.keep_serving { u64::MAX } else { deadline_us });
        }
    }

    pub fn ended(&self, lease: LeaseId) {
        let mut state = self.state.lock();
        if state.lease.take_if(|current| *current == lease).is_some() {
            self.host.serve_until(0);
            drop(state);
            tracing::warn!("the etcd lease has ended: joining again, with no keys");
            self.news.notify_one();
        }
    }

    pub async fn keep_lease(self: Arc<Self>) {
        let (period, mut failures) = (self.terms.lease / RENEWALS, FailureLog::new("renew the etcd lease"));
        loop {
            let Some(lease) = self.lease() else {
                sleep(RETRY_PAUSE).await;
                continue;
            };
            let (asked_us, started) = (self.host.now_us(), Instant::now());
            match failures.note(self.registry.etcd.keep_alive(lease, period).await) {
                Some(Some(length)) => {
                    self.renewed(lease, asked_us, length);
                    sleep(period.saturating_sub(started.elapsed())).await;
                }
                Some(None) => self.ended(lease),
                None => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// The coordinator reads everything anew each time, so it needs no event. However a watch ends, by
    /// compaction too, the next starts from the present. It is kept short, since a dead connection is silent.
    pub async fn watch(self: Arc<Self>) {
        let (Registry { etcd, prefix }, mut failures) = (&*self.registry, FailureLog::new("watch etcd"));
        let mut last_seen = None;
        loop {
            let watching = async {
                let earlier = last_seen.take();
                let seen = *last_seen.insert(etcd.revision(prefix).await?);
                if earlier != Some(seen) {
                    self.news.notify_one();
                }
                etcd.watch(prefix, seen, self.terms.lease).await
            };
            if failures.note(watching.await).is_none() {
                sleep(RETRY_PAUSE).await;
            }
        }
    }
}
