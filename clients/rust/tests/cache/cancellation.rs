use futures_util::FutureExt;
use herdless_client::BoxError;

use crate::scene::{Origin, Scene, TTL, settle, until};

async fn a_dropped_loader_hands_over_without_a_failure(scene: Scene) {
    let origin = Origin::held("first");
    let first = scene.read("k", &origin, TTL);
    origin.called(1).await;
    let second = scene.read("k", &Origin::of("second"), TTL);
    scene.sees_waiters("k", 1).await;
    first.0.abort();
    assert_eq!(second.value().await, "second");
}

async fn a_panicking_loader_frees_the_key(scene: Scene) {
    async fn broken() -> Result<Option<u8>, BoxError> {
        panic!("a bug in the loader")
    }
    let cache = scene.cache.clone();
    let call = tokio::spawn(async move { cache.get_or_load("k", broken, TTL).await });
    assert!(call.await.unwrap_err().is_panic());
    scene.sees_no_lease("k").await;
}

async fn followers_outlive_the_dropped_leader_of_their_wait(scene: Scene) {
    let token = scene.lease("k");
    let leader = scene.read("k", &Origin::of("leader"), TTL);
    scene.sees_waiters("k", 1).await;
    let follower = scene.read("k", &Origin::of("follower"), TTL);
    settle().await;
    leader.0.abort();
    scene.prepare(&format!("XRELEASE k {token}"));
    assert_eq!(follower.value().await, "follower");
}

async fn a_lease_granted_to_an_abandoned_wait_is_released(scene: Scene) {
    let (token, origin) = (scene.lease("k"), Origin::of("new"));
    let call = scene.read("k", &origin, TTL);
    scene.sees_waiters("k", 1).await;
    // No task runs between these, so the grant is on its way when the caller leaves.
    scene.prepare(&format!("XRELEASE k {token}"));
    call.0.abort();
    scene.sees_no_lease("k").await;
    assert!(origin.calls().is_empty());
}

async fn a_lease_granted_to_an_abandoned_read_is_released(scene: Scene) {
    let dropped = scene.cache.get_or_load("k", || Origin::of("dropped").load(), TTL).now_or_never();
    assert!(dropped.is_none());
    // The connection is in order, so the dropped read has been answered once this one is.
    scene.read("{k}next", &Origin::of("new"), TTL).value().await;
    until(async || scene.run("LEASE k").items()[1].text() == "refresh").await;
}

scenarios!(
    a_dropped_loader_hands_over_without_a_failure,
    a_panicking_loader_frees_the_key,
    followers_outlive_the_dropped_leader_of_their_wait,
    a_lease_granted_to_an_abandoned_wait_is_released,
    a_lease_granted_to_an_abandoned_read_is_released,
);
