use herdless_testkit::Process;

use super::{TYPES, for_items};

#[test]
fn small_forms_end_at_their_thresholds() {
    let server = Process::herdless(&[]);
    let client = &mut server.connect();
    for ((add, _), (most, large)) in
        TYPES.into_iter().zip([(512, "'hashtable'"), (128, "'hashtable'"), (128, "'skiplist'")])
    {
        for_items(client, add, 0..most);
        client.check("OBJECT ENCODING key", "'listpack'");
        for_items(client, add, most..most + 1);
        client.check("OBJECT ENCODING key", large);
        client.check("DEL key", "1");
        for (length, encoding) in [(64, "'listpack'"), (65, large)] {
            client.check(&add.replace("{}", &"x".repeat(length)), "1");
            client.check("OBJECT ENCODING key", encoding);
        }
        client.check("DEL key", "1");
    }
}

#[test]
fn few_integers_stay_sorted() {
    let server = Process::herdless(&[]);
    let client = &mut server.connect();
    client.check("SADD key 70000 -3 5", "3");
    client.check("SMEMBERS key", "['-3' '5' '70000']");
    (100..609).for_each(|number| client.check(&format!("SADD key {number}"), "1"));
    client.check("OBJECT ENCODING key", "'intset'");
    client.check("SADD key 609", "1");
    client.check("OBJECT ENCODING key", "'hashtable'");
}

#[test]
fn a_list_changes_back_at_half_its_threshold() {
    let server = Process::herdless(&[]);
    let client = &mut server.connect();
    let kilobyte = "x".repeat(1024 - 10);
    (1..=8).for_each(|len| client.check(&format!("RPUSH key {kilobyte}"), &len.to_string()));
    for (command, encoding) in [
        ("LLEN key", "'listpack'"),
        ("RPUSH key x", "'quicklist'"),
        ("LTRIM key 0 4", "'quicklist'"),
        ("RPOP key", "'listpack'"),
    ] {
        client.prepare(command);
        client.check("OBJECT ENCODING key", encoding);
    }
}
