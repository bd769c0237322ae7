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

/// Large values of each type, of which those under `brief:` last a second.
fn fill(node: &mut Node) {
    for prefix in ["", "brief:"] {
        for command in [
            format!("XSET {prefix}string {} GRACE 5000 TAGS 1 {prefix}tag", "v".repeat(100_000)),
            format!("HSET {prefix}hash{}", each(2000, |n| format!("f{n} {n}"))),
            format!("SADD {prefix}set{}", each(2000, |n| format!("{prefix}{n}"))),
            format!("RPUSH {prefix}list{}", each(2000, |n| (n * 7919 % 2000).to_string())),
            format!("GEOADD {prefix}zset{}", each(2000, |n| format!("1.{n} 1.{n} {prefix}{n}"))),
        ] {
            node.client.prepare(&command);
        }
    }
    ["string", "hash", "set", "list", "zset"]
        .iter()
        .for_each(|key| node.says(&format!("EXPIRE brief:{key} 1 => 1")));
}

const COMMANDS: &str = "EXPIRE string 500; PERSIST string; APPEND string more; COPY string copy; COPY hash copy REPLACE; \
    COPY string elsewhere DB 3; COPY string moved; MOVE moved 2; COPY string old; RENAME old new; RENAMENX new newer; \
    BITOP XOR bits string brief:string missing; SORT list DESC STORE sorted; SORT list GET string* GET '#' STORE found; \
    SINTERSTORE a set set; SUNIONSTORE b set brief:set; SDIFFSTORE c set brief:set; ZUNIONSTORE d 2 zset brief:zset; \
    ZINTERSTORE e 2 zset set; ZDIFFSTORE f 2 zset brief:zset; ZRANGESTORE g zset 0 -2; \
    GEOSEARCHSTORE h zset FROMLONLAT 1 1 BYRADIUS 900 km; GEORADIUS zset 1 1 900 km STOREDIST i; \
    COPY brief:hash j; RENAME brief:list k; XSTALE newer";

#[test]
fn no_large_value_is_sent_again_whichever_side_has_its_source_expired() {
    for (primary_ms, replica_ms) in [(0, 0), (2000, 0), (0, 2000)] {
        let mut primary = Node::start("");
        fill(&mut primary);
        let mut replica = primary.replica("");
        primary.server.jump_wall_clock(primary_ms);
        replica.server.jump_wall_clock(replica_ms);
        replica.client.run("EXISTS brief:string brief:hash brief:set brief:list brief:zset");
        let offset = |node: &mut Node| node.client.info("master_repl_offset").parse::<u64>().unwrap();
        for command in COMMANDS.split("; ") {
            let before = offset(&mut primary);
            let reply = primary.client.run(command).to_string();
            assert!(
                command.contains("brief:") || reply != "0" && !reply.starts_with('-'),
                "{command}: {reply}"
            );
            // The records of the brief keys' expiry may come in between.
            assert!(offset(&mut primary) - before < 400, "{command}");
        }
        primary.feed(&mut replica);
        replica.server.jump_wall_clock(primary_ms - replica_ms);
        assert_equal(&mut primary, &mut replica);
    }
}

#[test]
fn a_value_that_a_tag_has_invalidated_is_no_source_on_either_side() {
    for how in ["DEL", "STALE"] {
        let mut primary = Node::start("");
        fill(&mut primary);
        let mut replica = primary.replica("");
        // In one transaction, so that no sweep comes first.
        for command in
            ["MULTI", "MOVE string 1", "COPY brief:string string", &format!("XTAG {how} brief:tag tag")]
        {
            primary.client.prepare(command);
        }
        for command in ["SETRANGE other 9999 x", "BITOP OR bits string other", "COPY string copy", "EXEC"] {
            primary.client.prepare(command);
        }
        primary.says("STRLEN bits => 10000");
        assert_equal(&mut primary, &mut replica);
    }
}

#[test]
fn a_replica_that_skips_a_database_keeps_no_key_that_has_moved_there() {
    let mut primary = Node::start("");
    fill(&mut primary);
    let mut replica = primary.replica("--databases 2 --skip-unloadable-keys yes");
    primary.says("MOVE hash 5 => 1\n COPY list list DB 1 => 1");
    primary.feed(&mut replica);
    replica.says("EXISTS hash => 0\n SELECT 1 => +OK\n LLEN list => 2000");
    assert_eq!(primary.client.info("sync_full"), "1");
}

#[test]
fn a_replica_hides_expired_fields_until_its_primary_removes_or_saves_them() {
    let mut primary = Node::start("");
    primary.says(
        "HSETEX h PX 10 FIELDS 2 gone 1 saved 2 => 1\n HSET h kept 3 => 1\n HSETEX all PX 10 FIELDS 1 f v => 1
         RPUSH names h => 1",
    );
    let mut replica = primary.replica("");
    replica.server.advance(11);
    replica.says(
        "HGET h gone => nil\n HMGET h gone kept => [nil '3']\n HEXISTS h gone => 0\n HSTRLEN h gone => 0\n HLEN h => 1
         HGETALL h => ['kept' '3']\n HKEYS h => ['kept']\n HVALS h => ['3']\n HRANDFIELD h 9 => ['kept']
         HSCAN h 0 => ['0' ['kept' '3']]\n HTTL h FIELDS 1 gone => [-2]\n SORT_RO names BY nosort GET *->gone => [nil]
         KEYS a* => []\n EXISTS all => 0\n TYPE all => +none\n HGETALL all => []",
    );
    let mut second = replica.replica("");
    primary.says("HPERSIST h FIELDS 1 saved => [1]");
    primary.server.advance(11);
    primary.says("HLEN h => 2\n EXISTS all => 0");
    assert_equal(&mut primary, &mut replica);
    assert_equal(&mut replica, &mut second);
    second.says("HGET h saved => '2'");
}
