use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use redis::Cmd;
use redis::aio::ConnectionLike;

use crate::engine::{Loaded, Loader};
use crate::error::is_unknown;
use crate::fetch::Fetch;
use crate::link::Link;
use crate::options::{keyed, span};
use crate::server::{Server, pipelined};
use crate::tags::{self, Tags};
use crate::{BoxError, Codec, Connect, Error, Json, Options};

/// A cache's own settings.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// Bounds the extra connections that waits block on; further waits poll. Default 16.
    pub wait_connections: usize,
    /// How long a silent server takes to count as down, if the connection waits that long. Default 2 s.
    pub response_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Config { wait_connections: 16, response_timeout: Duration::from_secs(2) }
    }
}

/// Protects loaders from stampedes. Clones share their waits, so make one and clone it.
///
/// Dropping a call cancels its loader and releases its lease; another caller takes over.
pub struct Cache<C = Json> {
    server: Arc<Server>,
    codec: Arc<C>,
    tags: Arc<Tags>,
}

impl<C> Cache<C> {
    /// Has `hook` get the key for each caller that shared another's wait or load, which the server cannot see.
    /// It holds for all clones, and replaces an earlier hook.
    pub fn on_spared(&self, hook: impl Fn(&str) + Send + Sync + 'static) {
        *self.server.on_spared.lock() = Some(Arc::new(hook));
    }
}

impl<C> Clone for Cache<C> {
    fn clone(&self) -> Self {
        Cache { server: self.server.clone(), codec: self.codec.clone(), tags: self.tags.clone() }
    }
}

impl Cache {
    /// Sends commands on `connection`, and opens the connections for waits with `client`.
    ///
    /// To outlast an outage, `connection` must reconnect, as `ConnectionManager` and `ClusterConnection` do.
    pub fn new(
        connection: impl ConnectionLike + Clone + Send + Sync + 'static,
        client: impl Connect,
    ) -> Self {
        Cache::with_config(connection, client, Config::default())
    }

    /// Like [`Cache::new`], with other settings.
    pub fn with_config(
        connection: impl ConnectionLike + Clone + Send + Sync + 'static,
        client: impl Connect,
        config: Config,
    ) -> Self {
        Cache::over(Link::new(connection), client, config)
    }

    /// Uses whichever server Sentinel names as the primary, and follows it through failovers.
    ///
    /// It connects at its first use. `client` must be built for `SentinelServerType::Master`.
    #[cfg(feature = "sentinel")]
    pub fn with_sentinel(client: redis::sentinel::SentinelClient, config: Config) -> Self {
        let primary = crate::sentinel::Primary::new(client);
        Cache::over(primary.clone().follow(config.response_timeout), primary, config)
    }

    fn over(link: Link, client: impl Connect, config: Config) -> Self {
        let server = Arc::new(Server::new(link, client, config));
        Cache { server, codec: Arc::new(Json), tags: Arc::default() }
    }
}

impl<C> Cache<C> {
    /// The same cache, storing values in another form.
    pub fn with_codec<D>(&self, codec: D) -> Cache<D> {
        Cache { server: Arc::clone(&self.server), codec: Arc::new(codec), tags: Arc::clone(&self.tags) }
    }

    /// The same cache, giving these tags as well to what it loads. A loader adds more with [`add_tags`].
    ///
    /// [`add_tags`]: crate::add_tags
    pub fn tagged(&self, tags: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Cache { tags: Arc::new(&*self.tags | &tags::collect(tags)), ..self.clone() }
    }

    /// The cached value, or else the loader's. `None` is cached as "not found".
    ///
    /// Shortly before the expiry, and during the grace, the loader runs as a background task.
    pub async fn get_or_load<T, E, F>(
        &self,
        key: &str,
        loader: impl FnOnce() -> F + Send + 'static,
        options: Options,
    ) -> Result<Option<T>, Error>
    where
        C: Codec<T>,
        F: Future<Output = Result<Option<T>, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let loader = Mutex::new(Some(loader));
        let load_one = move |keys: Vec<String>| {
            let loading = loader.lock().take().expect("a call loads each key at most once")();
            async move { loading.await.map(|value| keys.into_iter().zip(value).collect()) }
        };
        Ok(self.get_or_load_many([key], load_one, options).await?.remove(key))
    }

    /// Like [`Cache::get_or_load`], but never gives a stale value and never loads in the background.
    pub async fn get_or_load_strict<T, E, F>(
        &self,
        key: &str,
        loader: impl FnOnce() -> F + Send + 'static,
        mut options: Options,
    ) -> Result<Option<T>, Error>
    where
        C: Codec<T>,
        F: Future<Output = Result<Option<T>, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        options.strict = true;
        self.get_or_load(key, loader, options).await
    }

    /// The values of the keys that have one.
    ///
    /// The loader gets the keys that are this call's to load, maybe in several parts. A key that it
    /// leaves out is cached as "not found".
    pub async fn get_or_load_many<T, E, F>(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<str>>,
        loader: impl Fn(Vec<String>) -> F + Send + Sync + 'static,
        options: Options,
    ) -> Result<HashMap<String, T>, Error>
    where
        C: Codec<T>,
        F: Future<Output = Result<HashMap<String, T>, E>> + Send + 'static,
        E: Into<BoxError>,
    {
        let codec = Arc::clone(&self.codec);
        let load = Arc::new(move |keys: Vec<String>| -> BoxFuture<'static, _> {
            let (loading, codec) = (loader(keys.clone()), Arc::clone(&codec));
            Box::pin(async move {
                let values = loading.await.map_err(|error| Error::Loader(error.into()))?;
                encode(&*codec, keys, &values)
            })
        });
        let keys = distinct(keys);
        let loader = Loader { load, tags: Arc::clone(&self.tags) };
        let found = Fetch::new(&self.server, loader, options).run(keys).await?;
        let stored = found.into_iter().filter_map(|(key, data)| Some((key, data.bytes?)));
        stored.map(|(key, data)| Ok((key, self.codec.decode(&data).map_err(Error::Codec)?))).collect()
    }

    /// Deletes the keys and voids their running loads. Fails if the server cannot be told.
    pub async fn invalidate(&self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), Error> {
        self.revoke(distinct(keys), |key| keyed("DEL", key)).await
    }

    /// Expires the keys now. They are served while they reload, for `grace` or else their own.
    pub async fn mark_stale(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<str>>,
        grace: Option<Duration>,
    ) -> Result<(), Error> {
        self.revoke(distinct(keys), |key| keyed("XSTALE", key).arg(span("GRACE", grace)).clone()).await
    }

    /// [`Cache::invalidate`] for every value, and every running load, that has one of the tags.
    pub async fn invalidate_tags(
        &self,
        tags: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), Error> {
        self.revoke_tags("DEL", tags::collect(tags)).await
    }

    /// [`Cache::mark_stale`] for every value, and every running load, that has one of the tags.
    pub async fn mark_tags_stale(
        &self,
        tags: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), Error> {
        self.revoke_tags("STALE", tags::collect(tags)).await
    }

    /// Waits for background refreshes and releases, and closes the idle wait connections.
    pub async fn close(&self) {
        self.server.close().await;
    }

    async fn revoke_tags(&self, how: &str, tags: Tags) -> Result<(), Error> {
        tags::check_lengths(&tags)?;
        if tags.is_empty() {
            return Ok(());
        }
        // A running load's tags are not known before it ends.
        self.server.forget_loads(None);
        match self.server.tell(keyed("XTAG", how).arg(tags).clone()).await {
            Err(error) if is_unknown(&error) => Err(Error::Unsupported),
            reply => Ok(reply.map(drop)?),
        }
    }

    async fn revoke(&self, keys: Vec<String>, command: impl Fn(&str) -> Cmd) -> Result<(), Error> {
        let server = &self.server;
        let mut commands = Vec::new();
        for key in keys {
            server.forget_loads(Some(&key));
            let told = command(&key);
            commands.push(async move {
                match server.tell(told).await {
                    // Where nothing can be stale, it is deleted.
                    Err(error) if is_unknown(&error) => server.tell(keyed("DEL", &key)).await,
                    reply => reply,
                }
            });
        }
        Ok(pipelined(commands).await.into_iter().try_for_each(|reply| reply.map(drop))?)
    }
}

fn distinct(keys: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let mut seen = HashSet::new();
    keys.into_iter().map(|key| key.as_ref().to_owned()).filter(|key| seen.insert(key.clone())).collect()
}

fn encode<T>(codec: &impl Codec<T>, keys: Vec<String>, values: &HashMap<String, T>) -> Result<Loaded, Error> {
    if !values.is_empty() && !keys.iter().any(|key| values.contains_key(key)) {
        // Most likely keyed by ids. Caching "not found" for the whole batch would hide that.
        return Err(Error::Loader("a batch loader must return a map from the keys that it was given".into()));
    }
    let encode_one = |key: String| {
        let data = values.get(&key).map(|value| codec.encode(value)).transpose().map_err(Error::Codec)?;
        Ok((key, data.map(Arc::from)))
    };
    keys.into_iter().map(encode_one).collect()
}
