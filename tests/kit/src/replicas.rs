//! Waiting for a replica, and comparing it with its primary.

use std::collections::BTreeMap;

use crate::{Client, Reply, eventually};

/// These tell of a server's own layout or clock.
const OWN_STREAM_FIELDS: [&str; 4] = ["radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time"];

fn field(client: &mut Client, name: &str) -> Option<String> {
    let info = client.run("INFO replication stats persistence clients").text();
    info.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.to_owned()))
}

/// Waits until a field of `INFO` about replication is there, and has this value.
#[track_caller]
pub fn await_field(client: &mut Client, name: &str, value: impl ToString) {
    let value = value.to_string();
    eventually(&format!("{name} is {value}"), || field(client, name).as_ref() == Some(&value));
}

/// Waits until the replica has all that the primary has now.
#[track_caller]
pub fn await_replica(primary: &mut Client, replica: &mut Client) {
    let offset = |client: &mut Client| field(client, "master_repl_offset").unwrap().parse::<u64>().unwrap();
    eventually("the replica is linked", || {
        field(replica, "master_link_status").as_deref() == Some("up")
            && field(replica, "master_replid") == field(primary, "master_replid")
    });
    let wanted = offset(primary);
    eventually("the replica has caught up", || {
        assert_eq!(
            field(replica, "master_link_stopped").as_deref().unwrap_or("0"),
            "0",
            "{:?}",
            field(replica, "master_link_error")
        );
        offset(replica) >= wanted && field(replica, "master_link_status").as_deref() == Some("up")
    });
}

fn sorted(reply: &Reply, width: usize) -> Vec<Vec<Reply>> {
    let mut items: Vec<_> = reply.items().chunks(width).map(<[Reply]>::to_vec).collect();
    items.sort();
    items
}

fn without_own_fields(reply: &Reply) -> String {
    let Reply::Array(items) = reply else { return reply.to_string() };
    let is_own = |item: &Reply| matches!(item, Reply::Bulk(name) if OWN_STREAM_FIELDS.iter().any(|own| own.as_bytes() == name));
    let kept = items
        .iter()
        .enumerate()
        .filter(|(index, item)| !(is_own(item) || *index > 0 && is_own(&items[index - 1])));
    format!("[{}]", kept.map(|(_, item)| without_own_fields(item)).collect::<Vec<_>>().join(" "))
}

fn value(client: &mut Client, key: &[u8], is_exact: bool) -> Option<String> {
    let mut ask = |before: &str, after: &str| {
        let words = before
            .split(' ')
            .map(str::as_bytes)
            .chain([key])
            .chain(after.split_whitespace().map(str::as_bytes));
        client.call(&words.collect::<Vec<_>>())
    };
    let expiry = ask("PEXPIRETIME", "");
    let value = match &*ask("TYPE", "").text() {
        "none" => return None,
        "string" => ask("GETRANGE", "0 -1").to_string(),
        "list" => ask("LRANGE", "0 -1").to_string(),
        "set" => format!("{:?}", sorted(&ask("SMEMBERS", ""), 1)),
        "zset" => {
            let pairs = ask("ZRANGE", "0 -1 WITHSCORES");
            let exact = |pair: &[Reply]| (pair[0].clone(), pair[1].text().parse::<f64>().unwrap() + 0.0);
            format!("{:?}", pairs.items().chunks(2).map(exact).collect::<Vec<_>>())
        }
        "stream" => {
            let info = ask("XINFO STREAM", "FULL COUNT 0");
            let parts = ["length", "last-generated-id", "max-deleted-entry-id", "entries-added", "entries"];
            let group = |group: &Reply| {
                if is_exact {
                    let fields = ["name", "last-delivered-id", "pending", "consumers"];
                    return fields.map(|name| without_own_fields(group.field(name))).join(" ");
                }
                let owners: Vec<_> =
                    group.field("pending").items().iter().map(|item| &item.items()[..2]).collect();
                format!("{} {} {owners:?}", group.field("name"), group.field("last-delivered-id"))
            };
            let groups: Vec<_> = info.field("groups").items().iter().map(group).collect();
            format!("{:?} {groups:?}", parts.map(|name| info.field(name)))
        }
        _ => {
            let pairs = sorted(&ask("HGETALL", ""), 2);
            let count = pairs.len().to_string();
            let mut words = vec![b"HPEXPIRETIME", key, b"FIELDS", count.as_bytes()];
            words.extend(pairs.iter().map(|pair| pair[0].bytes()));
            format!("{pairs:?} {}", client.call(&words))
        }
    };
    Some(format!("{value} until {expiry}"))
}

/// Each key of the first 16 databases but those under `ballast:`, with its value as text. `client` speaks RESP2.
pub fn contents(client: &mut Client) -> BTreeMap<String, String> {
    read_contents(client, true)
}

/// The same without what Redis does not tell its own replicas either: a consumer that a claim in vain has made, and
/// the deliveries of a consumer's history.
pub fn contents_as_redis_replicates(client: &mut Client) -> BTreeMap<String, String> {
    read_contents(client, false)
}

fn read_contents(client: &mut Client, is_exact: bool) -> BTreeMap<String, String> {
    let mut contents = BTreeMap::new();
    for db in (0..16).rev() {
        client.check(&format!("SELECT {db}"), "+OK");
        for key in
            client.run("KEYS *").items().iter().map(Reply::bytes).filter(|key| !key.starts_with(b"ballast:"))
        {
            contents.extend(
                value(client, key, is_exact).map(|value| (format!("{db} {}", key.escape_ascii()), value)),
            );
        }
    }
    contents
}
