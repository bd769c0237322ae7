//! Errors that are answers.

use futures_util::future::join_all;
use herdless_client::{Error, Options};

use crate::scene::{Call, LONG, Origin, Scene, TTL, settle, until};

const ANSWERS: Options = TTL.answers(|error| error.to_string() == "no database");

async fn each_caller_gets_its_own_answer_and_nothing_backs_off(scene: Scene) {
    let (first, others) = (Origin::held("error"), Origin::held("error"));
    let mut calls = vec![scene.read("k", &first, ANSWERS)];
    first.called(1).await;
    calls.extend((0..10).map(|_| scene.read("k", &others, ANSWERS)));
    scene.sees_waiters("k", 1).await;
    settle().await;
    first.release();
    // All at once, not each behind the other.
    others.called(10).await;
    others.release();
    for error in join_all(calls.into_iter().map(Call::error)).await {
        assert!(matches!(error, Error::Loader(_)), "{error}");
    }
    assert_eq!(scene.inspect("k", "failures"), 0);
    assert_eq!(scene.read("k", &Origin::of("new"), ANSWERS).value().await, "new");
}

async fn an_answer_ends_the_stale_value(scene: Scene) {
    scene.read("k", &Origin::of("old"), TTL).value().await;
    scene.cache.mark_stale(["k"], Some(LONG)).await.unwrap();
    assert_eq!(scene.read("k", &Origin::of("error"), ANSWERS).value().await, "old");
    until(async || scene.run("XINSPECT k").field("state").text() == "miss").await;
}

scenarios!(each_caller_gets_its_own_answer_and_nothing_backs_off, an_answer_ends_the_stale_value);
