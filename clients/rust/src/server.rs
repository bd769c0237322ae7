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
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;

use crate::error::is_unknown;
use crate::flights::Flights;
use crate::lease::{Data, Reply};
use crate::link::Link;
use crate::options::{keyed, span};
use crate::tags::Tags;
use crate::wait_pool::{LONGEST_WAIT, WaitPool};
use crate::{Config, Connect};

const PROBE_INTERVAL: Duration = Duration::from_millis(100);
/// How often a server without leases is asked again, in case herdless has taken its place.
const PLAIN_INTERVAL: Duration = Duration::from_secs(2);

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
    /// A miss on a server that has no leases.
    PlainMiss,
}

type Hook = Arc<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Server {
    link: Link,
    pool: WaitPool,
    region: fn(&str) -> u16,
    response_timeout: Duration,
    outages: Mutex<HashMap<u16, Arc<Outage>>>,
    plain_until: Mutex<HashMap<u16, Instant>>,
    /// The loads that this process shares on a server that has no leases.
    pub plain_loads: Flights,
    waits: [[Flights; 2]; 2],
    pub tasks: TaskTracker,
    pub on_spared: Mutex<Option<Hook>>,
}

impl Server {
    pub fn new<C: Connect>(link: Link, client: C, config: Config) -> Server {
        Server {
            pool: WaitPool::new(&link, client, config.wait_connections),
            link,
            region: C::region,
            response_timeout: config.response_timeout,
            outages: Mutex::default(),
            plain_until: Mutex::default(),
            plain_loads: Flights::default(),
            waits: Default::default(),
            tasks: TaskTracker::new(),
            on_spared: Mutex::default(),
        }
    }

    /// Callers share a wait only if they would send the same command.
    pub fn waits(&self, strict: bool, with_tags: bool) -> &Flights {
        &self.waits[usize::from(strict)][usize::from(with_tags)]
    }

    /// Asks about a key without blocking.
    pub async fn read(self: &Arc<Self>, key: &str, command: Cmd) -> RedisResult<Answer> {
        let region = (self.region)(key);
        if let Some(outage) = self.outages.lock().get(&region) {
            return Ok(Answer::Outage(Arc::clone(outage)));
        }
        let reading = tokio::spawn(Arc::clone(self).ask(region, key.to_owned(), command));
        let reply = within(self.response_timeout, async { reading.await.map_err(io::Error::other)? }).await;
        match reply {
            Err(error) if is_outage(&error) => Ok(Answer::Outage(self.begin_outage(region, key, &error))),
            reply => reply,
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

    /// Keeps later callers out of the loads of `key`, or of all keys, that run without a lease.
    pub fn forget_loads(&self, key: Option<&str>) {
        self.plain_loads.close(key);
        self.outages.lock().values().for_each(|outage| outage.loads.close(key));
    }

    pub async fn close(&self) {
        self.tasks.close();
        self.tasks.wait().await;
        self.pool.clear();
    }

    async fn ask(self: Arc<Self>, region: u16, key: String, command: Cmd) -> RedisResult<Answer> {
        if self.plain_until.lock().get(&region).is_none_or(|until| *until <= Instant::now()) {
            match self.link.send(command).await {
                Err(error) if is_unknown(&error) => self.turn_plain(region),
                raw => return Reply::parse(&self, &key, raw?).map(Answer::Reply),
            }
        }
        let bytes: Option<Vec<u8>> = redis::from_redis_value(self.link.send(keyed("GET", &key)).await?)?;
        Ok(match bytes {
            Some(_) => Answer::Reply(Reply::Value(Data::stored(bytes, Tags::new()), None)),
            None => Answer::PlainMiss,
        })
    }

    fn turn_plain(&self, region: u16) {
        let mut plain_until = self.plain_until.lock();
        if plain_until.is_empty() {
            log::warn!(
                "the server is not herdless, so plain GET and SET are used: each process loads for itself, \
                 nothing is served stale, and a slow load can overwrite another process's invalidation"
            );
        }
        plain_until.insert(region, Instant::now() + PLAIN_INTERVAL);
    }

    fn begin_outage(self: &Arc<Self>, region: u16, key: &str, error: &RedisError) -> Arc<Outage> {
        match self.outages.lock().entry(region) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                log::warn!("the cache is unreachable, so calls go to their loaders: {error}");
                // A write that changes nothing, since a replica would answer a read.
                tokio::spawn(probe(Arc::downgrade(self), region, keyed("XRENEW", key).arg(0).clone()));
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

pub(crate) async fn within<T>(
    limit: Duration,
    reply: impl Future<Output = RedisResult<T>>,
) -> RedisResult<T> {
    timeout(limit, reply).await.map_err(io::Error::from)?
}

/// A replica, or a primary without its replicas, may have missed invalidations. So they count too.
pub(crate) fn is_outage(error: &RedisError) -> bool {
    use ServerErrorKind::{BusyLoading, ClusterDown, MasterDown, ReadOnly, TryAgain};
    error.is_io_error()
        || error.is_connection_dropped()
        || error.code() == Some("NOREPLICAS")
        || matches!(
            error.kind(),
            ErrorKind::ClusterConnectionNotFound
                | ErrorKind::MasterNameNotFoundBySentinel
                | ErrorKind::Server(BusyLoading | ClusterDown | MasterDown | ReadOnly | TryAgain)
        )
}
