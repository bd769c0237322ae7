//! Waits, under the settings of the application's connection.

use herdless_client::Cache;

use crate::scene::{Origin, PATIENT, Scene, TTL, until};

#[tokio::test]
async fn a_wait_follows_select() {
    let scene = Scene::start(1).await;
    let client = redis::Client::open(format!("redis://127.0.0.1:{}", scene.ports[0])).unwrap();
    let patient = redis::AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
    let mut connection = client.get_multiplexed_async_connection_with_config(&patient).await.unwrap();
    redis::cmd("SELECT").arg(3).exec_async(&mut connection).await.unwrap();
    let cache = Cache::with_config(connection, client, PATIENT);

    scene.prepare("SET k '\"zero\"'");
    let mut other = scene.servers[0].connect();
    other.prepare("SELECT 3");
    let token = other.run("LEASE k").items()[3].text();
    let call = tokio::spawn(async move { cache.get_or_load("k", || Origin::of("own").load(), TTL).await });
    until(async || call.is_finished() || other.run("XINSPECT k").field("waiters").int() == 1).await;
    other.prepare(&format!("XSET k '\"three\"' TOKEN {token}"));
    assert_eq!(call.await.unwrap().unwrap().unwrap(), "three");
}

#[cfg(feature = "cluster")]
#[tokio::test]
async fn a_wait_outlasts_a_cluster_clients_time_out() {
    use std::time::Duration;

    let mut scene = Scene::start(3).await;
    let builder = redis::cluster::ClusterClient::builder([format!("redis://127.0.0.1:{}", scene.ports[0])]);
    let builder = builder.connection_timeout(herdless_testkit::PATIENCE);
    let client = builder.response_timeout(Duration::from_millis(500)).build().unwrap();
    scene.cache = Cache::with_config(client.get_async_connection().await.unwrap(), client, PATIENT);
    // In the first third of the slots.
    let token = scene.lease("b");
    let call = scene.read("b", &Origin::of("own"), TTL);
    scene.sees_waiters("b", 1).await;

    let mut node = scene.servers[0].connect();
    let connections = node.info("total_connections_received");
    tokio::time::sleep(Duration::from_millis(1700)).await;
    assert_eq!(node.info("total_connections_received"), connections);
    assert_eq!(node.info_in("stampede", "waiters"), "1");
    scene.fill("b", &token, "theirs");
    assert_eq!(call.value().await, "theirs");
    assert_eq!(node.info_in("stampede", "waits"), "1");
}
