//! Cluster mode: Redis Cluster's protocol, over a fixed list of nodes or membership in etcd.
//!
//! ```text
//! etcd -> reconcile/: this node's role and slots -> ownership -> routing: is this command served here?
//!            |                    \
//!         moves/: slots on their way    replication: following, and being followed
//! ```
//!
//! Locks are taken in this order: the keyspace, the slots' state, shards, and then those of replication.

pub mod fixed;
pub mod identity;
pub mod member;
pub mod moves;
pub mod ownership;
pub mod peers;
pub mod reconcile;
pub mod rules;

use std::sync::Arc;

use herdless_cluster::{Layout, Membership, Node, SlotSet};
use herdless_store::Keyspace;

use self::member::Member;
use self::reconcile::{Reconciler, cleaning};
use crate::config::Settings;
use crate::platform::StartError;
use crate::platform::control_plane::ControlLink;
use crate::platform::threads::Threads;
use crate::replication::Replication;

/// An elastic cluster's size is not known at the start. This many descriptors are kept for its peers and etcd.
const ELASTIC_DESCRIPTORS: usize = 128;

/// The file descriptors that cluster mode may need at once.
pub fn descriptors(settings: &Settings) -> usize {
    let options = &settings.cluster;
    if options.etcd_endpoints.is_empty() { options.nodes.len() } else { ELASTIC_DESCRIPTORS }
}

/// Finds what would make [`join`] fail before it has asked anyone.
pub fn check(settings: &Settings) -> Result<(), String> {
    if !settings.cluster.nodes.is_empty() {
        identity::find_in_list(settings)?;
    } else if settings.cluster.is_enabled() {
        let (access, _) = settings.cluster.for_etcd(identity::announced(settings)?)?;
        let identity = access.identity_files.as_ref().map(|(certificate, key)| (&**certificate, &**key));
        herdless_cluster::tls::client_config(access.ca_file.as_deref(), identity)?;
    }
    Ok(())
}

/// Called once the workers run, before connections are accepted. `None` on a single server.
pub fn join(
    replication: &Arc<Replication>,
    control: &ControlLink,
    threads: &mut Threads,
) -> Result<Option<Arc<Member>>, StartError> {
    let settings = replication.shared.settings();
    match (&settings.cluster.nodes[..], &settings.cluster.etcd_endpoints[..]) {
        ([], []) => Ok(None),
        (_, []) => join_fixed(replication, control, threads).map(Some),
        _ => join_elastic(replication, control, threads).map(Some),
    }
}

fn join_fixed(
    replication: &Arc<Replication>,
    control: &ControlLink,
    threads: &mut Threads,
) -> Result<Arc<Member>, StartError> {
    let settings = replication.shared.settings();
    let myself = Node::fixed(identity::find_in_list(&settings)?);
    let mut layout = Layout::fixed(&settings.cluster.nodes);
    for shard in layout.shards.iter_mut().filter(|_| settings.cluster.uses_tls) {
        shard.primary.profile.tls_port = Some(shard.primary.node.address.port);
    }
    let slots = layout.servable_by(&myself);
    tracing::info!(address = %myself.address, nodes = layout.shards.len(), slots = slots.len(), "joined a fixed cluster");
    let dropped = keep_only(replication, &slots);
    if dropped > 0 {
        tracing::warn!(
            dropped,
            "dropped the snapshot's keys that are not in this node's slots of database 0"
        );
    }
    let member = Arc::new(Member::new(replication, layout, myself, control));
    member.peers.follow(&member.ownership.view());
    *member.stamp.lock() =
        fixed::Stamp::at_start(&settings.cluster.nodes, &replication.persistence.state.lock().cluster_stamp);
    // Commands wait for the first word from the others.
    member.state.lock().due = slots;
    member.publish(&mut member.state.lock());
    member.ownership.serve_until(u64::MAX);
    member.rules.announce(&member.peers);
    let polling = member.clone();
    threads.spawn("list-poller", move || fixed::run(&polling))?;
    Ok(member)
}

fn join_elastic(
    replication: &Arc<Replication>,
    control: &ControlLink,
    threads: &mut Threads,
) -> Result<Arc<Member>, StartError> {
    let settings = replication.shared.settings();
    let (access, terms) = settings.cluster.for_etcd(identity::announced(&settings)?)?;
    let dropped = keep_only(replication, &SlotSet::default());
    if dropped > 0 {
        tracing::warn!(dropped, "starting empty: other nodes may have served the snapshot's keys since");
    }
    let member =
        Arc::new(Member::new(replication, Layout::default(), Node::fixed(terms.address.clone()), control));
    let reconciler = Reconciler::start(&member, identity::profile(&settings, &terms.address), threads)?;
    let membership = control
        .0
        .block_on(Membership::join(reconciler, access, terms))
        .map_err(|error| format!("cannot join the cluster: {error}"))?;
    member.membership.get_or_init(|| membership).nudge();
    Ok(member)
}

/// Drops what a snapshot brought besides `slots` of database 0, and counts it.
fn keep_only(replication: &Arc<Replication>, slots: &SlotSet) -> usize {
    let ((mut keyspace, _), shared) = (replication.keyspace(None), &replication.shared);
    let entries = |keyspace: &mut Keyspace<'_>| -> usize {
        shared.store.databases().map(|db| keyspace.size(db)).map(|size| size.keys + size.hidden).sum()
    };
    let (permit, before) = (shared.keyspace_lock.enter_alone(), entries(&mut keyspace));
    shared.store.databases().filter(|db| *db != 0 || slots.is_empty()).for_each(|db| keyspace.flush(db));
    drop(permit);
    cleaning::drop_slots(shared, &mut keyspace, &(SlotSet::all() - slots), || Some(false));
    before.saturating_sub(entries(&mut keyspace))
}
