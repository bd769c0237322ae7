//! Cluster mode: Redis Cluster's protocol, over a fixed list of nodes or membership in etcd.
//!
//! ```text
//! etcd -> steward/: this node's role and slots -> ownership -> routing: is this command served here?
//!            |                    \
//!         moves/: slots on their way    replication: following, and being followed
//! ```
//!
//! Locks are taken in this order: the keyspace, the holdings, shards, and then the tap or those of replication.

pub mod identity;
pub mod member;
pub mod moves;
pub mod ownership;
pub mod peers;
pub mod rules;
pub mod steward;

use std::sync::{Arc, OnceLock};

use self::member::Member;
use self::steward::{Steward, cleaning, leaving};
pub use crate::commands::cluster::FAMILIES;
use crate::config::cluster::Options;
pub use crate::config::cluster::SETTINGS;
use crate::config::{Settings, cluster as options};
use crate::exec::session::Session;
use crate::exec::{Capability, Context, Report, Server};
use crate::platform::StartError;
use crate::platform::control_plane::ControlLink;
use crate::platform::threads::Threads;
use herdless_cluster::{Layout, Membership, Node, SlotMap, SlotSet};
use herdless_store::Keyspace;

/// An elastic cluster's size is not known at the start. This many descriptors are kept for its peers and etcd.
const ELASTIC_DESCRIPTORS: usize = 128;

/// What all threads share. It is empty on a single server.
#[derive(Default)]
pub struct Cluster {
    pub member: OnceLock<Arc<Member>>,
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
        server: &Arc<Server>,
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

    /// Moves an elastic node's keys to the nodes that stay, while it goes on serving. The caller holds no permit.
    pub fn hand_keys_over(&self, server: &Server) {
        self.member.get().into_iter().for_each(|member| leaving::drain(server, member));
    }

    /// Has commands routed from now on.
    fn enrol(&self, server: &Server, layout: Layout, myself: Node, control: &ControlLink) -> &Arc<Member> {
        let member =
            self.member.get_or_init(|| Arc::new(Member::new(&server.settings(), layout, myself, control)));
        server.router.get_or_init(|| member.clone());
        member
    }

    fn join_fixed(&self, server: &Arc<Server>, control: &ControlLink) -> Result<(), StartError> {
        let settings = server.settings();
        let myself = Node::fixed(identity::find_in_list(&settings)?);
        let mut layout = Layout::from(SlotMap::fixed(&Options::of(&settings).nodes));
        for shard in layout.shards.iter_mut().filter(|_| Options::of(&settings).uses_tls) {
            shard.primary.profile.tls_port = Some(shard.primary.node.address.port);
        }
        let slots = layout.servable_by(&myself);
        tracing::info!(address = %myself.address, nodes = layout.shards.len(), slots = slots.len(), "joined a fixed cluster");
        let dropped = keep_only(server, &slots);
        if dropped > 0 {
            tracing::warn!(
                dropped,
                "dropped the snapshot's keys that are not in this node's slots of database 0"
            );
        }
        let member = self.enrol(server, layout, myself, control);
        member.peers.follow(&member.ownership.view());
        member.ownership.set_service(&ownership::Service { served: slots, ..Default::default() });
        member.ownership.serve_until(u64::MAX);
        member.rules.announce(&member.peers);
        Ok(())
    }

    fn join_elastic(
        &self,
        server: &Arc<Server>,
        control: &ControlLink,
        threads: &mut Threads,
    ) -> Result<(), StartError> {
        let settings = server.settings();
        let (access, terms) = Options::of(&settings).for_etcd(identity::announced(&settings)?)?;
        let dropped = keep_only(server, &SlotSet::default());
        if dropped > 0 {
            tracing::warn!(dropped, "starting empty: other nodes may have served the snapshot's keys since");
        }
        let member = self.enrol(server, Layout::default(), Node::fixed(terms.address.clone()), control);
        let steward = Steward::start(server, member, identity::profile(&settings, &terms.address), threads)?;
        let membership = Membership::join_on(control.0.clone(), steward, access, terms)
            .map_err(|error| format!("cannot join the cluster: {error}"))?;
        member.membership.get_or_init(|| membership).nudge();
        Ok(())
    }
}

/// Drops what a snapshot brought besides `slots` of database 0, and counts it.
fn keep_only(server: &Arc<Server>, slots: &SlotSet) -> usize {
    let (mut keyspace, _) = server.keyspace(None);
    let entries = |keyspace: &mut Keyspace<'_>| -> usize {
        server.store.databases().map(|db| keyspace.size(db)).map(|size| size.keys + size.hidden).sum()
    };
    let (permit, before) = (server.keyspace_lock.enter_alone(), entries(&mut keyspace));
    server.store.databases().filter(|db| *db != 0 || slots.is_empty()).for_each(|db| keyspace.flush(db));
    drop(permit);
    cleaning::drop_slots(server, &mut keyspace, &(SlotSet::all() - slots), || Some(false));
    before.saturating_sub(entries(&mut keyspace))
}

impl Capability for Cluster {
    fn report(&self, section: &str, _: &mut Context<'_>, report: &mut Report) {
        if section == "Cluster" {
            report.field("cluster_enabled", u8::from(self.member.get().is_some()));
        }
    }

    fn take_settings(&self, settings: &Settings) {
        self.member.get().into_iter().for_each(|member| member.peers.take_settings(settings));
    }

    fn clear_session(&self, _: &Server, session: &mut Session) {
        session.reads_replicas = false;
    }

    /// It takes no permit, so a command may call it.
    fn prepare_to_stop(&self, server: &Server) {
        self.member.get().into_iter().for_each(|member| leaving::depart(server, member));
    }
}
