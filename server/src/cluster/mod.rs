//! Cluster mode: Redis Cluster's protocol, over a fixed list of nodes or membership in etcd.

mod commands;
mod handover;
mod identity;
mod options;
mod ownership;
mod peers;
mod routing;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub use commands::FAMILIES;
use handover::Steward;
use herdless_cluster::{Membership, Node, SlotMap, SlotSet};
use herdless_store::Keyspace;
use options::Options;
pub use options::SETTINGS;
use ownership::Ownership;
use parking_lot::Mutex;
use peers::Peers;
use routing::Member;

use crate::clients::client::Client;
use crate::config::Settings;
use crate::engine::{Capability, Context, Core, Report};
use crate::platform::StartError;
use crate::platform::control_plane::ControlLink;
use crate::platform::threads::Threads;

/// How long a node that leaves waits for etcd.
const LEAVING_PATIENCE: Duration = Duration::from_secs(3);
/// How long it then gives the workers to redirect the clients that wait.
const PARTING_PATIENCE: Duration = Duration::from_millis(500);
const PARTING_CHECK: Duration = Duration::from_millis(20);

/// An elastic cluster's size is not known at the start. This many descriptors are kept for its peers and etcd.
const ELASTIC_DESCRIPTORS: usize = 128;

/// What all threads share. It is empty on a single server.
#[derive(Default)]
pub struct Cluster {
    member: OnceLock<Arc<Member>>,
    /// Taken when the node leaves, since it holds the server.
    elastic: Mutex<Option<Elastic>>,
}

struct Elastic {
    membership: Arc<Membership>,
    steward: Arc<Steward>,
    control: ControlLink,
}

/// The file descriptors that cluster mode may need at once.
pub fn descriptors(settings: &Settings) -> usize {
    let options = Options::of(settings);
    if options.etcd_endpoints.is_empty() { options.nodes.len() } else { ELASTIC_DESCRIPTORS }
}

impl Cluster {
    /// Called once the workers run, before connections are accepted.
    pub fn join(
        &self,
        server: &Arc<Core>,
        control: &ControlLink,
        threads: &mut Threads,
    ) -> Result<(), StartError> {
        let settings = server.settings();
        options::check(&settings)?;
        match (&Options::of(&settings).nodes[..], &Options::of(&settings).etcd_endpoints[..]) {
            ([], []) => Ok(()),
            (_, []) => self.join_fixed(server, control),
            ([], _) => self.join_elastic(server, control, threads),
            _ => Err("cluster-nodes and cluster-etcd exclude each other".to_owned().into()),
        }
    }

    /// Has commands routed from now on.
    fn enrol(&self, server: &Core, ownership: Ownership, control: &ControlLink) -> &Arc<Member> {
        let member =
            self.member.get_or_init(|| Arc::new(Member { ownership, peers: Peers::new(control.clone()) }));
        self.take_settings(&server.settings());
        server.router.get_or_init(|| member.clone());
        member
    }

    fn join_fixed(&self, server: &Arc<Core>, control: &ControlLink) -> Result<(), StartError> {
        let settings = server.settings();
        let myself = Node::fixed(identity::find_in_list(&settings)?);
        let map = SlotMap::fixed(&Options::of(&settings).nodes);
        let slots = map.servable_by(&myself);
        tracing::info!(address = %myself.address, nodes = map.members.len(), slots = slots.len(), "joined a fixed cluster");
        let dropped = keep_only(server, &slots);
        if dropped > 0 {
            tracing::warn!(
                dropped,
                "dropped the snapshot's keys that are not in this node's slots of database 0"
            );
        }
        let member = self.enrol(server, Ownership::new(map.clone(), myself.clone()), control);
        member.peers.follow(&map, &myself);
        member.ownership.set_served(&slots, true);
        member.ownership.serve_until(u64::MAX);
        Ok(())
    }

    fn join_elastic(
        &self,
        server: &Arc<Core>,
        control: &ControlLink,
        threads: &mut Threads,
    ) -> Result<(), StartError> {
        let settings = server.settings();
        let (access, terms) = Options::of(&settings).for_etcd(identity::announced(&settings)?)?;
        let dropped = keep_only(server, &SlotSet::default());
        if dropped > 0 {
            tracing::warn!(dropped, "starting empty: other nodes may have served the snapshot's keys since");
        }
        let unregistered = Ownership::new(SlotMap::default(), Node::fixed(terms.address.clone()));
        let steward = Steward::start(server, self.enrol(server, unregistered, control), threads)?;
        let membership =
            Membership::join_on(control.0.clone(), handover::AsHost(steward.clone()), access, terms)
                .map_err(|error| format!("cannot join the cluster: {error}"))?;
        *self.elastic.lock() = Some(Elastic { membership, steward, control: control.clone() });
        Ok(())
    }
}

/// Drops what a snapshot brought besides `slots` of database 0, and counts it.
fn keep_only(server: &Arc<Core>, slots: &SlotSet) -> usize {
    let (mut keyspace, _) = server.keyspace(None);
    let entries = |keyspace: &mut Keyspace<'_>| -> usize {
        server.store.databases().map(|db| keyspace.size(db)).map(|size| size.keys + size.hidden).sum()
    };
    let (permit, before) = (server.keyspace_lock.enter_alone(), entries(&mut keyspace));
    server.store.databases().filter(|db| *db != 0 || slots.is_empty()).for_each(|db| keyspace.flush(db));
    drop(permit);
    handover::drop_slots(server, &mut keyspace, &(SlotSet::all() - slots));
    before.saturating_sub(entries(&mut keyspace))
}

impl Capability for Cluster {
    fn report(&self, section: &str, _: &mut Context<'_>, report: &mut Report) {
        if section == "Cluster" {
            report.field("cluster_enabled", u8::from(self.member.get().is_some()));
        }
    }

    fn take_settings(&self, settings: &Settings) {
        self.member
            .get()
            .into_iter()
            .for_each(|member| member.peers.set_login(options::peer_login(settings)));
    }

    /// Leaves an elastic cluster. It takes no permit, so a command may call it.
    fn prepare_to_stop(&self, server: &Core) {
        let Some(Elastic { membership, steward, control }) = self.elastic.lock().take() else { return };
        steward.retire();
        let left =
            control.wait(async move { tokio::time::timeout(LEAVING_PATIENCE, membership.depart()).await });
        let left = left.and_then(Result::ok).ok_or_else(|| "etcd does not answer".to_owned());
        match left.and_then(|map| map.map_err(|error| error.to_string())) {
            Ok(map) => {
                tracing::info!("handed all slots over");
                let ownership = &steward.member.ownership;
                ownership.set_view(map, ownership.view().myself.clone());
            }
            Err(error) => tracing::warn!(error, "the slots will move only once the etcd lease has ended"),
        }
        handover::reroute_clients(server);
        let started = Instant::now();
        let is_unanswered = |client: &Arc<Client>| client.has_mail() || client.activity.lock().paused;
        loop {
            let answered = !server.clients.all().iter().any(is_unanswered);
            // A worker sends its replies a moment after it has shown that it has them.
            std::thread::sleep(PARTING_CHECK);
            if answered || started.elapsed() >= PARTING_PATIENCE {
                break;
            }
        }
    }
}
