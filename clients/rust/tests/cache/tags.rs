//! Tags: given, added and passed up.

use std::collections::HashMap;

use herdless_client::{BoxError, Cache, Error, Options, add_tags, add_tags_to};

use crate::scene::{LONG, Origin, Scene, TTL, settle, until};

const GRACE: Options = TTL.grace(LONG);

/// Reads a value that its loader tags.
async fn part(cache: Cache, origin: Origin) -> Result<Option<String>, Error> {
    let load = || {
        add_tags(["added"]);
        origin.load()
    };
    cache.tagged(["given"]).get_or_load("part", load, GRACE).await
}

async fn page(cache: &Cache, key: &str, origin: Origin) -> String {
    let inner = cache.clone();
    cache.get_or_load(key, || part(inner, origin), GRACE).await.unwrap().unwrap()
}

async fn tags_pass_up_from_a_load_and_from_a_hit(scene: Scene) {
    for tag in ["given", "added"] {
        for key in ["loaded", "hit"] {
            assert_eq!(page(&scene.cache, key, Origin::of(tag)).await, tag);
        }
        scene.cache.invalidate_tags(["other"]).await.unwrap();
        assert_eq!(scene.run("EXISTS hit").int(), 1);
        scene.cache.invalidate_tags([tag]).await.unwrap();
        for key in ["part", "loaded", "hit"] {
            assert_eq!(scene.run(&format!("EXISTS {key}")).int(), 0, "{key} {tag}");
        }
    }
}

async fn a_load_does_not_slip_past_its_tag(scene: Scene) {
    let (cache, old) = (scene.cache.clone(), Origin::held("old"));
    let origin = old.clone();
    let racing = tokio::spawn(async move { page(&cache, "page", origin).await });
    old.called(1).await;
    scene.cache.invalidate_tags(["added"]).await.unwrap();
    old.release();
    assert_eq!(racing.await.unwrap(), "old");
    assert_eq!(page(&scene.cache, "page", Origin::of("new")).await, "new");
}

async fn a_refresh_does_not_build_on_a_stale_part(scene: Scene) {
    page(&scene.cache, "page", Origin::of("old")).await;
    scene.cache.mark_tags_stale(["added"]).await.unwrap();
    assert_eq!(page(&scene.cache, "page", Origin::of("new")).await, "old");
    until(async || !scene.run("GET page").is_nil()).await;
    assert_eq!(scene.run("GET page").text(), "\"new\"");
}

async fn a_batch_tags_its_keys_apart(scene: Scene) {
    let load = |keys: Vec<String>| async move {
        add_tags_to("a", ["only a"]);
        Ok::<HashMap<_, _>, BoxError>(keys.into_iter().map(|key| (key, 1)).collect())
    };
    scene.cache.get_or_load_many(["a", "b"], load, TTL).await.unwrap();
    scene.cache.invalidate_tags(["only a"]).await.unwrap();
    assert_eq!([scene.run("EXISTS a").int(), scene.run("EXISTS b").int()], [0, 1]);
}

async fn a_tag_that_is_too_long_is_refused(scene: Scene) {
    let result =
        scene.cache.tagged(["t".repeat(257)]).get_or_load("k", || Origin::of("new").load(), TTL).await;
    assert!(matches!(result, Err(Error::InvalidOption(_))), "{result:?}");
}

async fn a_value_with_too_many_tags_is_served_uncached(scene: Scene) {
    for (count, stored) in [(10_001, 0), (10_000, 1)] {
        let cache = scene.cache.tagged((0..count).map(|number| number.to_string()));
        let value = cache.get_or_load("k", || Origin::of("new").load(), TTL).await.unwrap();
        assert_eq!((value.as_deref(), scene.run("EXISTS k").int()), (Some("new"), stored));
        until(async || scene.inspect("k", "lease-ms") <= 0).await;
        settle().await;
    }
    scene.cache.invalidate_tags(["9999"]).await.unwrap();
    assert_eq!(scene.run("EXISTS k").int(), 0);
}

scenarios!(
    tags_pass_up_from_a_load_and_from_a_hit,
    a_load_does_not_slip_past_its_tag,
    a_refresh_does_not_build_on_a_stale_part,
    a_batch_tags_its_keys_apart,
    a_tag_that_is_too_long_is_refused,
    a_value_with_too_many_tags_is_served_uncached,
);
