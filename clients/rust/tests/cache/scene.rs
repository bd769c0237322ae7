//! Servers, a cache, an origin, and the part of the other processes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use herdless_client::{BoxError, Cache, Config, Error, Options};
use herdless_testkit::{Client, PATIENCE, Process, Reply, free_port, herdless_binary};
use parking_lot::Mutex;
use redis::aio::ConnectionManagerConfig;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::sleep;

pub const LONG: Duration = Duration::from_secs(600);
pub const TTL: Options = Options::ttl(LONG);
pub const PATIENT: Config = Config { wait_connections: 16, response_timeout: PATIENCE };

pub struct Scene {
    pub servers: Vec<Process>,
    pub ports: Vec<u16>,
    pub cache: Cache,
}

impl Scene {
    pub async fn start(nodes: usize) -> Scene {
        let mut ports: Vec<u16> = (0..nodes).map(|_| free_port()).collect();
        // Slots are dealt out in this order.
        ports.sort();
        let servers = ports.iter().map(|port| start_server(*port, &ports)).collect();
        Scene { servers, cache: open(&ports, PATIENT).await, ports }
    }

    /// Runs a raw command on the node that takes it.
    pub fn run(&self, command: &str) -> Reply {
        run(&self.ports, command)
    }

    /// Like `run`, for a command whose reply matters only if it is an error.
    #[track_caller]
    pub fn prepare(&self, command: &str) {
        let reply = self.run(command);
        assert!(!matches!(reply, Reply::Error(_)), "{command} was answered with {reply}");
    }

    pub fn lease(&self, key: &str) -> String {
        let reply = self.run(&format!("LEASE {key}"));
        assert_eq!(reply.items()[1].text(), "refresh");
        reply.items()[3].text()
    }

    pub fn fill(&self, key: &str, token: &str, text: &str) -> i64 {
        self.run(&format!("XSET {key} '\"{text}\"' TOKEN {token} EX 600")).int()
    }

    pub fn inspect(&self, key: &str, field: &str) -> i64 {
        let reply = self.run(&format!("XINSPECT {key}"));
        if reply.field(field).is_nil() { 0 } else { reply.field(field).int() }
    }

    pub async fn sees_waiters(&self, key: &str, count: i64) {
        until(async || self.inspect(key, "waiters") == count).await;
    }

    pub async fn sees_no_lease(&self, key: &str) {
        until(async || self.inspect(key, "lease-ms") <= 0).await;
    }

    /// Starts a `get_or_load`.
    pub fn read(&self, key: &str, origin: &Origin, options: Options) -> Call {
        let (cache, key, origin) = (self.cache.clone(), key.to_owned(), origin.clone());
        Call(tokio::spawn(async move { cache.get_or_load(&key, || origin.load(), options).await }))
    }

    /// Starts a `get_or_load_strict`.
    pub fn read_strict(&self, key: &str, origin: &Origin, options: Options) -> Call {
        let (cache, key, origin) = (self.cache.clone(), key.to_owned(), origin.clone());
        Call(tokio::spawn(async move { cache.get_or_load_strict(&key, || origin.load(), options).await }))
    }

    pub async fn read_many(&self, keys: &[&str], origin: &Origin) -> Result<HashMap<String, String>, Error> {
        let origin = origin.clone();
        self.cache.get_or_load_many(keys, move |keys| origin.clone().load_many(keys), TTL).await
    }
}

/// Leases outlast the tests' patience, so that a lapse never hides a missing release.
pub fn start_server(port: u16, ports: &[u16]) -> Process {
    let nodes = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",");
    let flags = ["--threads", "2", "--lease-time", "300000", "--cluster-nodes", &nodes];
    Process::on_port(&herdless_binary(), port, if ports.len() > 1 { &flags } else { &flags[..4] })
}

pub async fn open(ports: &[u16], config: Config) -> Cache {
    let url = format!("redis://127.0.0.1:{}", ports[0]);
    #[cfg(feature = "cluster")]
    if ports.len() > 1 {
        let builder = redis::cluster::ClusterClient::builder([url]);
        let client = builder.connection_timeout(PATIENCE).response_timeout(PATIENCE).build().unwrap();
        return Cache::with_config(client.get_async_connection().await.unwrap(), client, config);
    }
    let client = redis::Client::open(url).unwrap();
    let patient = ConnectionManagerConfig::new().set_response_timeout(None).set_connection_timeout(None);
    Cache::with_config(client.get_connection_manager_with_config(patient).await.unwrap(), client, config)
}

pub fn run(ports: &[u16], command: &str) -> Reply {
    let mut replies = ports.iter().map(|port| Client::connect(*port).run(command));
    replies.find(|reply| !reply.to_string().starts_with("-MOVED")).expect("a node that takes it")
}

pub struct Call(pub JoinHandle<Result<Option<String>, Error>>);

impl Call {
    pub async fn value(self) -> String {
        self.0.await.unwrap().unwrap().expect("a value")
    }

    pub async fn error(self) -> Error {
        self.0.await.unwrap().unwrap_err()
    }
}

/// A loader that records its calls. It fails if its value is "error", and finds no key called "absent".
#[derive(Clone)]
pub struct Origin {
    value: &'static str,
    calls: Arc<Mutex<Vec<Vec<String>>>>,
    open: watch::Sender<bool>,
}

impl Origin {
    pub fn of(value: &'static str) -> Origin {
        Origin { value, calls: Arc::default(), open: watch::Sender::new(true) }
    }

    /// Answers only after `release`.
    pub fn held(value: &'static str) -> Origin {
        Origin { open: watch::Sender::new(false), ..Origin::of(value) }
    }

    pub fn release(&self) {
        self.open.send_replace(true);
    }

    pub fn calls(&self) -> Vec<Vec<String>> {
        self.calls.lock().clone()
    }

    pub async fn called(&self, times: usize) {
        until(async || self.calls().len() >= times).await;
    }

    pub async fn load(self) -> Result<Option<String>, BoxError> {
        Ok(self.load_many(vec![String::new()]).await?.remove(""))
    }

    async fn load_many(self, keys: Vec<String>) -> Result<HashMap<String, String>, BoxError> {
        self.calls.lock().push(keys.clone());
        self.open.subscribe().wait_for(|open| *open).await?;
        if self.value == "error" {
            return Err("no database".into());
        }
        Ok(keys.into_iter().filter(|key| key != "absent").map(|key| (key, self.value.to_owned())).collect())
    }
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition().await {
        assert!(Instant::now() < deadline, "gave up waiting");
        sleep(Duration::from_millis(5)).await;
    }
}

/// Time for calls to get as far as they can. Too little makes a test weaker, but cannot fail it.
pub async fn settle() {
    sleep(Duration::from_millis(150)).await;
}
