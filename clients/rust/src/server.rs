//! The server as the decisions see it: typed replies, outages, and no lease left behind.
//!
//! Reads run as tasks of their own. A reply that arrives after its caller has gone is dropped there,
//! which releases its lease.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use redis::{Cmd, ErrorKind, RedisError, RedisResult, ServerErrorKind, Value};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use crate::flights::Flights;
use crate::lease::Reply;
use crate::link::Link;
use crate::options::{keyed, span};
use crate::wait_pool::{LONGEST_WAIT, WaitPool};
use crate::{Config, Connect};

const PROBE_INTERVAL: Duration = Duration::from_millis(100);

/// Runs one call's commands side by side, but not so many that the last times out behind the first.
pub(crate) async fn pipelined<F: Future>(commands: Vec<F>) -> Vec<F::Output> {
    stream::iter(commands).buffered(256).collect().await
}

/// A server that cannot be reached, and the loads that stand in for it.
#[derive(Default)]
pub(crate) struct Outage {
    pub loads: Flights,
    over: AtomicBool,
}

impl Outage {
    pub fn is_over(&self) -> bool {
        self.over.load(Ordering::SeqCst)
    }
}

pub(crate) enum Answer {
    Reply(Reply),
    Outage(Arc<Outage>),
}

pub(crate) struct Server {
    link: Link,
    pool: WaitPool,
    region: fn(&str) -> u16,
    response_timeout: Duration,
    outages: Mutex<HashMap<u16, Arc<Outage>>>,
    pub tasks: TaskTracker,
}

impl Server {
    pub fn new<C: Connect>(link: Link, client: C, config: Config) -> Server {
        Server {
            link,
            pool: WaitPool::new(client, config.wait_connections),
            region: C::region,
            response_timeout: config.response_timeout,
            outages: Mutex::default(),
            tasks: TaskTracker::new(),
        }
    }

    /// Asks about a key without blocking.
    pub async fn read(self: &Arc<Self>, key: &str, command: Cmd) -> RedisResult<Answer> {
        let region = (self.region)(key);
        if let Some(outage) = self.outages.lock().get(&region) {
            return Ok(Answer::Outage(Arc::clone(outage)));
        }
        let (server, owned_key) = (Arc::clone(self), key.to_owned());
        let reading =
            tokio::spawn(async move { Reply::parse(&server, &owned_key, server.link.send(command).await?) });
        let reply = within(self.response_timeout, async { reading.await.map_err(io::Error::other)? }).await;
        match reply {
            Err(error) if is_outage(&error) => Ok(Answer::Outage(self.begin_outage(region, key, &error))),
            reply => reply.map(Answer::Reply),
        }
    }

    /// Waits at the server for a slice of `patience`. `None` if no connection can be had for it.
    pub async fn wait(self: &Arc<Self>, key: &str, mut lease: Cmd, patience: Duration) -> Option<Reply> {
        let slice = patience.min(LONGEST_WAIT);
        lease.arg(span("WAIT", Some(slice)));
        let (server, key) = (Arc::clone(self), key.to_owned());
        let (mut sender, receiver) = oneshot::channel();
        self.tasks.spawn(async move {
            let limit = slice.saturating_add(server.response_timeout);
            let raw = server.pool.block(&key, lease, limit, sender.closed()).await;
            let _ = sender.send(raw.and_then(|raw| Reply::parse(&server, &key, raw).ok()));
        });
        receiver.await.ok()?
    }

    /// Sends a command, even in an outage.
    pub fn tell(&self, command: Cmd) -> impl Future<Output = RedisResult<Value>> + use<> {
        within(self.response_timeout, self.link.send(command))
    }

    /// Keeps later callers out of any load of `key` that an outage began.
    pub fn forget_loads(&self, key: &str) {
        if let Some(outage) = self.outages.lock().get(&(self.region)(key)) {
            outage.loads.close(key);
        }
    }

    pub async fn close(&self) {
        self.tasks.close();
        self.tasks.wait().await;
        self.pool.clear();
    }

    fn begin_outage(self: &Arc<Self>, region: u16, key: &str, error: &RedisError) -> Arc<Outage> {
        match self.outages.lock().entry(region) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                log::warn!("the cache is unreachable, so calls go to their loaders: {error}");
                tokio::spawn(probe(Arc::downgrade(self), region, keyed("EXISTS", key)));
                Arc::clone(new.insert(Arc::default()))
            }
        }
    }
}

/// Ends an outage when the server answers, so that no caller pays for finding out.
async fn probe(server: Weak<Server>, region: u16, command: Cmd) {
    loop {
        sleep(PROBE_INTERVAL).await;
        let Some(server) = server.upgrade() else { return };
        if !server.tell(command.clone()).await.is_err_and(|error| is_outage(&error)) {
            if let Some(outage) = server.outages.lock().remove(&region) {
                outage.over.store(true, Ordering::SeqCst);
            }
            log::info!("the cache is reachable again");
            return;
        }
    }
}

async fn within<T>(limit: Duration, reply: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    timeout(limit, reply).await.map_err(io::Error::from)?
}

fn is_outage(error: &RedisError) -> bool {
    use ServerErrorKind::{BusyLoading, ClusterDown, MasterDown, TryAgain};
    error.is_io_error()
        || error.is_connection_dropped()
        || matches!(
            error.kind(),
            ErrorKind::ClusterConnectionNotFound
                | ErrorKind::Server(BusyLoading | ClusterDown | MasterDown | TryAgain)
        )
}
