//! Working out what each command found, and telling a watcher.

use std::hash::BuildHasher;

use foldhash::HashMap;
use herdless_advice::{Act, AutoProtect, Event, Watcher};

use super::capture::Capture;
use super::line::{Condition, Effect, NEVER};

/// A key is there until the end of a Unix millisecond.
const ABSENT: i64 = i64::MIN;

/// Until when each key was there as the capture began.
///
/// An answer to `PTTL` says nothing of that if the key changed before it was asked. Then a key that was read and
/// at once written is taken to have been missed, and any other to have been there.
fn first_expiries(capture: &Capture, lifetimes: &[(u32, i64)]) -> Vec<i64> {
    let lifetimes: HashMap<u32, i64> = lifetimes.iter().copied().collect();
    let mut expiries = vec![None; capture.keys.len()];
    for step in &capture.steps {
        let known = &mut expiries[step.key as usize];
        *known = known.or(match step.effect {
            Effect::Asked => lifetimes.get(&step.key).map(|ms| match ms {
                -1 => NEVER,
                ..0 => ABSENT,
                _ => ms.saturating_add_unsigned(step.unix_us / 1000),
            }),
            Effect::Write(Condition::Always | Condition::IfAbsent, _) => Some(ABSENT),
            Effect::Write(..) | Effect::Delete | Effect::Count => Some(NEVER),
            Effect::Read(_) | Effect::Expire(_) | Effect::FlushDb | Effect::FlushAll => None,
        });
    }
    expiries.into_iter().map(|expiry| expiry.unwrap_or(NEVER)).collect()
}

pub fn replay(capture: &Capture, lifetimes: &[(u32, i64)]) -> Watcher {
    let mut names = vec![(0, &[][..]); capture.keys.len()];
    for ((db, key), number) in &capture.keys {
        names[*number as usize] = (*db, key);
    }
    // Each key's expiry, and the step that last touched it. Steps count from 1.
    let mut states: Vec<_> =
        first_expiries(capture, lifetimes).into_iter().map(|expiry| (expiry, 0)).collect();
    let (mut all_flushed, mut flushed) = (0, HashMap::<u32, usize>::default());
    let (mut watcher, mut now_us) = (Watcher::default(), 0);
    watcher.configure(Some(AutoProtect::default()));
    for (step, order) in capture.steps.iter().zip(1..) {
        let ((db, key), (expiry, touched)) = (names[step.key as usize], &mut states[step.key as usize]);
        if std::mem::replace(touched, order) < all_flushed.max(flushed.get(&db).copied().unwrap_or(0)) {
            *expiry = ABSENT;
        }
        match step.effect {
            Effect::FlushAll => all_flushed = order,
            Effect::FlushDb => drop(flushed.insert(db, order)),
            _ => {}
        }
        // The server's clock may be set back.
        now_us = step.unix_us.max(now_us);
        if let Some(act) = apply(step.effect, expiry, (step.unix_us / 1000) as i64) {
            let hash = foldhash::quality::FixedState::default().hash_one(key);
            watcher.note(Event { act, db: db as usize, key, hash, client: step.client.into(), now_us });
        }
    }
    watcher
}

/// Moves a key's expiry, and says what a watcher in the server would have seen.
fn apply(effect: Effect, expiry: &mut i64, now_ms: i64) -> Option<Act> {
    let is_there = now_ms <= *expiry;
    let kept = if is_there { *expiry } else { NEVER };
    let act;
    (act, *expiry) = match effect {
        Effect::Read(read) if !is_there => (Some(Act::Miss(read)), *expiry),
        Effect::Write(Condition::IfAbsent, _) if is_there => (Some(Act::Add { stored: false }), *expiry),
        Effect::Write(Condition::IfPresent, _) if !is_there => (Some(Act::Delete), ABSENT),
        Effect::Write(condition, until) => {
            let act = if condition == Condition::IfAbsent { Act::Add { stored: true } } else { Act::Write };
            (Some(act), until.unwrap_or(kept))
        }
        Effect::Expire(at) if is_there && at > now_ms => (None, at),
        Effect::Expire(at) if at <= now_ms => (Some(Act::Delete), ABSENT),
        Effect::Delete => (Some(Act::Delete), ABSENT),
        Effect::Count => (Some(Act::Count { created: !is_there }), kept),
        _ => (None, *expiry),
    };
    act
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays lines of a millisecond, a client and a command, given the `PTTL` of the first key. Gives the first
    /// shape's misses, loads, duplicates, raced deletes and rule.
    fn play(lifetime: i64, script: &str) -> String {
        let mut capture = Capture::default();
        for line in script.split(", ") {
            let words: Vec<&str> = line.split(' ').collect();
            let ms: u64 = words[0].parse().unwrap();
            let command = words[2..].join("\" \"");
            capture.add(&format!(
                "{}.{:06} [0 {}] \"{command}\"",
                100 + ms / 1000,
                ms % 1000 * 1000,
                words[1]
            ));
        }
        let advice = replay(&capture, &[(0, lifetime)]).report().advice(1, 60_000);
        advice.first().map_or_else(String::new, |top| {
            let rule = top.rule.as_ref().map_or_else(|why| format!("{why:?}"), |rule| rule.pattern.clone());
            format!("{} {} {} {} {rule}", top.misses, top.loads, top.duplicate_loads, top.raced_deletes)
        })
    }

    #[test]
    fn misses_are_inferred() {
        let herd = "500 a GET k, 510 [::1]:9 get k, 700 a SET k v, 710 [::1]:9 SETEX k 9 v, 720 a GET k";
        for (lifetime, before, expected) in [
            (-2, "0 a GET k, 1 z PTTL k", "3 2 1 0 k"),
            (400, "0 a GET k, 1 z PTTL k", "2 2 1 0 k"),
            (-1, "0 a GET k, 1 z PTTL k", ""),
            (-1, "0 a GET k, 1 z PTTL k, 2 a UNLINK j k", "2 2 1 0 k"),
            (-1, "0 a GET k, 1 z PTTL k, 2 a FLUSHDB", "2 2 1 0 k"),
            (-1, "0 a GET k, 1 z PTTL k, 2 a GETEX k px 505", "1 1 0 0 Session"),
            (0, "0 a SET k v px 100", "2 2 1 0 k"),
            (0, "0 a SET k v PX 100, 1 a SET k v KEEPTTL", "2 2 1 0 k"),
            (0, "0 a SET k v PX 100, 1 a PERSIST k", ""),
            (0, "0 a MULTI, 0 a MSET j v k v, 0 a PEXPIREAT k 100100, 0 a EXEC", "2 2 1 0 k"),
            (0, "0 a MSETEX 2 j v k v EX 60", ""),
            (0, "0 a DEL k, 1 a SET k v XX", "2 2 1 0 k"),
        ] {
            assert_eq!(play(lifetime, &format!("{before}, {herd}")), expected, "{before}");
        }
    }

    #[test]
    fn an_answer_that_came_after_the_fill_is_not_believed() {
        assert_eq!(
            play(-1, "0 a GET k, 0 b GET k, 1 a DEL j, 5 a SET k v, 5 b SET k v, 6 z PTTL k"),
            "2 2 1 0 k"
        );
    }

    #[test]
    fn a_transaction_that_only_reads_one_key_is_a_plain_read_and_so_is_that_of_a_hash() {
        let read = |client| format!("1 {client} MULTI, 1 {client} TTL k, 1 {client} GET k, 1 {client} EXEC");
        assert_eq!(
            play(0, &format!("0 a DEL k, {}, {}, 9 a SET k v, 9 b SET k v", read("a"), read("b"))),
            "2 2 1 0 k"
        );
        let fills = "9 a HSET k f v, 9 a HSET k g v, 9 b HSET k f v, 9 b HSET k g v";
        assert_eq!(
            play(0, &format!("0 a DEL k, 1 a HGET k f, 1 a HGET k g, 2 b HGETALL k, {fills}")),
            "2 2 1 0 k"
        );
    }

    #[test]
    fn reads_in_other_transactions_and_in_scripts_get_no_rule() {
        let script =
            "0 a DEL k, 1 a EVAL s 0, 1 lua GET k, 2 b MULTI, 2 b GET k, 2 b TTL j, 2 b EXEC, 3 c DEL k";
        assert_eq!(play(0, &format!("{script}, 9 a SET k v, 9 b SET k v")), "2 2 1 2 Unprotectable");
    }

    #[test]
    fn commands_that_the_server_refused_change_nothing() {
        assert_eq!(
            play(0, "0 a GET, 0 a SETEX k, 0 a MSETEX -1, 0 a MSETEX 99999999999999999 k, 0 a EXPIRE k x"),
            ""
        );
    }
}
