//! Streams: their templates, and what in their replies depends on the clock.

use herdless_testkit::Reply;
use rand::Rng;
use rand::rngs::StdRng;

use super::compare::map_items;
use super::repeatable::Command;
use super::words::one_of;

/// Idle times are below this, or about twice it.
const IDLE_MS: i64 = 1_000_000;

pub const ENTRIES: &[&str] = &[
    "XADD $stream $new-id a $channel",
    "XADD $stream $new-id { $channel $channel }",
    "XADD $stream [ NOMKSTREAM ] [ KEEPREF | DELREF | ACKED ] [ ( MAXLEN [ = | ~ ] $length | MINID [ = | ~ ] $id ) \
     [ LIMIT $length ] ] $new-id a $member",
    "EVAL 'for i = 1, 130 do redis.call(\"XADD\", KEYS[1], \"5-*\", \"a\", i) end' 1 stream2",
    "XTRIM $stream ( MAXLEN [ = | ~ ] $length | MINID [ = | ~ ] $id ) [ LIMIT $length ] [ KEEPREF | DELREF | ACKED ]",
    "XDEL $stream { $id }",
    "XDELEX $stream [ KEEPREF | DELREF | ACKED ] IDS # { $id }",
    "XLEN $stream",
    "XRANGE $stream ( - | $bound ) ( + | $bound ) [ COUNT $count ]",
    "XREVRANGE $stream ( + | $bound ) ( - | $bound ) [ COUNT $count ]",
    "XREAD [ COUNT $count ] [ BLOCK 1 ] STREAMS ( $stream $after | $stream $stream $after $after )",
    "XSETID $stream $id [ ENTRIESADDED $length ] [ MAXDELETEDID $id ]",
    "XINFO STREAM $stream [ FULL [ COUNT $count ] ]",
    "COPY $stream ( $stream | $key ) [ REPLACE ]",
    "RENAME $stream $stream",
    "SCAN 0 TYPE stream",
    "OBJECT ENCODING ( stream1 | stream2 )",
];

pub const GROUPS: &[&str] = &[
    "XADD $stream $new-id a $channel",
    "XGROUP CREATE $stream $group ( 0 | 0 | $after ) [ MKSTREAM ] [ ENTRIESREAD $index ]",
    "XGROUP CREATE $stream $group 0 MKSTREAM",
    "XGROUP SETID $stream $group $after [ ENTRIESREAD $index ]",
    "XGROUP DESTROY $stream ( g2 | other )",
    "XGROUP CREATECONSUMER $stream $group $consumer",
    "XGROUP DELCONSUMER $stream $group $consumer",
    "XREADGROUP GROUP $group $consumer [ COUNT $count ] STREAMS $stream $undelivered",
    "XREADGROUP GROUP $group $consumer [ COUNT $count ] [ BLOCK 1 ] [ NOACK ] \
     STREAMS ( $stream $undelivered | $stream $stream $undelivered $undelivered )",
    "XREADGROUP [ COUNT $count ] GROUP $group $consumer STREAMS $stream ( 0 | $after )",
    "XACK $stream $group { $id }",
    "XACKDEL $stream $group [ KEEPREF | DELREF | ACKED ] IDS # { $id }",
    "XPENDING $stream $group [ [ IDLE ( 0 | 1000000 ) ] ( - | $bound ) ( + | $bound ) $length [ $consumer ] ]",
    "XCLAIM $stream $group $consumer ( 0 | 0 | 1000000 ) { $id } [ IDLE 2000000 | TIME 1000 ] [ RETRYCOUNT $index ] \
     [ FORCE ] [ JUSTID ] [ LASTID $id ]",
    "XAUTOCLAIM $stream $group $consumer ( 0 | 0 | 1000000 ) ( - | $bound ) [ COUNT $count ] [ JUSTID ]",
    "XINFO GROUPS $stream",
    "XINFO CONSUMERS $stream $group",
    "XINFO STREAM $stream FULL",
];

/// A draw from one of the pools that only streams use. Most ids lie in the fifth millisecond.
pub fn word(pool: &str, rng: &mut StdRng) -> Option<Vec<u8>> {
    let rarely = rng.random_ratio(1, 10);
    Some(match pool {
        "id" if rarely => one_of("0 0-0 0-1 3 4-2 5 5-18446744073709551615 6 - + 5- 5-x 5-1-1 5-*", rng),
        "id" if rng.random_ratio(1, 5) => format!("5-{}", rng.random_range(0..300)).into(),
        "id" => format!("5-{}", rng.random_range(0..8)).into(),
        "new-id" if rarely => one_of("0-* 0-0 3 4-* 4-2 5-3 -* 18446744073709551616-*", rng),
        "new-id" => b"5-*".to_vec(),
        "bound" => [one_of("'' '' (", rng), word("id", rng)?].concat(),
        "after" if rng.random_ratio(1, 3) => one_of("0 $ $ + + >", rng),
        "after" => word("id", rng)?,
        "undelivered" => b">".to_vec(),
        "length" => one_of("0 1 3 5 8 20 20 99 100 101 150 400 400", rng),
        "group" => one_of("g1 g1 g1 g1 g2 g2 STREAMS", rng),
        "consumer" => one_of("ann ann bob ''", rng),
        _ => return None,
    })
}

pub fn is_repeatable(command: &Command, can_block: bool) -> bool {
    let number = |text: &str| text.parse::<i64>().ok();
    let is_racy_idle = |text: &str| number(text).is_some_and(|ms| (1..IDLE_MS).contains(&ms));
    let waits =
        |text: &str| number(text).is_some_and(|ms| ms == 0 || (10..1 << 62).contains(&ms) || ms == 1 << 62);
    match command.name() {
        // The id would be the time.
        "XADD" => !command.has("*"),
        "XREAD" | "XREADGROUP" => !(can_block && command.values_of("BLOCK").any(waits)),
        "XPENDING" => !command.values_of("IDLE").any(is_racy_idle),
        "XCLAIM" => !is_racy_idle(command.arg(4)),
        // Redis sets memory aside for the whole count, and may fail at that.
        "XAUTOCLAIM" => {
            !is_racy_idle(command.arg(4))
                && command.values_of("COUNT").all(|count| number(count) < Some(1 << 20))
        }
        _ => true,
    }
}

/// Tells apart only "never", a moment ago, a while ago and long ago, as idle times or as Unix times.
fn rough(time: &Reply, is_unix: bool) -> Reply {
    let now = std::time::UNIX_EPOCH.elapsed().expect("a clock past 1970").as_millis() as i64;
    match *time {
        Reply::Int(ms @ 0..) => {
            let idle = if is_unix { now - ms } else { ms };
            Reply::Int([IDLE_MS, 3 * IDLE_MS].iter().filter(|step| idle > **step).count() as i64)
        }
        _ => time.clone(),
    }
}

/// A list of pending entries, whose time is the last item but one.
fn rough_rows(rows: &Reply, is_unix: bool) -> Reply {
    let row = |row: &[Reply]| {
        let cell = |(index, cell): (usize, &Reply)| {
            if index + 2 == row.len() { rough(cell, is_unix) } else { cell.clone() }
        };
        row.iter().enumerate().map(cell).collect()
    };
    map_items(rows, |rows| rows.iter().map(|each| map_items(each, row)).collect())
}

/// A reply of `XPENDING` or `XINFO` with rough times, and without the fields that tell of Redis's insides or
/// came after Redis 8.4.
pub fn comparable(command: &Command, reply: &Reply) -> Reply {
    match command.name() {
        "XPENDING" if command.arg(3).is_empty() => reply.clone(),
        "XPENDING" => rough_rows(reply, false),
        _ => map_items(reply, |items| {
            if !matches!(items.first(), Some(Reply::Bulk(_))) {
                return items.iter().map(|item| comparable(command, item)).collect();
            }
            let kept = items.chunks(2).filter_map(|pair| {
                let value = match pair[0].bytes() {
                    b"radix-tree-nodes" | b"nacked-count" | b"pids-tracked" => return None,
                    name if name.starts_with(b"idmp-") || name.starts_with(b"iids-") => return None,
                    b"idle" | b"inactive" => rough(&pair[1], false),
                    b"seen-time" | b"active-time" => rough(&pair[1], true),
                    b"pending" => rough_rows(&pair[1], true),
                    b"groups" | b"consumers" => comparable(command, &pair[1]),
                    _ => pair[1].clone(),
                };
                Some([pair[0].clone(), value])
            });
            kept.flatten().collect()
        }),
    }
}
