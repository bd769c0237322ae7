//! The redis crate's connections, behind one type.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{AsyncConnectionConfig, Cmd, RedisResult, Value};

/// Opens the connections that waits block on.
///
/// Implemented for `redis::Client` and `redis::cluster::ClusterClient`.
pub trait Connect: Send + Sync + 'static {
    /// What it opens.
    type Connection: ConnectionLike + Clone + Send + Sync + 'static;

    /// A new connection, whose response time-out is off or above 4 s.
    fn connect(&self) -> impl Future<Output = RedisResult<Self::Connection>> + Send;

    /// Keys of one region are taken to be on one server, so they share an outage.
    fn region(_key: &str) -> u16 {
        0
    }
}

impl Connect for redis::Client {
    type Connection = MultiplexedConnection;

    async fn connect(&self) -> RedisResult<Self::Connection> {
        let patient = AsyncConnectionConfig::new().set_response_timeout(None);
        self.get_multiplexed_async_connection_with_config(&patient).await
    }
}

#[cfg(feature = "cluster")]
mod cluster {
    use std::collections::HashMap;
    use std::sync::LazyLock;

    use redis::RedisResult;
    use redis::cluster::{ClusterClient, ClusterConfig};
    use redis::cluster_async::ClusterConnection;
    use redis::cluster_routing::Slot;

    use crate::wait_pool::LONGEST_WAIT;

    /// The redis crate tells neither a slot's node nor its number. Neighbouring slots mostly share a node.
    static REGIONS: LazyLock<HashMap<Slot, u16>> =
        LazyLock::new(|| (0..).map_while(|number| Some((Slot::new(number)?, number / 64))).collect());

    impl super::Connect for ClusterClient {
        type Connection = ClusterConnection;

        async fn connect(&self) -> RedisResult<Self::Connection> {
            let patient = ClusterConfig::new().set_response_timeout(2 * LONGEST_WAIT);
            self.get_async_connection_with_config(patient).await
        }

        fn region(key: &str) -> u16 {
            REGIONS[&Slot::for_key(key)]
        }
    }
}

#[derive(Clone)]
pub(crate) struct Link(Arc<dyn Fn(Cmd) -> BoxFuture<'static, RedisResult<Value>> + Send + Sync>);

impl Link {
    pub fn new(connection: impl ConnectionLike + Clone + Send + Sync + 'static) -> Link {
        Link(Arc::new(move |command| {
            let mut connection = connection.clone();
            Box::pin(async move { command.query_async(&mut connection).await })
        }))
    }

    pub fn send(&self, command: Cmd) -> BoxFuture<'static, RedisResult<Value>> {
        self.0(command)
    }
}
