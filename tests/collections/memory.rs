use herdless_testkit::{Client, Process, Reply};

use super::{TYPES, for_items};

#[test]
fn memory_is_counted_and_given_back() {
    let server = Process::herdless(&["--threads", "1"]);
    let client = &mut server.connect();
    // The first use of a key makes its shard's table.
    client.check("SET key 1", "+OK");
    client.check("DEL key", "1");
    let used = |client: &mut Client| client.info("used_memory").parse::<i64>().unwrap();
    let empty = used(client);
    for (add, remove) in TYPES {
        for_items(client, add, 0..5000);
        let full = client.run("MEMORY USAGE key").int();
        assert!((25_000..400_000).contains(&full), "{add}: {full} bytes");
        assert!(
            (used(client) - empty - full).abs() < 1000,
            "{add}: {} bytes counted of {full}",
            used(client) - empty
        );
        for_items(client, remove, 0..4990);
        assert!(used(client) - empty < full / 20, "{add}: {} bytes are left of {full}", used(client) - empty);
        for_items(client, remove, 4990..5000);
        assert_eq!(used(client), empty, "{add}");
    }
}

#[test]
fn a_growing_collection_meets_maxmemory() {
    let server = Process::herdless(&["--maxmemory", "8mb", "--maxmemory-policy", "noeviction"]);
    let client = &mut server.connect();
    for (add, remove) in TYPES {
        let item = |id: usize| format!("{id:x<50000}");
        let refused = (0..200).find(|&id| matches!(client.run(&add.replace("{}", &item(id))), Reply::Error(text) if text.starts_with("OOM")));
        assert!(refused.is_some_and(|id| id > 50), "{add}: refused at {refused:?}");
        client.check(&remove.replace("{}", &item(0)), "1");
        client.check("DEL key", "1");
    }
}
