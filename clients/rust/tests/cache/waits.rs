//! Many callers: shared waits, invalidations during a load, and batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use herdless_client::{BoxError, Config, Error};
use tokio::time::sleep;

use crate::scene::{Call, Origin, PATIENT, Scene, TTL, open, settle, until};

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

async fn a_herd_loads_once_and_shares_a_wait(scene: Scene) {
    let origin = Origin::held("new");
    let calls: Vec<Call> = (0..200).map(|_| scene.read("k", &origin, TTL.timeout(Duration::MAX))).collect();
    scene.sees_waiters("k", 1).await;
    settle().await;
    assert!(scene.inspect("k", "waiters") <= 1);
    origin.release();
    assert_eq!(join_all(calls.into_iter().map(Call::value)).await, ["new"; 200]);
    assert_eq!(origin.calls().len(), 1);
}

async fn the_hook_hears_of_the_callers_that_the_server_does_not_see(scene: Scene) {
    let (spared, token, origin) = (Arc::new(AtomicU64::new(0)), scene.lease("k"), Origin::of("own"));
    let counter = spared.clone();
    scene.cache.on_spared(move |key| _ = counter.fetch_add(if key == "k" { 1 } else { 100 }, SeqCst));
    let calls: Vec<Call> = (0..20).map(|_| scene.read("k", &origin, TTL)).collect();
    scene.sees_waiters("k", 1).await;
    settle().await;
    scene.fill("k", &token, "filled");
    assert_eq!(join_all(calls.into_iter().map(Call::value)).await, ["filled"; 20]);
    // One waited at the server. A caller that starts late is a plain hit.
    assert!((1..=19).contains(&spared.swap(0, SeqCst)));
    for key in ["k", "alone"] {
        scene.read(key, &origin, TTL).value().await;
    }
    assert_eq!(spared.load(SeqCst), 0);
}

async fn a_caller_after_a_delete_does_not_share_the_wait_from_before_it(scene: Scene) {
    for read in [Scene::read, Scene::read_strict] {
        scene.prepare("DEL k");
        let (token, origin) = (scene.lease("k"), Origin::of("new"));
        let before = read(&scene, "k", &origin, TTL);
        scene.sees_waiters("k", 1).await;
        scene.prepare("DEL k");
        let after = read(&scene, "k", &origin, TTL);
        settle().await;
        assert_eq!(scene.fill("k", &token, "old"), 0);
        assert_eq!([before.value().await, after.value().await], ["old", "new"]);
    }
}

async fn a_refused_fill_is_good_only_for_callers_from_before(scene: Scene) {
    let (token, old) = (scene.lease("k"), Origin::held("old"));
    let before = scene.read("k", &old, TTL);
    scene.sees_waiters("k", 1).await;
    scene.prepare(&format!("XRELEASE k {token}"));
    old.called(1).await;
    scene.prepare("DEL k");
    let after = scene.read("k", &Origin::of("new"), TTL);
    scene.sees_waiters("k", 1).await;
    old.release();
    assert_eq!([before.value().await, after.value().await], ["old", "new"]);
}

async fn under_constant_deletes_no_read_is_outdated_or_starved(scene: Scene) {
    let (version, loading) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let read = async |reader: u64| {
        for round in 0..10 {
            sleep(ms((reader * 7 + round * 3) % 20)).await;
            let (floor, version, loading) = (version.load(SeqCst), version.clone(), loading.clone());
            let load = move || async move {
                assert_eq!(loading.fetch_add(1, SeqCst), 0);
                let seen = version.load(SeqCst);
                sleep(ms(20)).await;
                loading.fetch_sub(1, SeqCst);
                Ok::<_, BoxError>(Some(seen))
            };
            assert!(scene.cache.get_or_load("k", load, TTL).await.unwrap().unwrap() >= floor);
        }
    };
    let write = async {
        loop {
            version.fetch_add(1, SeqCst);
            scene.prepare("DEL k");
            sleep(ms(3)).await;
        }
    };
    tokio::select! { _ = join_all((0..12).map(read)) => {}, () = write => {} }
}

async fn a_follower_outlasts_a_leader_that_times_out(scene: Scene) {
    let (token, origin) = (scene.lease("k"), Origin::of("new"));
    let leader = scene.read("k", &origin, TTL.timeout(ms(200)));
    let follower = scene.read("k", &origin, TTL);
    assert!(matches!(leader.error().await, Error::WaitTimeout { key, .. } if key == "k"));
    // Past the redis crate's default response time-out.
    sleep(ms(600)).await;
    scene.sees_waiters("k", 1).await;
    scene.fill("k", &token, "theirs");
    assert_eq!(follower.value().await, "theirs");
}

async fn waits_beyond_the_pool_poll(mut scene: Scene) {
    scene.cache = open(&scene.ports, Config { wait_connections: 2, ..PATIENT }).await;
    let keys = ["a", "b", "c", "d", "e", "f"];
    let tokens = keys.map(|key| scene.lease(key));
    let calls = keys.map(|key| scene.read(key, &Origin::of("new"), TTL));
    settle().await;
    until(async || keys.iter().map(|key| scene.inspect(key, "waiters")).sum::<i64>() == 2).await;
    for (key, token) in keys.iter().zip(tokens) {
        scene.fill(key, &token, "theirs");
    }
    assert_eq!(join_all(calls.map(Call::value)).await, ["theirs"; 6]);
}

async fn a_long_load_keeps_its_lease_and_a_hung_one_is_replaced(scene: Scene) {
    let origin = Origin::held("late");
    let slow = scene.read("slow", &origin, TTL.lease(ms(1200)));
    let hung = scene.read("hung", &origin, TTL.lease(ms(100)).renew_for(ms(200)));
    origin.called(2).await;
    sleep(ms(1600)).await;
    assert_eq!(scene.run("LEASE slow").items()[1].text(), "wait");
    assert_eq!(scene.read("hung", &Origin::of("new"), TTL).value().await, "new");
    origin.release();
    join_all([slow.value(), hung.value()]).await;
    assert_eq!([scene.run("GET slow").text(), scene.run("GET hung").text()], ["\"late\"", "\"new\""]);
}

async fn nested_loads_work_and_a_cycle_times_out(scene: Scene) {
    let nested = |outer, inner: &'static str| {
        let cache = scene.cache.clone();
        let load = move || async move {
            cache.get_or_load(inner, || Origin::of("new").load(), TTL.timeout(ms(200))).await
        };
        scene.cache.get_or_load(outer, load, TTL)
    };
    assert_eq!(nested("page", "fragment").await.unwrap().unwrap(), "new");
    let Err(Error::Loader(inner)) = nested("self", "self").await else { panic!("a cycle must fail") };
    assert!(matches!(inner.downcast_ref(), Some(Error::WaitTimeout { .. })));
}

async fn a_batch_fills_its_own_keys_before_it_waits(scene: Scene) {
    scene.prepare("SET hit '\"old\"'");
    let (token, origin) = (scene.lease("theirs"), Origin::of("new"));
    let other = async {
        scene.sees_waiters("theirs", 1).await;
        assert_eq!(scene.run("GET ours").text(), "\"new\"");
        scene.prepare(&format!("XRELEASE theirs {token}"));
    };
    let (page, ()) =
        tokio::join!(scene.read_many(&["theirs", "hit", "ours", "absent", "ours"], &origin), other);
    let expected = [("theirs", "new"), ("hit", "old"), ("ours", "new")];
    assert_eq!(page.unwrap(), expected.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
    assert_eq!(origin.calls(), [&["ours", "absent"][..], &["theirs"]]);
}

async fn overlapping_batches_load_each_key_once(scene: Scene) {
    let origin = Origin::held("new");
    let batches = [["a", "b", "c", "d"], ["f", "e", "d", "c"], ["e", "a", "g", "f"]];
    let release = async {
        settle().await;
        origin.release();
    };
    let (pages, ()) =
        tokio::join!(join_all(batches.iter().map(|keys| scene.read_many(keys, &origin))), release);
    assert!(pages.into_iter().all(|page| page.unwrap().len() == 4));
    let mut loaded = origin.calls().concat();
    loaded.sort();
    assert_eq!(loaded, ["a", "b", "c", "d", "e", "f", "g"]);
}

scenarios!(
    a_herd_loads_once_and_shares_a_wait,
    the_hook_hears_of_the_callers_that_the_server_does_not_see,
    a_caller_after_a_delete_does_not_share_the_wait_from_before_it,
    a_refused_fill_is_good_only_for_callers_from_before,
    under_constant_deletes_no_read_is_outdated_or_starved,
    a_follower_outlasts_a_leader_that_times_out,
    waits_beyond_the_pool_poll,
    a_long_load_keeps_its_lease_and_a_hung_one_is_replaced,
    nested_loads_work_and_a_cycle_times_out,
    a_batch_fills_its_own_keys_before_it_waits,
    overlapping_batches_load_each_key_once,
);
