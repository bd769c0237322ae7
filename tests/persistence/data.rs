//! Keys in every encoding, and a way to compare servers. The files in `dumps/` hold exactly these keys.

use std::collections::BTreeMap;

use herdless_testkit::{Client, Reply, encode};

/// Integers on both sides of each width in which Redis packs them, and some lookalikes.
fn numbers() -> Vec<String> {
    let edges = [4, 7, 12, 15, 23, 31].into_iter().flat_map(|bits| [(1i64 << bits) - 1, 1 << bits]);
    let signed = edges.flat_map(|edge| [edge, -edge - 1]).chain([0, 12, 13, i64::MAX, i64::MIN]);
    signed.map(|number| number.to_string()).collect()
}

fn texts() -> Vec<String> {
    let odd = ["", "007", "-0", "1.5", "9223372036854775808", "a\0\r\n\u{ff}"].map(String::from);
    odd.into_iter().chain(["x".repeat(63), "y".repeat(64)]).collect()
}

/// Text that does not compress.
fn noise(bytes: usize) -> String {
    let states =
        std::iter::successors(Some(1u32), |state| Some(state.wrapping_mul(747_796_405).wrapping_add(1)));
    states.take(bytes).map(|state| char::from(33 + ((state >> 24) % 90) as u8)).collect()
}

#[track_caller]
pub fn send_all(client: &mut Client, command: &str, words: impl IntoIterator<Item = String>) {
    let request: Vec<String> = command.split(' ').map(String::from).chain(words).collect();
    let reply = client.call(&request);
    assert!(!matches!(reply, Reply::Error(_)), "{command}: {reply}");
}

pub fn fill(client: &mut Client) {
    let small = [numbers(), texts()].concat();
    let many: Vec<String> = (0..600).map(|index| format!("m{index}")).collect();
    // With their headers, some of these are at the lengths where a listpack needs another byte to say so.
    let long = [125, 126, 253, 254, 4095, 4096, 16377, 16378, 16379]
        .map(|bytes| "ab".repeat(bytes)[..bytes].to_owned());
    let strings = [&small[..], &long, &[noise(300), noise(17_000), "z".repeat(1_100_000)]].concat();
    let named =
        strings.iter().enumerate().flat_map(|(index, value)| [format!("string:{index}"), value.clone()]);
    send_all(
        client,
        "MSET",
        named.chain(["", "no name", "12345", "a number", &long[5], "long"].map(String::from)),
    );
    let scores = ["0", "-1", "1.5", "inf", "-inf", "1e300", "5e-324", "0.1", "4503599627370497"];
    for (size, items) in [("small", small.clone()), ("many", many), ("long", long.to_vec())] {
        send_all(client, &format!("RPUSH list:{size}"), items.clone());
        send_all(client, &format!("SADD set:{size}"), items.clone());
        let pairs =
            items.iter().zip(items.iter().rev()).flat_map(|(field, value)| [field.clone(), value.clone()]);
        send_all(client, &format!("HSET hash:{size}"), pairs);
        let scored =
            items.into_iter().zip(scores.iter().cycle()).flat_map(|(item, score)| [score.to_string(), item]);
        send_all(client, &format!("ZADD zset:{size}"), scored);
    }
    send_all(client, "SADD set:64-bit", numbers());
    for command in [
        "SADD set:16-bit -32768 0 32767",
        "SADD set:32-bit -2147483648 5 2147483647",
        "SETBIT bits 100 1",
        "PEXPIREAT string:1 4102444800123",
        "PEXPIREAT hash:many 4102444800000",
        "PEXPIREAT list:small 9000000000000000",
        "SELECT 15",
        "SET string:1 elsewhere",
        "SELECT 0",
    ] {
        send_all(client, command, []);
    }
}

/// Each key's type, expiry and value.
#[derive(PartialEq)]
pub struct Contents(pub BTreeMap<(usize, Vec<u8>), String>);

fn describe(client: &mut Client, key: &[u8]) -> String {
    let mut ask = |command: &str, more: &[&[u8]]| client.call(&[&[command.as_bytes(), key], more].concat());
    let kind = ask("TYPE", &[]).text();
    let sorted = |reply: Reply, width: usize| {
        let mut rows: Vec<_> = reply.items().chunks(width).map(|row| format!("{row:?}")).collect();
        rows.sort();
        rows.concat()
    };
    let value = match &*kind {
        "string" => ask("GET", &[]).to_string(),
        "list" => ask("LRANGE", &[b"0", b"-1"]).to_string(),
        "set" => sorted(ask("SMEMBERS", &[]), 1),
        "hash" => {
            let expiries = ask("HPEXPIRETIME", &[b"FIELDS", b"3", b"0", b"2", b"4"]);
            format!("{expiries} {}", sorted(ask("HGETALL", &[]), 2))
        }
        "stream" => {
            let info = client.call(&[b"XINFO", &b"STREAM"[..], key, b"FULL", b"COUNT", b"0"]);
            let names =
                ["length", "last-generated-id", "max-deleted-entry-id", "entries-added", "entries", "groups"];
            names.map(|name| info.field(name).to_string()).concat().replace(" 'nacked-count' 0", "")
        }
        _ => {
            let rows = ask("ZRANGE", &[b"0", b"-1", b"WITHSCORES"]);
            let row = |row: &[Reply]| format!("{} {:?}", row[0], row[1].text().parse::<f64>().unwrap());
            rows.items().chunks(2).map(row).collect()
        }
    };
    format!("{kind} {} {value}", client.call(&[b"PEXPIRETIME", key]))
}

impl Contents {
    pub fn of(client: &mut Client) -> Contents {
        let mut all = BTreeMap::new();
        for db in (0..16).rev() {
            client.check(&format!("SELECT {db}"), "+OK");
            for key in client.run("KEYS *").items() {
                all.insert((db, key.bytes().to_vec()), describe(client, key.bytes()));
            }
        }
        Contents(all)
    }

    #[track_caller]
    pub fn assert_held_by(&self, client: &mut Client) {
        let found = Contents::of(client);
        assert!(!self.0.is_empty());
        for key in self.0.keys().chain(found.0.keys()) {
            assert!(self.0.get(key) == found.0.get(key), "{} differs", key.1.escape_ascii());
        }
    }
}

/// Sets `key:0` and on.
pub fn set_many(client: &mut Client, count: usize, value: &str, options: &[&str]) {
    for first in (0..count).step_by(500) {
        let numbers = first..count.min(first + 500);
        let requests = numbers
            .clone()
            .map(|number| encode(&[&["SET", &format!("key:{number}"), value], options].concat()));
        client.send_bytes(&requests.collect::<Vec<_>>().concat());
        numbers.for_each(|_| client.expect("+OK"));
    }
}
