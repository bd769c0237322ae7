//! Replicas, failover and `--take-over`. Random traffic of all types is in `tests/differential/replicas.rs`.

mod acks;
mod admission;
mod auto_acks;
mod foreign;
mod history;
mod inheritance;
mod journal;
mod links;
mod replay;
mod restarts;
mod roles;
mod sentinel;
mod stampede;
mod take_over;
mod way_back;

use herdless_testkit::{Client, await_replica};

use crate::harness::{Simulated, transcript};

/// A server in this process, with a connection to it.
struct Node {
    server: Simulated,
    client: Client,
}

impl Node {
    fn start(flags: &str) -> Node {
        let server = Simulated::start(flags);
        Node { client: server.connect(), server }
    }

    fn port(&self) -> u16 {
        self.server.port
    }

    /// Starts a replica that reaches this server through `port`, and waits until both know that it is in sync.
    #[track_caller]
    fn replica_through(&mut self, port: u16, flags: &str) -> Node {
        let mut replica = Node::start(&format!("--replicaof 127.0.0.1 {port} {flags}"));
        self.feed(&mut replica);
        let line = format!("port={},state=online", replica.port());
        herdless_testkit::eventually("it is online", || {
            self.client.run("INFO replication").text().contains(&line)
        });
        replica
    }

    #[track_caller]
    fn replica(&mut self, flags: &str) -> Node {
        self.replica_through(self.port(), flags)
    }

    #[track_caller]
    fn feed(&mut self, replica: &mut Node) {
        await_replica(&mut self.client, &mut replica.client);
    }

    #[track_caller]
    fn says(&mut self, lines: &str) {
        transcript(&mut self.client, lines);
    }

    fn syncs(&mut self) -> [String; 2] {
        ["sync_full", "sync_partial_ok"].map(|field| self.client.info(field))
    }
}

const READ_ONLY: &str = "-READONLY You can't write against a read only replica.";
const UNBLOCKED: &str =
    "-UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)";

fn token(client: &mut Client, key: &str) -> u64 {
    client.call(&["XGET", key]).items()[3].text().parse().unwrap()
}
