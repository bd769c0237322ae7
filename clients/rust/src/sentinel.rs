//! The primary that Sentinel names. The redis crate finds it, but has no connection that follows it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::sentinel::SentinelClient;
use redis::{Cmd, RedisResult, Value};
use tokio::sync::Mutex;

use crate::Connect;
use crate::link::Link;
use crate::server::{is_outage, within};

#[derive(Clone)]
pub(crate) struct Primary(Arc<Mutex<SentinelClient>>);

impl Primary {
    pub fn new(client: SentinelClient) -> Primary {
        Primary(Arc::new(Mutex::new(client)))
    }

    /// A link that asks Sentinel again whenever its server fails, or is silent for `patience`.
    pub fn follow(self, patience: Duration) -> Link {
        let follower = Arc::new(Follower { primary: self, patience, current: Mutex::default() });
        Link::from_fn(move |command| {
            // As a task, so that a silent server is given up even if the caller gives up first.
            let sending = Arc::clone(&follower).send(command);
            Box::pin(async { tokio::spawn(sending).await.map_err(io::Error::other)? })
        })
    }
}

impl Connect for Primary {
    type Connection = MultiplexedConnection;

    async fn connect(&self) -> RedisResult<Self::Connection> {
        let client = self.0.lock().await.async_get_client().await?;
        client.connect().await
    }
}

struct Follower {
    primary: Primary,
    patience: Duration,
    current: Mutex<Option<Arc<Link>>>,
}

impl Follower {
    async fn send(self: Arc<Self>, command: Cmd) -> RedisResult<Value> {
        let link = self.link().await?;
        let reply = within(self.patience, link.send(command)).await;
        if reply.as_ref().is_err_and(is_outage) {
            self.current.lock().await.take_if(|current| Arc::ptr_eq(current, &link));
        }
        reply
    }

    async fn link(&self) -> RedisResult<Arc<Link>> {
        let mut current = within(self.patience, async { Ok(self.current.lock().await) }).await?;
        let link = match current.take() {
            Some(link) => link,
            None => Arc::new(self.primary.link().await?),
        };
        Ok(Arc::clone(current.insert(link)))
    }
}
