use std::collections::{BTreeMap, BTreeSet};

use herdless_testkit::{Process, Reply};

use super::{TYPES, for_items};

const COMMANDS: [&str; 3] = ["HRANDFIELD", "SRANDMEMBER", "ZRANDMEMBER"];

#[test]
fn picks_are_members_and_spread_evenly() {
    let server = Process::herdless(&[]);
    let client = &mut server.connect();
    for ((add, _), command) in TYPES.into_iter().zip(COMMANDS) {
        for len in [10, 600] {
            for_items(client, add, 0..len);
            let all: BTreeSet<_> = (0..len).map(|id| format!("m{id}")).collect();
            for count in [1, len / 2, len, len + 5] {
                let reply = client.run(&format!("{command} key {count}"));
                let distinct: BTreeSet<_> = reply.items().iter().map(Reply::text).collect();
                assert_eq!((reply.items().len(), distinct.len()), (count.min(len), count.min(len)));
                assert!(distinct.is_subset(&all));
            }
            // Each item is due 100 times. The bounds lie 7 standard deviations away or more.
            for (count, calls) in [(-100 * len as i64, 1), (-(len as i64), 100), (len as i64 / 2, 200)] {
                let mut times = BTreeMap::new();
                for _ in 0..calls {
                    let reply = client.run(&format!("{command} key {count}"));
                    reply.items().iter().for_each(|item| *times.entry(item.text()).or_insert(0) += 1);
                }
                assert!(times.keys().eq(&all));
                assert!(
                    times.values().all(|times| (30..190).contains(times)),
                    "{command} {count}: {times:?}"
                );
            }
            client.check("DEL key", "1");
        }
    }
}

#[test]
fn picks_come_with_their_own_values() {
    let server = Process::herdless(&[]);
    let client = &mut server.connect();
    client.check("HSET hash 1 1 2 2 3 3", "3");
    client.check("ZADD sorted 1 1 2 2 3 3", "3");
    for count in [-20, -2, 2, 20] {
        for command in
            [format!("HRANDFIELD hash {count} WITHVALUES"), format!("ZRANDMEMBER sorted {count} WITHSCORES")]
        {
            let reply = client.run(&command);
            assert!(
                reply.items().len() >= 4 && reply.items().chunks(2).all(|pair| pair[0] == pair[1]),
                "{reply}"
            );
        }
    }
}

#[test]
fn endless_replies_are_refused() {
    let server = Process::herdless(&[]);
    let client = &mut server.connect();
    for ((add, _), command) in TYPES.into_iter().zip(COMMANDS) {
        client.check(&add.replace("{}", &"x".repeat(100_000)), "1");
        for count in [-i64::MAX, -1_000_000_000, -1_000_000] {
            client.check(&format!("{command} key {count}"), "-ERR value is out of range");
        }
        assert_eq!(client.run(&format!("{command} key {}", i64::MAX)).items().len(), 1);
        client.check("DEL key", "1");
    }
}
