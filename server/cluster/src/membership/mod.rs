//! One node's life in an elastic cluster.
//!
//! There is no leader. Any node that finds the map out of step with the registered nodes proposes the next
//! version, and etcd lets one of them win. Four tasks share the work, so that none holds up another:
//!
//! - the *keeper* renews the lease, and moves the fencing deadline;
//! - the *asker* moves it by the other nodes' word while etcd is out of reach: see [`Failsafe`](crate::Failsafe);
//! - the *watcher* says when something may have changed;
//! - the *coordinator* registers, reads, has the host adopt what it read, and proposes.

mod coordinator;
mod retry;
mod session;

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::task::AbortHandle;

use crate::etcd::{Access, Client, Error};
use crate::registry::Registry;
use crate::{Address, Layout, Node, Profile, Report, RuleBook};
use coordinator::Coordinator;
use session::Session;

/// What all calls but renewals may take: they wait for etcd's disks.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);

/// The server whose membership this is.
pub trait Host: Send + Sync + 'static {
    /// A monotonic clock.
    fn now_us(&self) -> u64;

    /// Moves the fencing deadline, from which on no slot is served. It must not block.
    fn serve_until(&self, deadline_us: u64);

    /// Returns once no slot is served but those of [`Layout::servable_by`]. It may block.
    fn adopt_layout(&self, layout: &Layout, myself: &Node);

    /// Has every other node of the adopted map asked to [`Membership::confirm`] this version, and calls `then` once
    /// all have. It must not block.
    fn ask_to_confirm(&self, version: u64, then: Box<dyn FnOnce() + Send>);

    /// It may block.
    fn adopt_rules(&self, rules: &RuleBook);

    /// Asked before each proposal, like the next. It must not block.
    fn profile(&self) -> Profile;

    fn report(&self) -> Report;
}

/// How a node takes part.
pub struct JoinOptions {
    pub address: Address,
    /// The directory of the cluster's keys.
    pub prefix: String,
    /// Whole seconds.
    pub lease: Duration,
    /// Serve on when the lease cannot be renewed, whatever the other nodes say.
    pub keep_serving: bool,
}

/// How things stand between a node and etcd.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// Its lease was renewed a short while ago.
    pub reaches_etcd: bool,
    /// As etcd has granted it.
    pub lease: Duration,
    /// Why the map cannot be kept in step with the nodes, although etcd answers.
    pub refusal: Option<String>,
    /// The slots that stay with dead nodes for that reason.
    pub stuck_slots: usize,
}

/// A node's place in the cluster.
pub struct Membership {
    registry: Arc<Registry>,
    /// Only the tasks own the host, so the host may own this.
    session: Weak<Session>,
    tasks: [AbortHandle; 4],
}

impl Membership {
    /// Registers, and leaves tasks on the runtime that keep the node in the map. They drop `host` when the node
    /// leaves or the runtime ends.
    pub async fn join(
        host: impl Host,
        access: Access,
        options: JoinOptions,
    ) -> Result<Arc<Membership>, Error> {
        let prefix = options.prefix.trim_end_matches('/').into();
        let registry = Arc::new(Registry { etcd: Client::new(access, CALL_TIMEOUT)?, prefix });
        let session = Arc::new(Session::new(Box::new(host), registry.clone(), options));
        let keeper = tokio::spawn(session.clone().keep_lease());
        let mut coordinator = Coordinator::new(session.clone());
        if let Err(error) = coordinator.enter().await {
            keeper.abort();
            // Should this fail too, the lease ends by itself.
            let _ = registry.revoke(session.end().1).await;
            return Err(error);
        }
        let (asker, watcher) = (session.clone().ask_for_confirmations(), session.clone().watch());
        let tasks = [keeper, tokio::spawn(asker), tokio::spawn(watcher), tokio::spawn(coordinator.run())];
        let tasks = tasks.map(|task| task.abort_handle());
        Ok(Arc::new(Membership { registry, session: Arc::downgrade(&session), tasks }))
    }

    /// Says that the host's profile or report has changed.
    pub fn nudge(&self) {
        self.session.upgrade().into_iter().for_each(|session| session.news.notify_one());
    }

    /// Says whether this node keeps to that version of the map. If so, it leaves the `asker` in it for a while.
    pub fn confirm(&self, asker: &str, version: u64) -> bool {
        let Some(session) = self.session.upgrade() else { return false };
        let mut state = session.state.lock();
        !state.has_left && state.failsafe.confirm(asker, version, session.host.now_us())
    }

    pub fn status(&self) -> Status {
        let Some(session) = self.session.upgrade() else { return Status::default() };
        let state = session.state.lock();
        Status {
            reaches_etcd: state.reaches_etcd(session.host.now_us()),
            lease: state.lease_length,
            refusal: state.refusal.clone(),
            stuck_slots: state.refusal.as_ref().map_or(0, |_| state.orphaned_slots),
        }
    }

    /// Has `edit` make the next version of the cluster's rules, if it has one, and returns the latest.
    pub async fn edit_rules(&self, edit: impl Fn(&RuleBook) -> Option<RuleBook>) -> Result<RuleBook, Error> {
        loop {
            let snapshot = self.registry.read().await?;
            let Some(next) = edit(&snapshot.rules) else { return Ok(snapshot.rules) };
            if self.registry.propose_rules(&snapshot, &next).await? {
                return Ok(next);
            }
        }
    }

    /// Stops serving and leaves what slots it has to the other nodes. Returns the map without this node.
    pub async fn leave(&self) -> Result<Layout, Error> {
        let resign = |session: Arc<Session>| {
            session.state.lock().has_left = true;
            session.end()
        };
        let (myself, lease) = self.session.upgrade().map(resign).unwrap_or_default();
        self.tasks.iter().for_each(AbortHandle::abort);
        self.registry.revoke(lease).await?;
        loop {
            let snapshot = self.registry.read().await?;
            let (layout, registered) = (&snapshot.layout, &snapshot.registered);
            // Whether others that are missing have stopped is for those that stay to judge.
            let all = registered.iter().chain(layout.seats_besides(registered));
            let others: Vec<_> = all.filter(|seat| Some(&seat.node) != myself.as_ref()).cloned().collect();
            match layout.next(&others, None).filter(|_| layout.seats_besides(&others).next().is_some()) {
                Some(next) => self.registry.propose(&snapshot, &next).await?,
                None => return Ok(snapshot.layout),
            }
        }
    }
}
