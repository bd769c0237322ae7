//! What the tasks share, and the three that never wait for the host: the keeper, the asker and the watcher.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::retry::{FailureLog, RETRY_PAUSE};
use super::{Host, JoinOptions};
use crate::etcd::LeaseId;
use crate::registry::Registry;
use crate::{Failsafe, Node, PROMISE_US};

/// Renewals per lease. Each endpoint gets as long for an answer, so two silent ones cost no service.
const RENEWALS: u32 = 4;
/// Between two requests for confirmations.
const ASKING_PAUSE: Duration = Duration::from_micros(PROMISE_US / 8);
/// The share of a lease or a promise for which a node serves. The rest allows for clocks that run at different speeds.
const SERVING_SHARE: f64 = 0.9;

#[derive(Default)]
pub struct State {
    pub myself: Option<Node>,
    /// The lease under which it is registered.
    pub lease: Option<LeaseId>,
    /// As etcd has granted it, which may be more than was asked for.
    pub lease_length: Duration,
    renewed_us: u64,
    serves_until_us: u64,
    pub has_left: bool,
    pub failsafe: Failsafe,
    /// What etcd has last refused, until all is in step again.
    pub refusal: Option<String>,
    /// The slots of the primaries that the last proposal took out.
    pub orphaned_slots: usize,
}

impl State {
    pub fn reaches_etcd(&self, now_us: u64) -> bool {
        self.lease.is_some()
            && Duration::from_micros(now_us.saturating_sub(self.renewed_us)) < self.lease_length / 2
    }
}

/// A node's lease, and the host that serves by it.
pub struct Session {
    pub host: Box<dyn Host>,
    pub registry: Arc<Registry>,
    pub options: JoinOptions,
    /// Wakes the coordinator.
    pub news: Notify,
    pub state: Mutex<State>,
}

impl Session {
    pub fn new(host: Box<dyn Host>, registry: Arc<Registry>, options: JoinOptions) -> Session {
        let state = Mutex::new(State { lease_length: options.lease, ..State::default() });
        Session { host, registry, options, news: Notify::new(), state }
    }

    /// Stops serving, confirming and renewing, and gives up the node's id.
    pub fn end(&self) -> (Option<Node>, Option<LeaseId>) {
        let mut state = self.state.lock();
        (state.serves_until_us, state.failsafe) = Default::default();
        self.host.serve_until(0);
        (state.myself.take(), state.lease.take())
    }

    /// The other side counts from when it gets the request, so counting from `asked_us` ends earlier.
    fn serve_for(&self, state: &mut State, asked_us: u64, length: Duration) {
        let deadline_us = asked_us.saturating_add(length.mul_f64(SERVING_SHARE).as_micros() as u64);
        if !state.has_left {
            state.serves_until_us = state.serves_until_us.max(deadline_us);
            self.host.serve_until(if self.options.keep_serving { u64::MAX } else { state.serves_until_us });
        }
    }

    pub fn renewed(&self, lease: LeaseId, asked_us: u64, length: Duration) {
        let mut state = self.state.lock();
        if state.lease == Some(lease) {
            (state.renewed_us, state.lease_length) = (asked_us, length);
            self.serve_for(&mut state, asked_us, length);
        }
    }

    /// The node keeps its keys, since only the map can say that another has had its slots.
    pub fn lease_ended(&self, lease: LeaseId) {
        if self.state.lock().lease.take_if(|current| *current == lease).is_some() {
            tracing::warn!("the etcd lease has ended: registering again");
            self.news.notify_one();
        }
    }

    pub async fn keep_lease(self: Arc<Self>) {
        let mut failures = FailureLog::new("renew the etcd lease");
        loop {
            let (lease, period) = {
                let state = self.state.lock();
                (state.lease, state.lease_length / RENEWALS)
            };
            let Some(lease) = lease else {
                sleep(RETRY_PAUSE).await;
                continue;
            };
            let (asked_us, started) = (self.host.now_us(), Instant::now());
            match failures.note(self.registry.etcd.keep_alive(lease, period).await) {
                Some(Some(length)) => {
                    self.renewed(lease, asked_us, length);
                    sleep(period.saturating_sub(started.elapsed())).await;
                }
                Some(None) => self.lease_ended(lease),
                None => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// Serves on by the other nodes' word while etcd is out of reach.
    pub async fn ask_for_confirmations(self: Arc<Self>) {
        loop {
            sleep(ASKING_PAUSE).await;
            let (asked_us, state) = (self.host.now_us(), self.state.lock());
            let version = state
                .failsafe
                .kept_version()
                .filter(|_| !self.options.keep_serving && !state.reaches_etcd(asked_us));
            drop(state);
            if let Some(version) = version {
                let (session, length) = (self.clone(), Duration::from_micros(PROMISE_US));
                let serve = move || session.serve_for(&mut session.state.lock(), asked_us, length);
                self.host.ask_to_confirm(version, Box::new(serve));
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
                etcd.watch(prefix, seen, self.options.lease).await
            };
            if failures.note(watching.await).is_none() {
                sleep(RETRY_PAUSE).await;
            }
        }
    }
}
