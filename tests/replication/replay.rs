//! Commands that a replica runs again: their records are small, and it comes to the same as its primary.

use herdless_testkit::contents;

use super::Node;

fn each(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| format!(" {}", item(number))).collect()
}

#[track_caller]
fn assert_equal(primary: &mut Node, replica: &mut Node) {
    primary.feed(replica);
    assert!(contents(&mut primary.client) == contents(&mut replica.client));
    assert_eq!(primary.client.info("sync_full"), "1");
}

#[test]
fn a_replica_whose_values_are_laid_out_otherwise_comes_to_the_same() {
    let mut primary = Node::start("");
    // A replica loads these afresh, into other trees and tables, or packed.
    for (key, kept) in [("large", 3000), ("small", 100)] {
        primary.client.prepare(&format!("ZADD {key}{}", each(4000, |n| format!("{} m{n}", n * 7919 % 1000))));
        primary.client.prepare(&format!("ZREM {key}{}", each(4000 - kept, |n| format!("m{n}"))));
    }
    primary
        .client
        .prepare(&format!("SADD set x{}", each(500, |n| (n * 7919 % 500 + 10_000_000_000).to_string())));
    primary.says("SREM set x => 1");
    let mut replica = primary.replica("");
    primary.says("SORT set BY weight:* ALPHA STORE sorted => 500");
    for n in (1000..4000).step_by(100).chain((3900..4000).step_by(7)) {
        primary.client.prepare(&format!("ZRANGESTORE part{n} large - [m{n} BYLEX"));
        primary.client.prepare(&format!("ZREMRANGEBYLEX small [m{n} [m{}", n + 3));
    }
    for n in (1000..4000).step_by(100) {
        primary.client.prepare(&format!("ZREMRANGEBYLEX large [m{n} [m{}", n + 40));
    }
    assert_equal(&mut primary, &mut replica);
}
