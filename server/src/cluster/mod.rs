//! Cluster mode: Redis Cluster's protocol, over a fixed list of nodes or membership in etcd.

mod commands;
mod identity;
mod options;
mod ownership;
mod peers;
mod routing;

use std::sync::OnceLock;

use herdless_cluster::{Node, SlotMap};

pub use commands::FAMILIES;
pub use options::{Options, SETTINGS};
use ownership::Ownership;

use crate::commands::info::Report;
use crate::context::Context;
use crate::{Server, StartError};

/// What all threads share. It is empty on a single server.
#[derive(Default)]
pub struct Cluster {
    ownership: OnceLock<Ownership>,
    peers: peers::Peers,
}

impl Server {
    pub(crate) fn mode(&self) -> &'static str {
        if self.cluster.ownership.get().is_some() { "cluster" } else { "standalone" }
    }

    /// Called once the workers run, before connections are accepted.
    pub(crate) fn join_cluster(&'static self) -> Result<(), StartError> {
        let settings = self.settings();
        if settings.cluster.nodes.is_empty() {
            return Ok(());
        }
        let myself = Node::fixed(identity::find_in_list(&settings)?);
        let map = SlotMap::fixed(&settings.cluster.nodes);
        tracing::info!(address = %myself.address, nodes = map.members.len(), "joined a fixed cluster");
        self.cluster.peers.follow(self, &map, &myself);
        self.cluster.ownership.get_or_init(|| Ownership::new(map, myself));
        Ok(())
    }

    /// Called before the process ends.
    pub(crate) fn leave_cluster(&'static self) {}
}

pub fn info(cx: &mut Context<'_>, report: &mut Report) {
    report.field("cluster_enabled", u8::from(cx.server.cluster.ownership.get().is_some()));
}
