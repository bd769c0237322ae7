//! The board as the page gets it, with all nodes added up.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::board::{Board, News};
use super::reading::{AWAITED_KEYS, Info, Reading};
use crate::row::{self, Row};
use crate::table::{self, Audience};

const SHAPES: usize = 20;

pub fn render(board: &Board) -> String {
    let nodes = board.nodes.lock().clone();
    let locked: Vec<_> = nodes.iter().map(|node| node.news.lock()).collect();
    let nodes: Vec<(&str, &News)> =
        nodes.iter().zip(&locked).map(|(node, news)| (&*node.name, &**news)).collect();
    let readings: Vec<&Reading> = locked.iter().filter_map(|news| news.reading.as_ref()).collect();
    let troubles: Option<Vec<String>> = nodes.iter().map(|(name, news)| news.trouble(name)).collect();
    let refusals = [
        readings.iter().find_map(|reading| reading.info.as_ref().err()),
        readings.iter().find_map(|reading| reading.rows.as_ref().err()),
        readings.iter().find_map(|reading| reading.awaited.as_ref().err()),
        locked.iter().find_map(|news| news.listing_failure.as_ref()),
    ];
    let infos = answers(&readings, |reading| &reading.info);
    let rows = answers(&readings, |reading| &reading.rows)
        .map(|all| row::merge(all.into_iter().flatten().cloned().collect()));
    let awaited = answers(&readings, |reading| &reading.awaited).map(|all| {
        let mut keys: Vec<_> = all.into_iter().flatten().collect();
        keys.sort_by_key(|key| Reverse(key.waiters));
        keys.truncate(AWAITED_KEYS);
        keys
    });
    let history = board.history.lock().clone().into_iter().map(|(second, counts)| {
        json!({ "second": second, "loads": counts.loads, "saved": counts.saved, "hits": counts.hits,
            "misses": counts.misses, "evictions": counts.evictions })
    });
    json!({
        "title": board.title,
        "note": *board.note.lock(),
        "isMonitor": board.audience == Audience::Future,
        "second": board.second(),
        "hasRead": !readings.is_empty(),
        "failure": troubles.as_ref().and_then(|all| all.first()),
        "refusals": Vec::from_iter(refusals.into_iter().flatten()),
        "totals": totals(&infos.unwrap_or_default(), rows.as_deref(), board.audience),
        "history": Vec::from_iter(history),
        "shapeCount": rows.as_ref().map(Vec::len),
        "shapes": rows.map(|rows| shapes(rows, board.audience)),
        "awaited": awaited,
        "nodes": members(&nodes),
    })
    .to_string()
}

/// `None` if no node has given this part.
fn answers<'r, T>(readings: &[&'r Reading], part: fn(&Reading) -> &Result<T, String>) -> Option<Vec<&'r T>> {
    Some(Vec::from_iter(readings.iter().filter_map(|reading| part(reading).as_ref().ok())))
        .filter(|all| !all.is_empty())
}

fn totals(infos: &[&Info], rows: Option<&[Row]>, audience: Audience) -> Value {
    let sum = |name| infos.iter().filter_map(|info| info.number(name)).reduce(u64::saturating_add);
    let savable = |figure: fn(&Row) -> u64| {
        rows.map(|rows| rows.iter().filter(|row| row.is_protected).map(figure).fold(0, u64::saturating_add))
    };
    let (saved, saved_ms) = match audience {
        Audience::Running => (sum("loads_saved"), sum("load_time_saved_ms")),
        Audience::Future => (savable(|row| row.duplicate_loads), savable(Row::wasted_ms)),
    };
    let is_limited = infos.iter().all(|info| info.number("maxmemory") > Some(0));
    json!({
        "saved": saved,
        "savedMs": saved_ms,
        "hits": sum("keyspace_hits"),
        "misses": sum("keyspace_misses"),
        "memory": sum("used_memory"),
        "maxMemory": sum("maxmemory").filter(|_| is_limited),
        "evictions": sum("evicted_keys"),
        "waiters": sum("waiters"),
    })
}

/// First those whose herds get through, by the origin's time that they waste.
fn shapes(mut rows: Vec<Row>, audience: Audience) -> Vec<Value> {
    let leaks = |row: &Row| row.duplicate_loads > 0 && row.cause.is_some();
    rows.sort_by_key(|row| {
        let herd_ms = row.wasted_ms().saturating_add(row.loads_saved.saturating_mul(row.load_ms));
        Reverse((leaks(row).then(|| row.wasted_ms()), herd_ms, row.misses))
    });
    let shape = |row: &Row| {
        let (line, condition) = table::line_to_copy(row, audience).unzip();
        json!({
            "pattern": row.pattern,
            "loadMs": (row.loads > 0).then_some(row.load_ms),
            "herd": row.peak_herd,
            "loads": row.loads,
            "duplicates": row.duplicate_loads,
            "saved": row.loads_saved,
            "isProtected": row.is_protected,
            "leaks": leaks(row),
            "cause": row.cause,
            "line": line,
            "condition": condition.flatten(),
        })
    };
    rows.iter().take(SHAPES).map(shape).collect()
}

/// The nodes, and the replicas that they tell of. Empty for a server that is alone.
fn members(nodes: &[(&str, &News)]) -> Vec<Value> {
    fn info(news: &News) -> Option<&Info> {
        news.reading.as_ref()?.info.as_ref().ok()
    }
    let member = |(name, news): &(&str, &News)| {
        let cut_off = info(news).filter(|info| info.text("master_link_status") == "down");
        json!({
            "name": name,
            "role": info(news).map(|info| if info.is_replica() { "replica" } else { "primary" }),
            "trouble": news.trouble(name).or(cut_off.map(|_| "its link to the primary is down".into())),
            "memory": info(news).and_then(|info| info.number("used_memory")),
        })
    };
    let mut members: Vec<Value> = nodes.iter().map(member).collect();
    let answering = nodes.iter().filter(|(name, news)| news.trouble(name).is_none());
    for replica in answering.filter_map(|(_, news)| info(news)).flat_map(Info::replicas) {
        let index = members.iter().position(|member| member["name"] == *replica.name).unwrap_or_else(|| {
            members.push(json!({ "name": replica.name, "role": "replica" }));
            members.len() - 1
        });
        members[index]["lag"] = json!({ "isOnline": replica.is_online, "bytes": replica.lag_bytes, "seconds": replica.lag_seconds });
    }
    if matches!(&members[..], [only] if only["role"] != "replica") { Vec::new() } else { members }
}
