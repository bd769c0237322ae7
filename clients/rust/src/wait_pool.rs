//! The connections that waits block on. Each carries one wait at a time.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use redis::{Cmd, RedisResult, Value};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::Connect;
use crate::link::Link;
use crate::options::keyed;

/// A wait is asked for in slices of at most this, so that a dead server is noticed.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(4);

pub(crate) struct WaitPool {
    connect: Box<dyn Fn() -> BoxFuture<'static, RedisResult<Link>> + Send + Sync>,
    places: Semaphore,
    idle: Mutex<Vec<Link>>,
}

impl WaitPool {
    pub fn new(client: impl Connect, size: usize) -> WaitPool {
        let client = Arc::new(client);
        WaitPool {
            connect: Box::new(move || {
                let client = Arc::clone(&client);
                Box::pin(async move { Ok(Link::new(client.connect().await?)) })
            }),
            places: Semaphore::new(size.min(Semaphore::MAX_PERMITS)),
            idle: Mutex::default(),
        }
    }

    /// Sends a blocking command. `None` if every connection is busy, or this one fails or passes `limit`.
    pub async fn block(
        &self,
        key: &str,
        command: Cmd,
        limit: Duration,
        abandoned: impl Future<Output = ()>,
    ) -> Option<Value> {
        let _place = self.places.try_acquire().ok()?;
        let exchange = async {
            let idle = self.idle.lock().pop();
            let link = match idle {
                Some(link) => link,
                None => (self.connect)().await?,
            };
            let mut waiting = link.send(command);
            let reply = tokio::select! {
                biased;
                reply = &mut waiting => reply?,
                // Any command ends a wait. Closing the connection could lose a lease on its way here.
                () = abandoned => tokio::join!(waiting, link.send(keyed("EXISTS", key))).0?,
            };
            self.idle.lock().push(link);
            RedisResult::Ok(reply)
        };
        let reply = timeout(limit, exchange).await.ok()?;
        reply.inspect_err(|error| log::debug!("cannot wait at the server for {key:?}: {error}")).ok()
    }

    pub fn clear(&self) {
        self.idle.lock().clear();
    }
}
