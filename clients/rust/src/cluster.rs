//! Waits in a cluster.
//!
//! A `ClusterConnection` puts its client's overall time-out on every command, and nothing lifts it for
//! one connection. So a wait uses it only to find the key's node, and runs on that node's own connection.

use std::collections::HashMap;
use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::{ClusterClient, ClusterConfig};
use redis::cluster_async::{self, ClusterConnection};
use redis::cluster_routing::Slot;
use redis::{Arg, AsyncConnectionConfig, Cmd, IntoConnectionInfo, Pipeline, RedisFuture, RedisResult, Value};

use crate::Connect;
use crate::link::Link;
use crate::wait_pool::LONGEST_WAIT;

/// The redis crate tells neither a slot's node nor its number. Neighbouring slots mostly share a node.
static REGIONS: LazyLock<HashMap<Slot, u16>> =
    LazyLock::new(|| (0..).map_while(|number| Some((Slot::new(number)?, number / 64))).collect());

impl Connect for ClusterClient {
    type Connection = ClusterConnection;

    const HAS_DATABASES: bool = false;

    async fn connect(&self) -> RedisResult<Self::Connection> {
        let patient = ClusterConfig::new().set_response_timeout(2 * LONGEST_WAIT);
        self.get_async_connection_with_config(patient).await
    }

    async fn link(&self) -> RedisResult<Link> {
        let cluster = self.get_async_generic_connection::<Node>().await?;
        Ok(Link::from_fn(move |command| {
            let cluster = cluster.clone();
            Box::pin(async move { command.query_async(&mut node_for(cluster, &command).await?).await })
        }))
    }

    fn region(key: &str) -> u16 {
        REGIONS[&Slot::for_key(key)]
    }
}

/// `FIND_NODE key ticket` is routed like any command, but never sent: the [`Node`] puts itself in `FOUND`.
const FIND_NODE: &str = "HERDLESS.FINDNODE";

/// The redis crate makes the nodes, so they can share nothing with us but a static.
static FOUND: LazyLock<Mutex<HashMap<Vec<u8>, Option<MultiplexedConnection>>>> =
    LazyLock::new(Mutex::default);

struct Ticket(Vec<u8>);

impl Ticket {
    fn new() -> Ticket {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed).to_le_bytes().to_vec();
        FOUND.lock().insert(number.clone(), None);
        Ticket(number)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        FOUND.lock().remove(&self.0);
    }
}

async fn node_for(mut cluster: ClusterConnection<Node>, command: &Cmd) -> RedisResult<MultiplexedConnection> {
    let ticket = Ticket::new();
    redis::cmd(FIND_NODE).arg(word(command, 1)).arg(&ticket.0[..]).exec_async(&mut cluster).await?;
    let found = FOUND.lock().remove(&ticket.0).flatten();
    Ok(found.ok_or_else(|| io::Error::other("no node has the key"))?)
}

fn word(command: &Cmd, index: usize) -> &[u8] {
    match command.args_iter().nth(index) {
        Some(Arg::Simple(word)) => word,
        _ => &[],
    }
}

#[derive(Clone)]
struct Node(MultiplexedConnection);

impl cluster_async::Connect for Node {
    fn connect_with_config<'a, T>(info: T, config: AsyncConnectionConfig) -> RedisFuture<'a, Self>
    where
        T: IntoConnectionInfo + Send + 'a,
    {
        let connecting = MultiplexedConnection::connect_with_config(info, config.set_response_timeout(None));
        Box::pin(async { connecting.await.map(Node) })
    }
}

impl ConnectionLike for Node {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        if word(command, 0) != FIND_NODE.as_bytes() {
            return self.0.req_packed_command(command);
        }
        if let Some(place) = FOUND.lock().get_mut(word(command, 2)) {
            *place = Some(self.0.clone());
        }
        Box::pin(async { Ok(Value::Okay) })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.0.req_packed_commands(pipeline, offset, count)
    }

    fn get_db(&self) -> i64 {
        self.0.get_db()
    }
}
