//! What has been learned goes with dumps and replicas. Take-overs and moves have their own tests.

use herdless_testkit::eventually;

use super::{herd, load_some, taught};
use crate::harness::{Simulated, pipeline};

#[test]
fn it_goes_with_a_dump() {
    let directory = tempfile::tempdir().unwrap();
    let flags = format!("--dir {}", directory.path().display());
    taught(&flags).connect().check("SAVE", "+OK");
    assert_eq!(herd(&Simulated::start(&flags), "page:1", 50), 1);
}

#[test]
fn a_replica_has_what_was_learned_before_and_after_its_sync() {
    let primary = taught("--write-acks 0");
    let replica = Simulated::start(&format!("--replicaof 127.0.0.1 {}", primary.port));
    replica.await_info("master_link_status", "up");
    load_some(&primary, "user:", 50);
    eventually("the replica has the lesson", || {
        primary.advance(100);
        replica.connect().run("XADVISE").to_string().contains("user:*")
    });
    replica.connect().check("REPLICAOF NO ONE", "+OK");
    assert_eq!([herd(&replica, "page:1", 50), herd(&replica, "user:1", 50)], [1, 1]);
}

#[test]
fn a_hash_that_goes_stale_is_gone_for_a_replica_which_stays_in_step() {
    let primary = Simulated::start("--write-acks 0 --rule k protect 1000 early grace 5000");
    let mut c = primary.connect();
    pipeline(&mut c, "HSET k old 1; PEXPIRE k 100");
    let replica = Simulated::start(&format!("--replicaof 127.0.0.1 {}", primary.port));
    replica.await_info("master_link_status", "up");
    for field in ["a", "b"] {
        primary.advance(101);
        assert_eq!(pipeline(&mut c, "HGETALL k; HLEN k; HGET k x; PING"), "[]; 0; nil; +PONG");
        eventually("it is gone", || replica.connect().run("DBSIZE").int() == 0);
        pipeline(&mut c, &format!("HSET k {field} 1; PEXPIRE k 100"));
        eventually("it is new", || replica.connect().run("HKEYS k").to_string() == format!("['{field}']"));
    }
    assert_eq!(c.info("sync_full"), "1");
}
