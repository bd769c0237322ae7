//! Redis and Valkey in herdless's place.

use futures_util::future::join_all;
use herdless_client::Error;
use herdless_testkit::Process;

use crate::scene::{Call, LONG, Origin, PATIENT, Scene, TTL, open, settle};

async fn works_with_get_and_set(program: &str) {
    let server = Process::redis(program, &[]);
    let ports = vec![server.port];
    let scene = Scene { cache: open(&ports, PATIENT).await, servers: vec![server], ports };

    let origin = Origin::held("new");
    let calls: Vec<Call> = (0..10).map(|_| scene.read("k", &origin, TTL.grace(LONG).jitter(0.1))).collect();
    origin.called(1).await;
    settle().await;
    origin.release();
    assert_eq!(join_all(calls.into_iter().map(Call::value)).await, ["new"; 10]);
    assert_eq!((origin.calls().len(), scene.run("GET k").text()), (1, "\"new\"".to_owned()));
    assert!((500..=600).contains(&scene.run("TTL k").int()));

    for _ in 0..2 {
        assert_eq!(scene.read_many(&["k", "absent"], &origin).await.unwrap().len(), 1);
    }
    assert_eq!(origin.calls().len(), 2);

    scene.cache.mark_stale(["k"], None).await.unwrap();
    let old = Origin::held("old");
    let overtaken = scene.read_strict("k", &old, TTL);
    old.called(1).await;
    scene.cache.invalidate(["k"]).await.unwrap();
    old.release();
    assert_eq!(overtaken.value().await, "old");
    assert!(scene.run("GET k").is_nil());

    let tagged = scene.cache.tagged(["t"]).get_or_load("k", || origin.load(), TTL).await;
    assert!(matches!(tagged, Err(Error::Unsupported)), "{tagged:?}");
    assert!(matches!(scene.cache.invalidate_tags(["t"]).await, Err(Error::Unsupported)));
}

#[needs("redis-server")]
#[tokio::test]
async fn redis() {
    works_with_get_and_set("redis-server").await;
}

#[needs("valkey-server")]
#[tokio::test]
async fn valkey() {
    works_with_get_and_set("valkey-server").await;
}
