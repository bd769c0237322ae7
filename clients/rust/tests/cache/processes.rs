//! Several processes, which are this test binary run again. They count their loads in the server.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use futures_util::future::try_join_all;
use herdless_client::BoxError;

use crate::scene::{PATIENT, Scene, TTL, open, run, settle, until};

const PORTS: &str = "HERDLESS_WORKER_PORTS";
const WORKERS: i64 = 3;
const KEYS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

async fn three_processes_load_each_key_once(scene: Scene) {
    let spawn = |_| {
        let mut worker = Command::new(std::env::current_exe().unwrap());
        worker.args(["--ignored", "--exact", "processes::worker"]).stdout(Stdio::null());
        worker.env(PORTS, serde_json::to_string(&scene.ports).unwrap()).spawn().unwrap()
    };
    for mut worker in (0..WORKERS).map(spawn).collect::<Vec<_>>() {
        assert!(worker.wait().unwrap().success());
    }
    assert_eq!(KEYS.map(|key| scene.run(&format!("GET loads:{key}")).text()), ["1"; 6]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a part of three_processes_load_each_key_once"]
async fn worker() {
    let Ok(ports) = std::env::var(PORTS) else { return };
    let ports: Vec<u16> = serde_json::from_str(&ports).unwrap();
    let cache = open(&ports, PATIENT).await;
    run(&ports, "INCR ready");
    until(async || run(&ports, "INCRBY ready 0").int() == WORKERS).await;

    let load = move |keys: Vec<String>| {
        let count = |key: String| (key.clone(), run(&ports, &format!("INCR loads:{key}")).int());
        let counts: HashMap<String, i64> = keys.into_iter().map(count).collect();
        async {
            settle().await;
            Ok::<_, BoxError>(counts)
        }
    };
    let read = |_| {
        let (cache, load) = (cache.clone(), load.clone());
        tokio::spawn(async move { cache.get_or_load_many(KEYS, load, TTL).await })
    };
    for page in try_join_all((0..20).map(read)).await.unwrap() {
        assert_eq!(page.unwrap().into_values().collect::<Vec<_>>(), [1; 6]);
    }
}

scenarios!(three_processes_load_each_key_once,);
