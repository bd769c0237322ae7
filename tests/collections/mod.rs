//! What comparing with Redis cannot show about the collection commands.

mod blocking;
mod computed;
mod encodings;
mod field_expiry;
mod memory;
mod sampling;
mod scanning;
mod streams;

use herdless_testkit::Client;

/// Each type's command to add an item and to remove one. `{}` stands for the item.
const TYPES: [(&str, &str); 4] = [
    ("HSET key {} value", "HDEL key {}"),
    ("SADD key {}", "SREM key {}"),
    ("ZADD key 1.5 {}", "ZREM key {}"),
    ("RPUSH key {}", "LREM key 1 {}"),
];

/// Runs `template` for the items `m0`, `m1` and so on, in one pipeline.
fn for_items(client: &mut Client, template: &str, ids: std::ops::Range<usize>) {
    ids.clone().for_each(|id| client.send(&template.replace("{}", &format!("m{id}"))));
    ids.for_each(|_| _ = client.read().int());
}
