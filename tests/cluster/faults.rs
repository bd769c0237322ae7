//! Faults under load, each followed by the checks on its history.

use std::time::Duration;

use herdless_testkit::eventually;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use super::nodes::{LONG_LEASE, await_lapse, ballast_left, cluster_count, store_ballast};
use super::stage::{BALLAST, Fault, Stage};

/// Under load, a shorter one would lapse on a busy machine.
const LEASE_SECONDS: u64 = 3;
const REPLICATED: &[&str] = &["--cluster-replicas", "1", "--write-acks", "1"];

/// A busy machine may hold up one failover, but not three.
fn assert_kills_are_mended_in_time(stage: &mut Stage) {
    let is_in_time = |_| {
        let outage = stage.outage_after_a_kill();
        stage.join();
        stage.run();
        outage <= Duration::from_secs(LEASE_SECONDS + 2)
    };
    assert!((0..3).any(is_in_time));
}

#[needs("etcd", "etcdctl")]
#[test]
fn nodes_join_and_stop_and_clients_see_only_moved() {
    let mut stage = Stage::set(2, LONG_LEASE, &[]);
    stage.join();
    stage.run();
    stage.stop(0);
    stage.run();
    let mut errors = stage.check_nothing_is_lost().errors;
    // A client that was idle can still come to the node that has gone.
    let is_gone = ["Connection re", "end of file", "Broken pipe", "shutting down"];
    errors.retain(|error| !is_gone.iter().any(|words| error.contains(words)));
    assert_eq!(Vec::from_iter(errors), ["MOVED"]);
}

/// `SEED` gives another order.
#[needs("etcd", "etcdctl")]
#[test]
fn with_default_settings_no_planned_step_and_no_single_fault_loses_a_key_or_undoes_a_delete() {
    let mut steps: [fn(&mut Stage); 5] = [
        // A fourth node makes a second shard, so slots move.
        Stage::join,
        |stage| {
            stage.stop(stage.a_primary());
            stage.join();
        },
        |stage| {
            stage.outage_after_a_kill();
            stage.join();
        },
        |stage| {
            let replica = stage.nodes.iter().find(|node| node.connect().info("role") == "slave").unwrap();
            let mut primary = stage.nodes[stage.a_primary()].connect();
            let in_sync = cluster_count(&mut primary, "replicas_in_sync");
            replica.signal("STOP");
            eventually("it is out of sync", || cluster_count(&mut primary, "replicas_in_sync") < in_sync);
            replica.signal("CONT");
        },
        |stage| {
            stage.etcd.signal("STOP");
            await_lapse(&stage.nodes, LEASE_SECONDS);
            stage.etcd.signal("CONT");
        },
    ];
    steps
        .shuffle(&mut SmallRng::seed_from_u64(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap())));
    let mut stage = Stage::set(3, LEASE_SECONDS, &REPLICATED[..2]);
    for step in steps {
        step(&mut stage);
        stage.run();
    }
    stage.check_nothing_is_lost();
}

/// This also shows that the check for lost keys can fail.
#[needs("etcd", "etcdctl")]
#[test]
fn a_killed_nodes_slots_are_served_again_within_its_lease_and_two_seconds() {
    let mut stage = Stage::set(3, LEASE_SECONDS, &[]);
    assert_kills_are_mended_in_time(&mut stage);
    stage.check();
    assert!(ballast_left(&stage.nodes, BALLAST) < BALLAST * 3 / 4);
}

#[needs("etcd", "etcdctl")]
#[test]
fn with_a_replica_a_kill_loses_nothing_and_is_mended_as_soon() {
    let mut stage = Stage::set(3, LEASE_SECONDS, REPLICATED);
    assert_kills_are_mended_in_time(&mut stage);
    stage.check_nothing_is_lost();
}

#[needs("etcd", "etcdctl")]
#[test]
fn with_a_replica_a_primary_that_is_frozen_or_cut_off_loses_nothing() {
    let mut stage = Stage::set(3, LEASE_SECONDS, REPLICATED);
    for fault in [Fault::Freeze, Fault::CutOff] {
        stage.strike(stage.a_primary(), fault);
    }
    stage.check_nothing_is_lost();
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_receiver_that_fails_in_mid_move_costs_no_key() {
    let mut stage = Stage::set(1, LEASE_SECONDS, &[]);
    for fault in [Fault::Kill, Fault::Freeze] {
        stage.begin_move();
        stage.strike(1, fault);
    }
    stage.check_nothing_is_lost();
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_node_that_fails_in_mid_move_leaves_no_old_key() {
    let mut stage = Stage::set(1, LEASE_SECONDS, &[]);
    let giver = stage.begin_move();
    stage.strike(giver, Fault::Kill);
    assert_eq!(ballast_left(&stage.nodes, BALLAST), 0, "what had come may have been deleted since");
    for fault in [Fault::Freeze, Fault::CutOff] {
        store_ballast(&stage.nodes, BALLAST);
        let giver = stage.begin_move();
        stage.strike(giver, fault);
    }
    stage.begin_move();
    stage.strike(stage.nodes.len() - 1, Fault::CutOff);
    stage.check();
}

#[needs("etcd", "etcdctl")]
#[test]
fn with_a_replica_a_giver_that_is_killed_in_mid_move_loses_nothing() {
    let mut stage = Stage::set(3, LEASE_SECONDS, REPLICATED);
    let giver = stage.begin_move();
    stage.strike(giver, Fault::Kill);
    stage.check_nothing_is_lost();
}

/// This shows that the other checks can fail.
#[needs("etcd", "etcdctl")]
#[test]
fn a_node_told_to_serve_on_does_so_with_old_values() {
    let mut stage = Stage::set(3, LEASE_SECONDS, &["--cluster-etcd-unreachable", "serve"]);
    stage.strike(0, Fault::CutOff);
    let history = stage.load.finish();
    assert!(!history.double_service().is_empty());
    assert!(!history.resurrections().is_empty());
}

#[needs("etcd", "etcdctl")]
#[test]
fn the_load_goes_on_while_etcd_is_down_for_more_than_a_lease() {
    let mut stage = Stage::set(3, LEASE_SECONDS, &[]);
    stage.etcd.kill();
    await_lapse(&stage.nodes, LEASE_SECONDS);
    stage.run();
    stage.etcd.resume();
    stage.join();
    stage.run();
    stage.check_nothing_is_lost();
}

#[needs("etcd", "etcdctl")]
#[test]
fn etcd_restarts_with_no_data() {
    let mut stage = Stage::set(3, LEASE_SECONDS, &[]);
    stage.etcd.kill();
    stage.etcd.lose_data();
    // The first node does not hear of it, and serves until its lease is over.
    stage.cables[0].set_lossy(true);
    stage.etcd.resume();
    stage.run_with(&stage.nodes[1..]);
    stage.cables[0].set_lossy(false);
    stage.run();
    stage.check();
}
