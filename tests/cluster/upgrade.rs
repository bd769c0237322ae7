//! A cluster of the first release, whose nodes know no moves and no replicas.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use herdless_cluster::etcd::Access;
use herdless_cluster::{Host, Membership, Node, SLOTS, SlotMap, Terms};
use herdless_testkit::{eventually, free_port};

use super::etcd::Etcd;
use super::nodes::*;

/// Has only the methods that there were then, and so takes part as those nodes do. It counts its slots.
struct EarlierHost(Arc<AtomicUsize>);

impl Host for EarlierHost {
    fn now_us(&self) -> u64 {
        0
    }

    fn serve_until(&self, _: u64) {}

    fn adopt(&self, map: &SlotMap, myself: &Node) {
        self.0.store(map.servable_by(myself).len(), SeqCst);
    }
}

#[needs("etcd", "etcdctl")]
#[test]
fn nodes_take_up_its_map_serve_beside_its_nodes_and_arrange_replicas_once_the_last_has_gone() {
    let etcd = Etcd::start();
    etcd.control(&format!(
        "put /herdless/map {}",
        include_str!("../../server/cluster/tests/layout/maps/0.1.0.json").trim()
    ));
    let (slots, address) =
        (Arc::new(AtomicUsize::new(0)), format!("127.0.0.1:{}", free_port()).parse().unwrap());
    let terms = Terms {
        address,
        prefix: "/herdless".into(),
        lease: Duration::from_secs(LONG_LEASE),
        keep_serving: false,
    };
    let access = Access { endpoints: vec![etcd.url.clone()], ..Access::default() };
    let earlier = Membership::join(EarlierHost(slots.clone()), access, terms).unwrap();
    let start = || joining(&etcd.url, LONG_LEASE, &["--cluster-replicas", "1"]);
    let first = start();
    let mut client = first.connect();
    eventually("they share the slots", || {
        [slots.load(SeqCst), cluster_count(&mut client, "my_slots_served")] == [SLOTS / 2; 2]
    });
    client.check("SET foo kept", "+OK");

    earlier.leave().unwrap();
    let second = start();
    await_cluster([&first, &second]);
    assert_eq!(cluster_count(&mut client, "replicas_in_sync"), 1);
    client.check("GET foo", "'kept'");
    second.connect().check("DBSIZE", "1");
}
