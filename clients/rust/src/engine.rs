//! What a cache's calls share: the server, the open waits, and loads under a lease.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};

use crate::flights::Flights;
use crate::lease::{Data, Lease};
use crate::server::{Server, pipelined};
use crate::{Error, Options};

pub(crate) type Encoded = HashMap<String, Data>;

/// The user's loader and codec. It gives an entry for every key that it is asked for.
pub(crate) type Loader = Arc<dyn Fn(Vec<String>) -> BoxFuture<'static, Result<Encoded, Error>> + Send + Sync>;

pub(crate) struct Engine {
    pub server: Arc<Server>,
    pub waits: Flights,
    pub strict_waits: Flights,
}

impl Engine {
    pub fn new(server: Server) -> Engine {
        Engine { server: Arc::new(server), waits: Flights::default(), strict_waits: Flights::default() }
    }

    /// Reloads in the background values that callers can use meanwhile.
    pub fn refresh(&self, leases: Vec<Lease>, loader: Loader, options: Options) {
        self.server.tasks.spawn(async move {
            let keys: Vec<String> = leases.iter().map(|lease| lease.key.clone()).collect();
            match load(keys.clone(), &loader, &leases, &options).await {
                Ok(loaded) => fill(leases, &loaded, options).await,
                Err(error) => {
                    log::warn!("refreshing {keys:?} failed: {error}");
                    fail(leases).await;
                }
            }
        });
    }
}

/// Runs the loader and keeps `leases` open meanwhile.
pub(crate) async fn load(
    keys: Vec<String>,
    loader: &Loader,
    leases: &[Lease],
    options: &Options,
) -> Result<Encoded, Error> {
    tokio::select! {
        loaded = loader(keys) => loaded,
        never = renew(leases, options) => match never {},
    }
}

pub(crate) fn fill(
    leases: Vec<Lease>,
    loaded: &Encoded,
    options: Options,
) -> impl Future<Output = ()> + use<> {
    let fill_one = |lease: Lease| {
        let data = loaded[&lease.key].clone();
        lease.fill(data, options)
    };
    let fills = leases.into_iter().map(fill_one).collect();
    async { drop(pipelined(fills).await) }
}

pub(crate) async fn fail(leases: Vec<Lease>) {
    pipelined(leases.into_iter().map(Lease::fail).collect()).await;
}

async fn renew(leases: &[Lease], options: &Options) -> Infallible {
    let started = Instant::now();
    if let Some(shortest) = leases.iter().map(|lease| lease.length).min() {
        sleep(shortest / 3).await;
        while started.elapsed() < options.renew_for {
            pipelined(leases.iter().map(Lease::renew).collect()).await;
            sleep(shortest / 3).await;
        }
    }
    pending().await
}
