//! One caller: hits, misses, stale values, failures and bad input.

use std::time::Duration;

use herdless_client::{BoxError, Codec, Error, Options, Policy};

use crate::scene::{LONG, Origin, Scene, TTL, until};

async fn a_miss_loads_and_a_hit_does_not(scene: Scene) {
    let origin = Origin::of("new");
    for _ in 0..2 {
        assert_eq!(scene.read("k", &origin, TTL).value().await, "new");
    }
    assert_eq!(origin.calls().len(), 1);
    assert_eq!(scene.run("GET k").text(), "\"new\"");
    scene.cache.invalidate(["k", "absent"]).await.unwrap();
    assert_eq!(scene.read("k", &Origin::of("newer"), TTL).value().await, "newer");
}

async fn not_found_is_cached_for_its_own_ttl(scene: Scene) {
    let options = TTL.not_found_ttl(Duration::from_secs(60));
    for value in [None, Some(1)] {
        let found = scene.cache.get_or_load("k", move || async move { Ok::<_, BoxError>(value) }, options);
        assert_eq!(found.await.unwrap(), None);
    }
    assert!((1..=60_000).contains(&scene.inspect("k", "fresh-ms")));
}

async fn another_codec_stores_its_own_bytes(scene: Scene) {
    struct Raw;
    impl Codec<Vec<u8>> for Raw {
        fn encode(&self, value: &Vec<u8>) -> Result<Vec<u8>, BoxError> {
            Ok(value.clone())
        }
        fn decode(&self, data: &[u8]) -> Result<Vec<u8>, BoxError> {
            Ok(data.to_vec())
        }
    }
    let cache = scene.cache.with_codec(Raw);
    for (key, bytes) in [("binary", &b"\xff\0"[..]), ("empty", b"")] {
        for _ in 0..2 {
            let found = cache.get_or_load(key, async || Ok::<_, BoxError>(Some(bytes.to_vec())), TTL).await;
            assert_eq!(found.unwrap().unwrap(), bytes);
        }
        assert_eq!(scene.run(&format!("GET {key}")).bytes(), bytes);
    }
    assert!(matches!(scene.read("binary", &Origin::of("new"), TTL).error().await, Error::Codec(_)));
}

async fn a_stale_value_is_served_while_it_reloads_except_to_a_strict_read(scene: Scene) {
    scene.read("k", &Origin::of("old"), TTL.grace(LONG)).value().await;
    scene.cache.mark_stale(["k"], None).await.unwrap();
    let origin = Origin::held("new");
    for _ in 0..3 {
        assert_eq!(scene.read("k", &origin, TTL).value().await, "old");
    }
    let strict = scene.read_strict("k", &origin, TTL);
    scene.sees_waiters("k", 1).await;
    origin.release();
    assert_eq!(strict.value().await, "new");
    assert_eq!(origin.calls().len(), 1);
}

async fn a_fresh_value_is_refreshed_early(scene: Scene) {
    let eager = TTL.policy(Policy::XFetch { beta: 1e12 }).after(0.0).jitter(0.1);
    scene.prepare("SET k '\"old\"' EX 600");
    assert_eq!(scene.read("k", &Origin::of("new"), eager).value().await, "old");
    scene.cache.close().await;
    assert_eq!(scene.run("GET k").text(), "\"new\"");
}

async fn a_failed_refresh_starts_a_back_off(scene: Scene) {
    scene.prepare("SET k '\"old\"'");
    scene.cache.mark_stale(["k"], Some(LONG)).await.unwrap();
    assert_eq!(scene.read("k", &Origin::of("error"), TTL).value().await, "old");
    scene.cache.close().await;
    assert_eq!(scene.inspect("k", "failures"), 1);
}

async fn a_failure_reaches_its_caller_and_then_backs_off(scene: Scene) {
    let read = || scene.read("k", &Origin::of("error"), TTL).error();
    assert!(matches!(read().await, Error::Loader(error) if error.to_string() == "no database"));
    until(async || matches!(read().await, Error::OriginFailed { key, .. } if key == "k")).await;
}

async fn a_failure_falls_back_to_the_error_window_unless_strict(scene: Scene) {
    for key in ["a", "b"] {
        scene.read(key, &Origin::of("old"), TTL.if_error(LONG)).value().await;
    }
    scene.cache.mark_stale(["a", "b"], None).await.unwrap();
    let failing = Origin::of("error");
    assert_eq!(scene.read("a", &failing, TTL).value().await, "old");
    assert_eq!(failing.calls().len(), 1);
    assert!(matches!(scene.read_strict("b", &failing, TTL).error().await, Error::Loader(_)));
}

async fn a_bypass_loads_without_storing(scene: Scene) {
    scene.prepare(&format!("XRELEASE k {} BYPASS 600000", scene.lease("k")));
    for value in ["one", "two"] {
        assert_eq!(scene.read("k", &Origin::of(value), TTL).value().await, value);
    }
}

async fn bad_input_is_named_and_strands_no_lease(scene: Scene) {
    let origin = Origin::of("new");
    let zero = Options::ttl(Duration::ZERO);
    for (name, options) in
        [("ttl", zero), ("jitter", TTL.jitter(f64::NAN)), ("grace", TTL.grace(Duration::MAX))]
    {
        assert!(scene.read("k", &origin, options).error().await.to_string().contains(name));
    }
    assert!(scene.read_strict("k", &origin, TTL.grace(LONG)).error().await.to_string().contains("strict"));
    scene.prepare("LPUSH list 1");
    assert!(scene.read_many(&["list", "cold"], &origin).await.unwrap_err().to_string().contains("WRONGTYPE"));
    scene.sees_no_lease("cold").await;
    assert!(origin.calls().is_empty());
}

scenarios!(
    a_miss_loads_and_a_hit_does_not,
    not_found_is_cached_for_its_own_ttl,
    another_codec_stores_its_own_bytes,
    a_stale_value_is_served_while_it_reloads_except_to_a_strict_read,
    a_fresh_value_is_refreshed_early,
    a_failed_refresh_starts_a_back_off,
    a_failure_reaches_its_caller_and_then_backs_off,
    a_failure_falls_back_to_the_error_window_unless_strict,
    a_bypass_loads_without_storing,
    bad_input_is_named_and_strands_no_lease,
);
