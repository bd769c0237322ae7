//! Cluster mode: Redis Cluster's protocol, over a fixed list of nodes or membership in etcd.

mod commands;
mod handover;
mod identity;
mod options;
mod ownership;
mod peers;
mod routing;

use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use herdless_cluster::{Membership, Node, SlotMap, SlotSet};

pub use commands::FAMILIES;
use handover::Steward;
pub use options::{Options, SETTINGS};
use ownership::Ownership;

use crate::config::Settings;
use crate::engine::Context;
use crate::observe::info::Report;
use crate::{Server, StartError};

/// How long a node that leaves waits for etcd.
const LEAVING_PATIENCE: Duration = Duration::from_secs(3);
/// How long it then gives the workers to redirect the clients that wait.
const PARTING_PATIENCE: Duration = Duration::from_millis(500);
const PARTING_CHECK: Duration = Duration::from_millis(20);

/// What all threads share. It is empty on a single server.
#[derive(Default)]
pub struct Cluster {
    ownership: OnceLock<Ownership>,
    elastic: OnceLock<(Arc<Membership>, Arc<Steward>)>,
    peers: peers::Peers,
}

impl Server {
    pub(crate) fn mode(&self) -> &'static str {
        if self.cluster.ownership.get().is_some() { "cluster" } else { "standalone" }
    }

    /// Called once the workers run, before connections are accepted.
    pub(crate) fn join_cluster(&'static self) -> Result<(), StartError> {
        let settings = self.settings();
        options::check(&settings)?;
        match (&settings.cluster.nodes[..], &settings.cluster.etcd_endpoints[..]) {
            ([], []) => Ok(()),
            (_, []) => self.join_fixed(&settings),
            ([], _) => self.join_elastic(&settings),
            _ => Err("cluster-nodes and cluster-etcd exclude each other".to_owned().into()),
        }
    }

    fn join_fixed(&'static self, settings: &Settings) -> Result<(), StartError> {
        let myself = Node::fixed(identity::find_in_list(settings)?);
        let map = SlotMap::fixed(&settings.cluster.nodes);
        let slots = map.servable_by(&myself);
        tracing::info!(address = %myself.address, nodes = map.members.len(), slots = slots.len(), "joined a fixed cluster");
        let dropped = self.keep_only(&slots);
        if dropped > 0 {
            tracing::warn!(
                dropped,
                "dropped the snapshot's keys that are not in this node's slots of database 0"
            );
        }
        self.cluster.peers.follow(self, &map, &myself);
        let ownership = self.cluster.ownership.get_or_init(|| Ownership::new(map, myself));
        ownership.set_served(&slots, true);
        ownership.serve_until(u64::MAX);
        Ok(())
    }

    fn join_elastic(&'static self, settings: &Settings) -> Result<(), StartError> {
        let (access, terms) = settings.cluster.for_etcd(identity::announced(settings)?)?;
        let dropped = self.keep_only(&SlotSet::default());
        if dropped > 0 {
            tracing::warn!(dropped, "starting empty: other nodes may have served the snapshot's keys since");
        }
        let unregistered = Ownership::new(SlotMap::default(), Node::fixed(terms.address.clone()));
        let steward = Steward::start(self, self.cluster.ownership.get_or_init(|| unregistered))?;
        let membership = Membership::join(handover::AsHost(steward.clone()), access, terms)
            .map_err(|error| format!("cannot join the cluster: {error}"))?;
        self.cluster.elastic.get_or_init(|| (membership, steward));
        Ok(())
    }

    /// Drops what a snapshot brought besides `slots` of database 0, and counts it.
    fn keep_only(&'static self, slots: &SlotSet) -> usize {
        let (mut keyspace, _) = self.keyspace(None);
        let entries = |keyspace: &mut herdless_store::Keyspace<'_>| -> usize {
            self.store.databases().map(|db| keyspace.size(db)).map(|size| size.keys + size.hidden).sum()
        };
        let (permit, before) = (self.keyspace_lock.enter_alone(), entries(&mut keyspace));
        self.store.databases().filter(|db| *db != 0 || slots.is_empty()).for_each(|db| keyspace.flush(db));
        drop(permit);
        self.drop_slots(&mut keyspace, &(SlotSet::all() - slots));
        before.saturating_sub(entries(&mut keyspace))
    }

    /// Called before the process ends. It takes no permit, so a command may call it.
    pub(crate) fn leave_cluster(&'static self) {
        let Some((membership, steward)) = self.cluster.elastic.get() else { return };
        steward.retire();
        let (done, outcome) = mpsc::channel();
        let left = crate::spawn("leaving", move || drop(done.send(membership.leave())))
            .map_err(|error| error.to_string())
            .and_then(|()| {
                outcome.recv_timeout(LEAVING_PATIENCE).map_err(|_| "etcd does not answer".to_owned())
            })
            .and_then(|map| map.map_err(|error| error.to_string()));
        match left {
            Ok(map) => {
                tracing::info!("handed all slots over");
                steward.ownership.set_view(map, steward.ownership.view().myself.clone());
            }
            Err(error) => tracing::warn!(error, "the slots will move only once the etcd lease has ended"),
        }
        self.reroute_clients(&self.keyspace(None).1);
        let started = Instant::now();
        let is_unanswered =
            |client: &Arc<crate::clients::client::Client>| client.has_mail() || client.activity.lock().paused;
        loop {
            let answered = !self.clients.all().iter().any(is_unanswered);
            // A worker sends its replies a moment after it has shown that it has them.
            std::thread::sleep(PARTING_CHECK);
            if answered || started.elapsed() >= PARTING_PATIENCE {
                break;
            }
        }
    }
}

pub fn info(cx: &mut Context<'_>, report: &mut Report) {
    report.field("cluster_enabled", u8::from(cx.server.cluster.ownership.get().is_some()));
}
