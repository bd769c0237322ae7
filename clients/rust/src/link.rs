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

    /// Whether a `SELECT` on the application's connection has to be followed.
    #[doc(hidden)]
    const HAS_DATABASES: bool = true;

    /// A new connection, whose response time-out is off or above 4 s.
    fn connect(&self) -> impl Future<Output = RedisResult<Self::Connection>> + Send;

    /// What a wait is sent on.
    #[doc(hidden)]
    fn link(&self) -> impl Future<Output = RedisResult<Link>> + Send {
        async { self.connect().await.map(Link::new) }
    }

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

#[derive(Clone)]
pub struct Link(Arc<dyn Fn(Cmd) -> BoxFuture<'static, RedisResult<Value>> + Send + Sync>);

impl Link {
    pub(crate) fn new(connection: impl ConnectionLike + Clone + Send + Sync + 'static) -> Link {
        Link::from_fn(move |command| {
            let mut connection = connection.clone();
            Box::pin(async move { command.query_async(&mut connection).await })
        })
    }

    pub(crate) fn from_fn(
        send: impl Fn(Cmd) -> BoxFuture<'static, RedisResult<Value>> + Send + Sync + 'static,
    ) -> Link {
        Link(Arc::new(send))
    }

    pub(crate) fn send(&self, command: Cmd) -> BoxFuture<'static, RedisResult<Value>> {
        self.0(command)
    }
}
