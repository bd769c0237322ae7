//! One node's life in an elastic cluster.
//!
//! There is no leader. Any node that finds the map out of step with the registered nodes proposes the next
//! version, and etcd lets one of them win. Three threads share the work, so that none holds up another:
//!
//! - the *keeper* renews the lease, and moves the fencing deadline;
//! - the *watcher* says when something may have changed;
//! - the *coordinator* registers, reads, has the host adopt what it read, and proposes.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::etcd::{Access, Error, Etcd, LeaseId};
use crate::registry::Registry;
use crate::{Address, Node, SlotMap};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Renewals per lease. Each endpoint gets as long for an answer, so two silent ones cost no service.
const RENEWALS: u32 = 4;
/// The share of a lease for which a node serves. The rest allows for clocks that run at different speeds.
const SERVING_SHARE: f64 = 0.9;
/// What all calls but renewals may take: they wait for etcd's disks.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// For how many leases a new node tries to reach etcd.
const JOINING_LEASES: u32 = 2;

/// The server whose membership this is.
pub trait Host: Send + Sync + 'static {
    /// A monotonic clock.
    fn now_us(&self) -> u64;

    /// Moves the fencing deadline, from which on no slot is served. It must not block.
    fn serve_until(&self, deadline_us: u64);

    /// Returns once no slot is served but those of [`SlotMap::servable_by`].
    fn adopt(&self, map: &SlotMap, myself: &Node);
}

/// How a node takes part.
pub struct Terms {
    pub address: Address,
    /// The directory of the cluster's keys.
    pub prefix: String,
    /// Whole seconds.
    pub lease: Duration,
    /// Serve on when the lease cannot be renewed, until etcd says that it has ended.
    pub keep_serving: bool,
}

#[derive(Default)]
struct State {
    lease: Option<LeaseId>,
    has_news: bool,
    has_left: bool,
}

/// A node's place in the cluster.
pub struct Membership {
    host: Box<dyn Host>,
    registry: Registry,
    terms: Terms,
    state: Mutex<State>,
    news: Condvar,
}

impl Membership {
    /// Registers, enters the map, and starts the threads that keep it so.
    pub fn join(host: impl Host, access: Access, terms: Terms) -> Result<Arc<Membership>, Error> {
        let prefix = terms.prefix.trim_end_matches('/').into();
        let registry = Registry { etcd: Etcd::new(access, CALL_TIMEOUT)?, prefix };
        let (state, news) = Default::default();
        let membership = Arc::new(Membership { host: Box::new(host), registry, terms, state, news });
        let mut coordinator = Coordinator::new(membership.clone());
        let (keeper, watcher) = (membership.clone(), membership.clone());
        let joined = spawn("etcd-keeper", move || keeper.keep_lease())
            .and_then(|()| coordinator.enter())
            .and_then(|()| spawn("etcd-watcher", move || watcher.watch()))
            .and_then(|()| spawn("etcd-map", move || coordinator.run()));
        if joined.is_err() {
            // Should this fail too, the lease ends by itself.
            let _ = membership.resign();
        }
        joined.map(|()| membership)
    }

    /// Stops serving and hands all slots to the other nodes. Returns the map without this node.
    pub fn leave(&self) -> Result<SlotMap, Error> {
        self.resign()?;
        loop {
            let snapshot = self.registry.read()?;
            match snapshot.map.next(&snapshot.alive, None).filter(|_| snapshot.map_modified != 0) {
                Some(next) => self.registry.propose(&snapshot, &next)?,
                None => return Ok(snapshot.map),
            }
        }
    }

    fn resign(&self) -> Result<(), Error> {
        self.state.lock().has_left = true;
        self.give_up_lease().map_or(Ok(()), |lease| self.registry.etcd.revoke(lease))
    }

    /// Stops serving, and renewing the lease.
    fn give_up_lease(&self) -> Option<LeaseId> {
        let mut state = self.state.lock();
        self.host.serve_until(0);
        state.lease.take()
    }

    fn has_left(&self) -> bool {
        self.state.lock().has_left
    }

    fn tell_coordinator(&self) {
        self.state.lock().has_news = true;
        self.news.notify_one();
    }

    /// etcd counts a lease from when it gets the request, so counting from `asked_us` ends earlier.
    fn renewed(&self, lease: LeaseId, asked_us: u64, length: Duration) {
        let deadline_us = asked_us.saturating_add(length.mul_f64(SERVING_SHARE).as_micros() as u64);
        let state = self.state.lock();
        if state.lease == Some(lease) {
            self.host.serve_until(if self.terms.keep_serving { u64::MAX } else { deadline_us });
        }
    }

    fn ended(&self, lease: LeaseId) {
        let mut state = self.state.lock();
        if state.lease.take_if(|current| *current == lease).is_some() {
            self.host.serve_until(0);
            drop(state);
            tracing::warn!("the etcd lease has ended: joining again, with no keys");
            self.tell_coordinator();
        }
    }

    fn keep_lease(&self) {
        let (period, mut trouble) = (self.terms.lease / RENEWALS, Trouble::new("renew the etcd lease"));
        while !self.has_left() {
            let (lease, asked_us, started) = (self.state.lock().lease, self.host.now_us(), Instant::now());
            let renewal = lease
                .and_then(|lease| Some((lease, trouble.note(self.registry.etcd.keep_alive(lease, period))?)));
            match renewal {
                Some((lease, Some(length))) => {
                    self.renewed(lease, asked_us, length);
                    thread::sleep(period.saturating_sub(started.elapsed()));
                }
                Some((lease, None)) => self.ended(lease),
                None => thread::sleep(RETRY_PAUSE),
            }
        }
    }

    /// The coordinator reads everything anew each time, so it needs no event. However a watch ends, by
    /// compaction too, the next starts from the present. It is kept short, since a dead connection is silent.
    fn watch(&self) {
        let (Registry { etcd, prefix }, mut trouble) = (&self.registry, Trouble::new("watch etcd"));
        while !self.has_left() {
            let watched = etcd.revision(prefix).and_then(|seen| {
                self.tell_coordinator();
                etcd.watch(prefix, seen, self.terms.lease)
            });
            if trouble.note(watched).is_none() {
                thread::sleep(RETRY_PAUSE);
            }
        }
    }
}

struct Coordinator {
    membership: Arc<Membership>,
    myself: Option<Node>,
    /// The last map that the host adopted.
    map: SlotMap,
    map_missing_since: Option<Instant>,
}

impl Coordinator {
    fn new(membership: Arc<Membership>) -> Coordinator {
        Coordinator { membership, myself: None, map: SlotMap::default(), map_missing_since: None }
    }

    /// Waits for an etcd that is still starting, and not for one that refuses.
    fn enter(&mut self) -> Result<(), Error> {
        let (started, mut trouble) = (Instant::now(), Trouble::new("join the cluster"));
        loop {
            match self.reconcile() {
                Err(error @ Error::Unavailable { .. })
                    if started.elapsed() < self.membership.terms.lease * JOINING_LEASES =>
                {
                    trouble.note::<()>(Err(error));
                    thread::sleep(RETRY_PAUSE);
                }
                outcome => return outcome,
            }
        }
    }

    fn run(mut self) {
        let (membership, mut trouble) = (self.membership.clone(), Trouble::new("follow the slot map"));
        while !membership.has_left() {
            if trouble.note(self.reconcile()).is_none() {
                thread::sleep(RETRY_PAUSE);
                continue;
            }
            let mut state = membership.state.lock();
            membership.news.wait_while(&mut state, |state| !state.has_news);
            state.has_news = false;
        }
    }

    /// Returns once the host has adopted a map that needs no change.
    fn reconcile(&mut self) -> Result<(), Error> {
        let membership = self.membership.clone();
        while !membership.has_left() {
            let lease = membership.state.lock().lease;
            let Some((myself, lease)) = self.myself.clone().zip(lease) else {
                self.register()?;
                continue;
            };
            let snapshot = membership.registry.read()?;
            if !snapshot.alive.contains(&myself) {
                membership.ended(lease);
                continue;
            }
            if snapshot.map != self.map {
                self.map = snapshot.map.clone();
                membership.host.adopt(&self.map, &myself);
                self.map_missing_since = (snapshot.map_modified == 0).then(Instant::now);
            }
            // etcd has lost its data. Until their leases are over, others may serve by the map that it had.
            if self.map_missing_since.is_some_and(|since| since.elapsed() < membership.terms.lease) {
                thread::sleep(RETRY_PAUSE);
            } else if let Some(next) = snapshot.map.next(&snapshot.alive, Some(&myself)) {
                membership.registry.propose(&snapshot, &next)?;
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Starts over under a new id, since the slots of the old one may have been served by others.
    fn register(&mut self) -> Result<(), Error> {
        let Membership { host, registry, terms, state, .. } = &*self.membership;
        self.myself = None;
        self.membership.give_up_lease().map_or(Ok(()), |lease| registry.etcd.revoke(lease))?;
        let myself = Node::with_id(&rand::random::<[u8; 20]>(), terms.address.clone());
        host.adopt(&self.map, &myself);
        let asked_us = host.now_us();
        let (lease, length) = registry.etcd.grant(terms.lease)?;
        match &mut *state.lock() {
            State { has_left: true, .. } => return Ok(()),
            state => state.lease = Some(lease),
        }
        registry.register(&myself, lease)?;
        self.membership.renewed(lease, asked_us, length);
        tracing::info!(id = myself.id, address = %myself.address, lease_seconds = length.as_secs(), "registered in etcd");
        self.myself = Some(myself);
        Ok(())
    }
}

/// Logs when a task that is tried again and again starts to fail, and when it works again.
struct Trouble {
    task: &'static str,
    failing: bool,
}

impl Trouble {
    fn new(task: &'static str) -> Trouble {
        Trouble { task, failing: false }
    }

    fn note<T>(&mut self, outcome: Result<T, Error>) -> Option<T> {
        match (&outcome, std::mem::replace(&mut self.failing, outcome.is_err())) {
            (Err(error), false) => tracing::warn!(%error, "cannot {}", self.task),
            (Ok(_), true) => tracing::info!("can {} again", self.task),
            _ => {}
        }
        outcome.ok()
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let spawned = thread::Builder::new().name(name.into()).spawn(work);
    spawned.map(drop).map_err(|error| Error::Invalid(format!("cannot start a thread: {error}")))
}
