//! Tags in dumps.

use super::Dir;
use crate::harness::transcript;

fn format_of(dump: &[u8]) -> char {
    let name = b"herdless-format\x01";
    char::from(dump[dump.windows(name.len()).position(|window| window == name).unwrap() + name.len()])
}

/// herdless saved this file. It must load for as long as format 2 is read.
#[test]
fn the_committed_dump_of_format_2_loads() {
    let dir = Dir::holding(include_bytes!("dumps/herdless-2.rdb"));
    assert_eq!(format_of(&dir.read()), '2');
    transcript(
        &mut dir.simulated("").connect(),
        "LEASE fresh WITHTAGS => ['value' 'use' 'fresh' nil 10000 ['b' 'a']]
         LEASE absent WITHTAGS => [nil 'use' 'fresh' nil -1 ['a']]
         LEASE untagged WITHTAGS => ['value' 'use' 'fresh' nil -1 []]
         XSTALE stale => 1
         XTAG DEL a old => +OK
         XSTALE stale => 0
         EXISTS fresh untagged list => 2
         SELECT 3 => +OK
         LEASE other WITHTAGS => ['database' 'use' 'fresh' nil -1 ['a']]",
    );
}

#[test]
fn tags_survive_and_what_they_invalidated_does_not() {
    let dir = Dir::new();
    let server = dir.simulated("");
    let mut client = server.connect();
    let long: String = (0..128).map(|number| format!(" {number:0256}")).collect();
    for number in 0..20 {
        client.check(&format!("XSET long{number} v TAGS 128 {long}"), "1");
        client.check(&format!("SET plain{number} v"), "+OK");
    }
    let many: String = (0..10_000).map(|number| format!(" m{number}")).collect();
    client.check(&format!("XSET many v TAGS 10000 {many}"), "1");
    transcript(
        &mut client,
        "XSET deleted v GRACE 500 TAGS 2 t gone => 1
         XSET stale v GRACE 500 TAGS 2 t old => 1
         XSETNIL absent TAGS 1 t => 1",
    );
    // In one batch, so that no sweep comes before the cut.
    client.send_bytes(b"XTAG DEL gone\r\nXTAG STALE old\r\nSAVE\r\n");
    (0..3).for_each(|_| client.expect("+OK"));
    assert_eq!(format_of(&dir.read()), '2');
    let server = dir.simulated("");
    let mut restarted = server.connect();
    assert_eq!(restarted.run("XINSPECT deleted").field("state").text(), "miss");
    assert_eq!(restarted.run("XINSPECT stale").field("grace-ms").int(), 500);
    assert_eq!(restarted.run("XGET stale WITHTAGS").items()[5].to_string(), "['t' 'old']");
    assert_eq!(restarted.run("LEASE long7 WITHTAGS").items()[5].items().len(), 128);
    assert_eq!(restarted.run("LEASE many WITHTAGS").items()[5].items().len(), 10_000);
    transcript(
        &mut restarted,
        &format!("XTAG DEL m9999 => +OK \n DBSIZE => 40 \n XTAG DEL t {:0256} => +OK \n SAVE => +OK", 127),
    );
    assert_eq!(dir.simulated("").connect().run("KEYS *").items().len(), 20);
}

#[test]
fn a_dump_without_tags_is_of_format_1() {
    let dir = Dir::new();
    let server = dir.simulated("");
    let mut client = server.connect();
    transcript(&mut client, "XSET k v TAGS 1 t => 1 \n XSET k v GRACE 5 => 1 \n SAVE => +OK");
    assert_eq!(format_of(&dir.read()), '1');
}

#[needs("redis-server")]
#[test]
fn redis_loads_the_values_without_their_tags() {
    let dir = Dir::holding(include_bytes!("dumps/herdless-2.rdb"));
    let (_redis, mut client) = dir.peer("redis-server", &[]);
    client.check("MGET fresh untagged stale", "['value' 'value' nil]");
}
