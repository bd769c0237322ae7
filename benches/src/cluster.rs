//! An elastic cluster under test, with its etcd.

use std::process::Command;

use anyhow::{Context, Result};
use herdless_cluster::SLOTS;
use herdless_testkit::{Process, free_port};

use crate::replicas::until;
use crate::servers::{Kind, Lab, Program, Server};
use crate::system;

/// How long a dead node keeps its slots.
pub const LEASE_SECONDS: u32 = 2;

/// Everything runs on the server's core.
pub struct Cluster {
    pub nodes: Vec<Server>,
    flags: Vec<String>,
    _etcd: Process,
}

impl Cluster {
    pub fn start(lab: &Lab, count: usize, flags: &[&str]) -> Result<Cluster> {
        let program = Program::at("etcd").context("install etcd, or pick other cases")?.path;
        let port = free_port();
        let [url, peer_url] = [port, free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let settings = format!(
            "--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer_url} \
             --initial-advertise-peer-urls {peer_url} --initial-cluster default={peer_url}"
        );
        let mut command = Command::new(program);
        let etcd = Process::spawn(system::confine(command.args(settings.split(' ')), lab.cores.server), port);
        let joining = ["--cluster-etcd", &url, "--cluster-etcd-lease", &LEASE_SECONDS.to_string()];
        let flags = joining.iter().chain(flags).map(ToString::to_string).collect();
        let mut cluster = Cluster { nodes: Vec::new(), flags, _etcd: etcd };
        (0..count).try_for_each(|_| cluster.add_node(lab))?;
        cluster.settle()?;
        Ok(cluster)
    }

    pub fn add_node(&mut self, lab: &Lab) -> Result<()> {
        let node = lab.start(Kind::Herdless, &self.flags.iter().map(String::as_str).collect::<Vec<_>>())?;
        // It answers once it has joined.
        node.connect().prepare("PING");
        self.nodes.push(node);
        Ok(())
    }

    /// Kills the youngest primary, so that the first node stays for clients to ask.
    pub fn kill_a_primary(&mut self) -> Result<()> {
        let served = self.counts("my_slots_served");
        self.nodes.remove(served.iter().rposition(|slots| *slots > 0).context("no node serves a slot")?);
        Ok(())
    }

    /// Whether the nodes know each other, serve all slots, and have no move or sync left to do.
    pub fn is_at_rest(&self) -> bool {
        self.counts("known_nodes").iter().all(|known| *known == self.nodes.len())
            && self.counts("slots_moving").iter().all(|slots| *slots == 0)
            && self.counts("my_slots_served").iter().sum::<usize>() == SLOTS
            && self.counts("replicas") == self.counts("replicas_in_sync")
    }

    pub fn settle(&self) -> Result<()> {
        until("the cluster is at rest", || self.is_at_rest())
    }

    /// One field of each node's `CLUSTER INFO`.
    fn counts(&self, field: &str) -> Vec<usize> {
        let count = |node: &Server| {
            node.connect().run("CLUSTER INFO").info_field(&format!("cluster_{field}")).parse()
        };
        self.nodes.iter().map(|node| count(node).expect("a count")).collect()
    }
}
