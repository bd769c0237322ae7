//! The connections that waits block on. Each carries one wait at a time.

use std::io;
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

/// The server and database that a connection is on.
struct Place {
    address: String,
    database: String,
}

impl Place {
    async fn of(link: &Link) -> RedisResult<Place> {
        let info: String = redis::from_redis_value(link.send(keyed("CLIENT", "INFO")).await?)?;
        let field = |name| info.split(' ').find_map(|field| field.strip_prefix(name)).unwrap_or_default();
        Ok(Place { address: field("laddr=").into(), database: field("db=").into() })
    }
}

pub(crate) struct WaitPool {
    /// The application's connection, if it has databases to choose from.
    selecting: Option<Link>,
    connect: Box<dyn Fn() -> BoxFuture<'static, RedisResult<Link>> + Send + Sync>,
    places: Semaphore,
    idle: Mutex<Vec<Link>>,
}

impl WaitPool {
    pub fn new<C: Connect>(application: &Link, client: C, size: usize) -> WaitPool {
        let client = Arc::new(client);
        WaitPool {
            selecting: C::HAS_DATABASES.then(|| application.clone()),
            connect: Box::new(move || {
                let client = Arc::clone(&client);
                Box::pin(async move { client.link().await })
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
            self.follow_application(&link).await?;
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

    /// The client's settings show neither a later `SELECT` nor a failover, so each wait asks where it is.
    async fn follow_application(&self, link: &Link) -> RedisResult<()> {
        let Some(application) = &self.selecting else { return Ok(()) };
        let (theirs, ours) = tokio::try_join!(Place::of(application), Place::of(link))?;
        if theirs.address != ours.address {
            // A deposed primary has old values.
            return Err(io::Error::other("the application's connection is to another server").into());
        }
        if theirs.database != ours.database {
            link.send(keyed("SELECT", &theirs.database)).await?;
        }
        Ok(())
    }

    pub fn clear(&self) {
        self.idle.lock().clear();
    }
}
