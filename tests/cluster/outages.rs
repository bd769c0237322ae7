//! An etcd that stalls, is out of reach, or refuses.

use herdless_testkit::{Cable, Process, eventually, free_port};

use super::etcd::Etcd;
use super::nodes::*;
use crate::operations::scrape::get;

const BALLAST: usize = 1000;

fn filled<const COUNT: usize>(etcd: &Etcd, lease_seconds: u64, flags: &[&str]) -> [Process; COUNT] {
    let nodes = [(); COUNT].map(|()| joining(&etcd.url, lease_seconds, flags));
    await_cluster(&nodes);
    store_ballast(&nodes, BALLAST);
    nodes
}

fn await_registered(etcd: &Etcd, nodes: &[Process]) {
    eventually("all are registered", || {
        let registered = etcd.control("get --prefix --keys-only /herdless/nodes/");
        nodes.iter().all(|node| registered.contains(&id(node)))
            && nodes.iter().all(|node| cluster_info(&mut node.connect(), "etcd_reachable") == "1")
    });
    await_cluster(nodes);
}

#[needs("etcd", "etcdctl")]
#[test]
fn the_cluster_serves_on_while_etcd_is_frozen_and_keeps_its_keys_afterwards() {
    let etcd = Etcd::start();
    let nodes: [_; 4] = filled(&etcd, SHORT_LEASE, &["--cluster-replicas", "1"]);
    let ids = nodes.each_ref().map(id);
    etcd.signal("STOP");
    await_lapse(&nodes, SHORT_LEASE);
    eventually("all keys are served", || ballast_left(&nodes, BALLAST) == BALLAST);
    eventually("a key is deleted", || on_owners(&nodes, &["UNLINK ballast:0".into()])[0].len() == 1);
    etcd.signal("CONT");
    await_registered(&etcd, &nodes);
    assert_eq!((ballast_left(&nodes, BALLAST), nodes.each_ref().map(id)), (BALLAST - 1, ids));
}

/// As a leader of etcd before 3.4.31 and 3.5.13 does when it has stalled.
#[needs("etcd", "etcdctl")]
#[test]
fn leases_that_etcd_ends_before_their_time_cost_no_key() {
    let etcd = Etcd::start();
    let nodes: [_; 3] = filled(&etcd, LONG_LEASE, &[]);
    let (ids, leases) = (nodes.each_ref().map(id), etcd.control("lease list"));
    assert!(leases.lines().count() > nodes.len(), "{leases}");
    leases.lines().skip(1).for_each(|lease| drop(etcd.control(&format!("lease revoke {lease}"))));
    await_registered(&etcd, &nodes);
    assert_eq!((ballast_left(&nodes, BALLAST), nodes.each_ref().map(id)), (BALLAST, ids));
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_new_node_takes_nothing_from_a_cluster_that_is_cut_off_but_all_from_one_that_has_died() {
    let etcd = Etcd::start();
    let cable = Cable::to(etcd.port);
    let nodes = [(); 2].map(|()| joining(&cable.url(), SHORT_LEASE, &[]));
    await_cluster(&nodes);
    store_ballast(&nodes, BALLAST);
    cable.set_lossy(true);
    let new = joining(&etcd.url, LONG_LEASE, &[]);
    eventually("it says why it waits", || new.log().contains("they may be serving on"));
    await_lapse(&nodes, SHORT_LEASE);
    assert_eq!(cluster_count(&mut new.connect(), "my_slots_served"), 0);
    eventually("all keys are served", || ballast_left(&nodes, BALLAST) == BALLAST);
    drop(nodes);
    await_cluster([&new]);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_move_that_etcd_cannot_hear_of_leaves_its_slots_served() {
    let etcd = Etcd::start();
    let cable = Cable::to(etcd.port);
    let first = joining(&cable.url(), SHORT_LEASE, &["--cluster-move-share", "1"]);
    store_ballast([&first], 4 * BALLAST);
    let second = joining(&etcd.url, LONG_LEASE, &[]);
    await_keys_sent(&first);
    cable.set_lossy(true);
    set_move_share([&first], 100);
    await_lapse([&first], SHORT_LEASE);
    eventually("all keys are served", || ballast_left([&first], 4 * BALLAST) == 4 * BALLAST);
    cable.set_lossy(false);
    await_cluster([&first, &second]);
    assert_eq!(ballast_left([&first, &second], 4 * BALLAST), 4 * BALLAST);
}

#[needs("etcd", "etcdctl")]
#[test]
fn after_etcd_has_lost_its_data_a_node_waits_out_the_lease_that_was_granted() {
    // This etcd grants no lease under 5 s.
    let [mut etcd] = Etcd::members("http", &["--election-timeout", "3000"], &[]);
    let cable = Cable::to(etcd.port);
    let nodes = [cable.url(), etcd.url.clone()].map(|url| joining(&url, SHORT_LEASE, &[]));
    await_cluster(&nodes);
    assert!(nodes[1].log().contains("lease_seconds=5"));
    cable.set_lossy(true);
    etcd.kill();
    etcd.lose_data();
    etcd.flags.truncate(etcd.flags.len() - 2);
    etcd.resume();
    await_cluster([&nodes[1]]);
    nodes[0].connect().check("GET bar", DOWN);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_failover_that_etcd_has_no_space_for_shows_in_the_state_the_health_and_the_metrics() {
    let ([etcd], port) = (Etcd::members("http", &["--quota-backend-bytes", "500000"], &[]), free_port());
    let first = joining(&etcd.url, LONG_LEASE, &["--metrics-port", &port.to_string()]);
    let second = joining(&etcd.url, SHORT_LEASE, &[]);
    await_cluster([&first, &second]);
    let has_metric = |line: &str| get(port, "/metrics").1.contains(&format!("\nherdless_cluster_{line}\n"));
    assert!(has_metric("slots_failed 0") && has_metric("etcd_reachable 1") && get(port, "/health").0 == 200);
    let filler = format!("put filler {}", "x".repeat(100_000));
    eventually("etcd is full", || etcd.try_control(&filler).is_err());
    drop(second);
    let mut client = first.connect();
    eventually("the state says so", || cluster_info(&mut client, "state") == "fail");
    assert_eq!(cluster_count(&mut client, "slots_fail"), 8192);
    let (status, reason) = get(port, "/health");
    assert!(status == 503 && reason.contains("database space exceeded"), "{status} {reason}");
    assert!(has_metric("slots_failed 8192"));

    let deleted: serde_json::Value = serde_json::from_str(&etcd.control("del filler -w json")).unwrap();
    etcd.control(&format!("compact --physical {}", deleted["header"]["revision"]));
    ["defrag", "alarm disarm"].into_iter().for_each(|command| drop(etcd.control(command)));
    await_cluster([&first]);
    eventually("it is healthy", || get(port, "/health").0 == 200);
    assert_eq!(cluster_info(&mut client, "state"), "ok");
}
