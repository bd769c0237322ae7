//! When two replies count as the same: exactly, but for what is unordered, random or depends on time.

use herdless_testkit::Reply;

use super::repeatable::Command;
use super::streams;
use super::words::DEADLINES;

/// Enough for a stalled machine, and far less than the gaps between generated expiries.
const CLOCK_SLACK_MS: i64 = 30_000;
const UNKNOWN_IN_SCRIPT: &str = "ERR Unknown Redis command called from script";

pub fn map_items(reply: &Reply, change: impl Fn(&[Reply]) -> Vec<Reply>) -> Reply {
    match reply {
        Reply::Array(items) => Reply::Array(change(items)),
        Reply::Set(items) => Reply::Set(change(items)),
        Reply::Map(items) => Reply::Map(change(items)),
        Reply::Push(items) => Reply::Push(change(items)),
        other => other.clone(),
    }
}

/// Sorts a list of groups of `width` items.
pub fn sorted(reply: &Reply, width: usize) -> Reply {
    map_items(reply, |items| {
        let mut groups: Vec<_> = items.chunks(width).collect();
        groups.sort();
        groups.concat()
    })
}

/// Keeps types, lengths and errors.
fn shape(reply: &Reply) -> Reply {
    match reply {
        Reply::Int(_) => Reply::Int(0),
        Reply::Bulk(_) => Reply::Bulk(Vec::new()),
        Reply::Double(_) => Reply::Double(String::new()),
        other => map_items(other, |items| items.iter().map(shape).collect()),
    }
}

fn is_lua_complaint(reply: &Reply) -> bool {
    let starts = ["ERR Error compiling script", "ERR user_script:1: "];
    matches!(reply, Reply::Error(text) if starts.iter().any(|start| text.starts_with(start)))
}

pub fn same(command: &Command, ours: &Reply, theirs: &Reply) -> bool {
    let close = |unit_ms: i64, is_exact: fn(i64) -> bool| match (ours, theirs) {
        (&Reply::Int(a), &Reply::Int(b)) if a > 0 && b > 0 && !is_exact(b.saturating_mul(unit_ms) / 1000) => {
            (a - b).abs() <= CLOCK_SLACK_MS / unit_ms
        }
        _ => ours == theirs,
    };
    match (command.name(), command.arg(1)) {
        // The two Luas word their complaints differently.
        _ if is_lua_complaint(ours) && is_lua_complaint(theirs) => true,
        ("HTTL" | "HPTTL" | "HEXPIRETIME" | "HPEXPIRETIME", _)
            if let (Reply::Array(ours), Reply::Array(theirs)) = (ours, theirs) =>
        {
            let of_a_key = Command::new(&[command.name()[1..].into()]);
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| same(&of_a_key, a, b))
        }
        ("XINFO" | "XPENDING", _) => {
            streams::comparable(command, ours) == streams::comparable(command, theirs)
        }
        // Only herdless names the command.
        _ if *theirs == Reply::Error(UNKNOWN_IN_SCRIPT.into()) => {
            matches!(ours, Reply::Error(text) if text.starts_with(UNKNOWN_IN_SCRIPT))
        }
        ("TTL", _) => close(1000, |_| false),
        ("PTTL", _) => close(1, |_| false),
        ("EXPIRETIME", _) => close(1000, |seconds| DEADLINES.contains(&seconds)),
        ("PEXPIRETIME", _) => close(1, |seconds| DEADLINES.contains(&seconds)),
        ("KEYS" | "HKEYS" | "HVALS" | "SMEMBERS" | "SINTER" | "SUNION" | "SDIFF", _)
        | ("PUBSUB", "CHANNELS" | "SHARDCHANNELS") => sorted(ours, 1) == sorted(theirs, 1),
        ("HELLO", _) if !matches!((ours, theirs), (Reply::Error(_), _) | (_, Reply::Error(_))) => {
            ["server", "proto", "mode", "role"].into_iter().all(|name| ours.field(name) == theirs.field(name))
        }
        // Redis picks a large form early when one command names many items, even if they repeat.
        ("OBJECT", "ENCODING") if let (Reply::Bulk(ours), Reply::Bulk(theirs)) = (ours, theirs) => {
            ours == theirs
                || ours == b"quicklist"
                || matches!(&theirs[..], b"raw" | b"listpackex" | b"hashtable" | b"skiplist" | b"quicklist")
        }
        ("HGETALL", _) => sorted(ours, 2) == sorted(theirs, 2),
        // One page says little. `Pair` follows the cursor where it can.
        ("SCAN" | "HSCAN" | "SSCAN" | "ZSCAN", _) => match (ours, theirs) {
            (Reply::Array(a), Reply::Array(b)) => a.len() == b.len(),
            _ => ours == theirs,
        },
        ("RANDOMKEY" | "SPOP" | "SRANDMEMBER" | "HRANDFIELD" | "ZRANDMEMBER" | "TIME", _)
        | ("CLIENT", "ID")
        | ("COMMAND", "COUNT")
        | ("MEMORY", "USAGE")
        | ("SLOWLOG", "LEN")
        | ("OBJECT", "IDLETIME") => shape(ours) == shape(theirs),
        (name, _)
            if name.starts_with('Z')
                || name.starts_with("GEO")
                || name.starts_with("BZ")
                || command.arg(1).contains("ZMSCORE") =>
        {
            same_but_for_scores(ours, theirs)
        }
        _ => ours == theirs,
    }
}

/// Redis keeps the sign of a zero score in large sets, and does not always find a score's shortest spelling.
fn same_but_for_scores(ours: &Reply, theirs: &Reply) -> bool {
    match (ours, theirs) {
        _ if ours == theirs => true,
        (Reply::Array(a), Reply::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_but_for_scores(a, b))
        }
        (Reply::Bulk(_), Reply::Bulk(_)) | (Reply::Double(_), Reply::Double(_)) => {
            let (ours, theirs) = (ours.text(), theirs.text());
            let is_long = theirs.len() > 16 && theirs.parse::<i64>().is_err();
            ours.parse::<f64>().is_ok_and(|score| Ok(score) == theirs.parse() && (score == 0.0 || is_long))
        }
        _ => false,
    }
}

/// Compares all that a client received after one command.
pub fn same_frames(command: &Command, ours: &[Reply], theirs: &[Reply]) -> bool {
    let unordered = |frames: &[Reply]| sorted(&Reply::Array(frames.to_vec()), 1);
    match (ours, theirs) {
        ([ours], [theirs]) => same(command, ours, theirs),
        // Subscriptions are dropped in any order, while their count goes down in order.
        _ if command.name().ends_with("UNSUBSCRIBE") && command.arg(1).is_empty() => {
            let parts = |frames: &[Reply]| {
                unordered(&frames.iter().flat_map(Reply::items).cloned().collect::<Vec<_>>())
            };
            parts(ours) == parts(theirs)
        }
        // So are patterns matched, and keys invalidated.
        _ => {
            let split_keys =
                |frames: &[Reply]| unordered(&frames.iter().flat_map(one_key_each).collect::<Vec<_>>());
            split_keys(ours) == split_keys(theirs)
        }
    }
}

/// Invalidations may come one to a push or several.
fn one_key_each(frame: &Reply) -> Vec<Reply> {
    match frame {
        Reply::Push(items) if let [kind, Reply::Array(keys)] = &items[..] => {
            keys.iter().map(|key| Reply::Push(vec![kind.clone(), key.clone()])).collect()
        }
        other => vec![other.clone()],
    }
}
