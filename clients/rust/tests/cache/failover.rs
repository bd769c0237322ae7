//! Sentinel's failovers, and servers that take no writes.

use std::process::Command;
use std::time::Duration;

use herdless_client::{Cache, Error};
use herdless_testkit::{Process, eventually, peer};
use redis::sentinel::{SentinelClient, SentinelServerType};

use crate::scene::{Origin, PATIENT, Scene, TTL, settle, until};

/// A primary and its replica, whose scenes share one cache. Sentinel fails over only when it is told to.
struct Watched {
    old: Scene,
    new: Scene,
    sentinel: Process,
}

impl Watched {
    async fn start() -> Watched {
        let (mut old, mut new) = (Scene::start(1).await, Scene::start(1).await);
        let mut replica = new.servers[0].connect();
        replica.check(&format!("REPLICAOF 127.0.0.1 {}", old.ports[0]), "+OK");
        eventually("it has synced", || replica.info_in("replication", "master_link_status") == "up");

        let mut redis = Command::new(peer("redis-server"));
        let sentinel = old.servers[0].start_sentinel(&mut redis, "Shop", Duration::from_secs(600));

        let sentinels = vec![format!("redis://127.0.0.1:{}", sentinel.port)];
        let client = SentinelClient::build(sentinels, String::from("Shop"), None, SentinelServerType::Master);
        old.cache = Cache::with_sentinel(client.unwrap(), PATIENT);
        new.cache = old.cache.clone();
        arrives_at(&old, "first").await;
        Watched { old, new, sentinel }
    }

    async fn fail_over(&self) {
        let mut sentinel = self.sentinel.connect();
        until(async || sentinel.run("SENTINEL FAILOVER Shop").to_string() == "+OK").await;
        let address = format!(":{},", self.new.ports[0]);
        until(async || sentinel.info_in("sentinel", "master0").contains(&address)).await;
    }
}

async fn arrives_at(scene: &Scene, witness: &str) {
    scene.servers[0].connect().check(&format!("SET {witness} '\"here\"'"), "+OK");
    until(async || scene.read(witness, &Origin::of("elsewhere"), TTL).value().await == "here").await;
}

async fn waits_at(scene: &Scene, key: &str) {
    let token = scene.lease(key);
    let call = scene.read(key, &Origin::of("own"), TTL);
    until(async || call.0.is_finished() || scene.inspect(key, "waiters") == 1).await;
    scene.fill(key, &token, "theirs");
    assert_eq!(call.value().await, "theirs");
}

#[needs("redis-server")]
#[tokio::test]
async fn it_follows_when_the_primary_dies() {
    let watched = Watched::start().await;
    let Watched { old, new, .. } = &watched;
    old.lease("before");
    let call = old.read("before", &Origin::of("own"), TTL);
    old.sees_waiters("before", 1).await;
    old.servers[0].signal("KILL");
    assert_eq!(call.value().await, "own");
    watched.fail_over().await;
    arrives_at(new, "second").await;
    waits_at(new, "after").await;
    new.cache.invalidate(["after"]).await.unwrap();
    assert_eq!(new.run("EXISTS after").int(), 0);
}

#[needs("redis-server")]
#[tokio::test]
async fn no_wait_stays_with_a_deposed_primary() {
    let watched = Watched::start().await;
    waits_at(&watched.old, "before").await;
    watched.fail_over().await;
    let mut old = watched.old.servers[0].connect();
    let refusal = old.run("SET after '\"outdated\"'").to_string();
    assert!(refusal.starts_with("-NOREPLICAS") || refusal.starts_with("-READONLY"), "{refusal}");
    let clients = old.run("CLIENT LIST").text();
    for client in
        clients.lines().filter(|line| !line.contains("cmd=lease") && !line.contains("cmd=client|list"))
    {
        let id = client.split([' ', '=']).nth(1).unwrap();
        assert!(old.run(&format!("CLIENT KILL ID {id}")).int() <= 1);
    }
    arrives_at(&watched.new, "second").await;
    waits_at(&watched.new, "after").await;
}

async fn refused_invalidation(scene: &Scene) -> Option<String> {
    let Err(Error::Redis(error)) = scene.cache.invalidate(["k"]).await else { return None };
    error.code().map(String::from)
}

#[tokio::test]
async fn a_replica_is_an_outage_until_it_is_promoted() {
    let (scene, primary) = (Scene::start(1).await, Process::herdless(&[]));
    let mut control = scene.servers[0].connect();
    control.check(&format!("REPLICAOF 127.0.0.1 {}", primary.port), "+OK");
    for value in ["one", "two", "three"] {
        assert_eq!(scene.read("k", &Origin::of(value), TTL).value().await, value);
        settle().await;
    }
    assert!(control.info("cmdstat_xget").contains("rejected_calls=1,"), "only the probe asked again");
    assert_eq!(refused_invalidation(&scene).await.as_deref(), Some("READONLY"));
    control.check("REPLICAOF NO ONE", "+OK");
    arrives_at(&scene, "witness").await;
}

#[tokio::test]
async fn without_replicas_reads_go_on_and_an_invalidation_fails() {
    let scene = Scene::start(1).await;
    scene.servers[0].connect().check("CONFIG SET min-replicas-to-write 1", "+OK");
    assert_eq!(scene.read("k", &Origin::of("new"), TTL).value().await, "new");
    assert_eq!(refused_invalidation(&scene).await.as_deref(), Some("NOREPLICAS"));
}
