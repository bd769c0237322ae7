use std::time::Duration;

use herdless_client::{Config, Error};

use crate::scene::{Origin, PATIENT, Scene, TTL, open, settle, start_server, until};

/// In the first third of the slots.
const KEY: &str = "b";

async fn notice_outages_soon(scene: &mut Scene) {
    scene.cache = open(&scene.ports, Config { response_timeout: Duration::from_secs(1), ..PATIENT }).await;
}

async fn lose_server(scene: &mut Scene) {
    notice_outages_soon(scene).await;
    scene.servers.remove(0);
    assert_eq!(scene.read(KEY, &Origin::of("first"), TTL).value().await, "first");
}

async fn recovered(scene: &Scene) {
    until(async || {
        let first = scene.read(KEY, &Origin::of("one"), TTL).value().await;
        scene.read(KEY, &Origin::of("two"), TTL).value().await == first
    })
    .await;
}

async fn callers_share_one_load_until_the_server_is_back(mut scene: Scene) {
    lose_server(&mut scene).await;
    for value in ["new", "error"] {
        let origin = Origin::held(value);
        let first = scene.read(KEY, &origin, TTL);
        origin.called(1).await;
        let later = scene.read(KEY, &origin, TTL);
        settle().await;
        origin.release();
        if value == "error" {
            assert!(matches!(first.error().await, Error::Loader(_)));
            assert!(matches!(later.error().await, Error::OriginFailed { .. }));
        } else {
            assert_eq!([first.value().await, later.value().await], [value; 2]);
        }
        assert_eq!(origin.calls().len(), 1);
    }
    scene.servers.push(start_server(scene.ports[0], &scene.ports));
    recovered(&scene).await;
}

async fn neither_an_invalidation_nor_a_strict_read_shares_an_earlier_load(mut scene: Scene) {
    lose_server(&mut scene).await;
    let (old, new) = (Origin::held("old"), Origin::of("new"));
    let before = scene.read(KEY, &old, TTL);
    old.called(1).await;
    let strict = scene.read_strict(KEY, &new, TTL);
    settle().await;
    assert!(matches!(scene.cache.invalidate([KEY]).await, Err(Error::Redis(_))));
    assert_eq!(scene.read(KEY, &new, TTL).value().await, "new");
    old.release();
    assert_eq!([before.value().await, strict.value().await], ["old", "new"]);
}

async fn a_server_that_dies_under_a_load_and_a_wait_costs_neither_its_value(mut scene: Scene) {
    notice_outages_soon(&mut scene).await;
    let origin = Origin::held("new");
    let calls = [scene.read(KEY, &origin, TTL), scene.read(KEY, &origin, TTL)];
    scene.sees_waiters(KEY, 1).await;
    scene.servers.remove(0);
    origin.called(2).await;
    origin.release();
    for call in calls {
        assert_eq!(call.value().await, "new");
    }
}

async fn only_the_lost_nodes_keys_go_to_the_loader(mut scene: Scene) {
    // One key in each third of the slots.
    let (keys, origin) = ([KEY, "c", "a"], Origin::of("new"));
    scene.read_many(&keys, &Origin::of("old")).await.unwrap();
    lose_server(&mut scene).await;
    scene.read_many(&keys, &origin).await.unwrap();
    assert_eq!(origin.calls(), [if scene.ports.len() > 1 { &keys[..1] } else { &keys }]);
}

async fn a_frozen_server_is_an_outage_and_its_late_grant_is_released(mut scene: Scene) {
    notice_outages_soon(&mut scene).await;
    scene.servers[0].signal("STOP");
    assert_eq!(scene.read(KEY, &Origin::of("new"), TTL).value().await, "new");
    scene.servers[0].signal("CONT");
    recovered(&scene).await;
}

scenarios!(
    callers_share_one_load_until_the_server_is_back,
    neither_an_invalidation_nor_a_strict_read_shares_an_earlier_load,
    a_server_that_dies_under_a_load_and_a_wait_costs_neither_its_value,
    only_the_lost_nodes_keys_go_to_the_loader,
    a_frozen_server_is_an_outage_and_its_late_grant_is_released,
);
