//! Loads, and what becomes of their leases and values.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};

use crate::lease::{Data, Lease, NOTHING_TO_SHARE};
use crate::server::{Server, pipelined};
use crate::tags::{Scope, Tags};
use crate::{Error, Options};

pub(crate) type Encoded = HashMap<String, Data>;
pub(crate) type Loaded = HashMap<String, Option<Arc<[u8]>>>;
type Load = dyn Fn(Vec<String>) -> BoxFuture<'static, Result<Loaded, Error>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Loader {
    /// The user's loader and codec. It gives an entry for every key that it is asked for.
    pub load: Arc<Load>,
    /// Those given up front.
    pub tags: Arc<Tags>,
}

/// Reloads in the background values that callers can use meanwhile.
pub(crate) fn refresh(server: &Server, leases: Vec<Lease>, loader: Loader, options: Options) {
    server.tasks.spawn(async move {
        let keys: Vec<String> = leases.iter().map(|lease| lease.key.clone()).collect();
        match load(keys.clone(), &loader, &leases, &options, None).await {
            Ok(loaded) => fill(leases, &loaded, options).await,
            Err(error) if options.is_answer(&error) => end(leases, NOTHING_TO_SHARE).await,
            Err(error) => {
                end(leases, &["FAILED"]).await;
                log::warn!("refreshing {keys:?} failed: {error}");
            }
        }
    });
}

pub(crate) async fn fill_plainly(
    server: &Server,
    keys: Vec<&str>,
    loaded: &Encoded,
    options: &Options,
) -> Result<(), Error> {
    if keys.iter().any(|key| !loaded[*key].tags.is_empty()) {
        return Err(Error::Unsupported);
    }
    let fills = keys.iter().map(|key| server.tell(options.plain_fill_command(key, &loaded[*key])));
    let fills = fills.collect();
    for (key, reply) in keys.iter().zip(pipelined(fills).await) {
        if let Err(error) = reply {
            log::warn!("cannot store {key:?}: {error}");
        }
    }
    Ok(())
}

/// Runs the loader and keeps `leases` open meanwhile. Its tags also go to `outer`.
pub(crate) async fn load(
    keys: Vec<String>,
    loader: &Loader,
    leases: &[Lease],
    options: &Options,
    outer: Option<Arc<Scope>>,
) -> Result<Encoded, Error> {
    let scope = Scope::new(outer);
    scope.add(None, &loader.tags);
    let loaded = tokio::select! {
        loaded = scope.run(async { (loader.load)(keys).await }) => loaded?,
        never = renew(leases, options) => match never {},
    };
    loaded
        .into_iter()
        .map(|(key, bytes)| scope.tags_of(&key).map(|tags| (key, Data { bytes, tags })))
        .collect()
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

pub(crate) async fn end(leases: Vec<Lease>, how: &'static [&'static str]) {
    let releases = leases.into_iter().map(|lease| lease.end(how)).collect();
    pipelined(releases).await;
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
