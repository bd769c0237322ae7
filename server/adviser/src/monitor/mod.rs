//! Advice for a server that has no `XADVISE`.
//!
//! `MONITOR` shows commands but not their replies, so which reads missed must be worked out. A second connection
//! asks for the `PTTL` of each key that is read before it is written. From then on, the key's writes, expiries
//! and deletes tell when it is there.

mod capture;
mod line;
mod replay;

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use redis::{Connection, ConnectionLike, RedisResult, Value};

use crate::row::Row;
use crate::target::Target;
use capture::{Capture, Question};

/// The default of `max-lease-time`.
const LONGEST_LEASE_MS: u64 = 600_000;
const QUESTIONS_AT_ONCE: usize = 256;
const CAVEATS: &str = "MONITOR shows no replies, so misses are inferred from each key's TTL and the writes and deletes seen.\n\
                       Evictions are not seen, nor are keys that did not expire meanwhile. Times are the server's.\n";

/// The shapes, and what to bear in mind.
pub fn advise(target: &Target, seconds: u64, count: usize) -> Result<(Vec<Row>, String), String> {
    let (mut feed, mut asker) = (target.connect()?, target.connect()?);
    redis::cmd("MONITOR").exec(&mut feed).map_err(|error| target.failure("MONITOR", &error))?;
    eprintln!("Watching {target} for {seconds} s. MONITOR slows a busy server down; Ctrl-C ends it at once.");
    let (started, (questions, asked)) = (Instant::now(), channel());
    let watching = Arc::new(());
    let is_watching = Arc::downgrade(&watching);
    let answers = std::thread::spawn(move || ask_lifetimes(&mut asker, &asked, &is_watching));
    let mut capture = Capture::default();
    let mut ending = String::new();
    while let Some(left) =
        Duration::from_secs(seconds).checked_sub(started.elapsed()).filter(|left| !left.is_zero())
    {
        match feed.set_read_timeout(Some(left)).and_then(|()| feed.recv_response()) {
            Ok(Value::SimpleString(line)) => {
                if capture.add(&line).into_iter().any(|question| questions.send(question).is_err()) {
                    break;
                }
            }
            Ok(_) => {}
            Err(error) if error.is_timeout() => break,
            Err(error) => {
                ending = format!(", when the connection ended ({error})");
                break;
            }
        }
        if capture.is_full() {
            ending = ", which is as much as is kept".into();
            break;
        }
    }
    let summary = format!("Saw {} commands in {:.0?}{ending}.\n", capture.commands, started.elapsed());
    drop((feed, questions, watching));
    let lifetimes =
        answers.join().expect("asking does not panic").map_err(|error| target.failure("PTTL", &error))?;
    let advice = replay::replay(&capture, &lifetimes).report().advice(count, LONGEST_LEASE_MS);
    Ok((advice.into_iter().map(Row::from).collect(), summary + CAVEATS))
}

/// Each key's number with its `PTTL`. A cluster's node has none for a key that has moved.
fn ask_lifetimes(
    server: &mut Connection,
    asked: &Receiver<Question>,
    is_watching: &Weak<()>,
) -> RedisResult<Vec<(u32, i64)>> {
    let (mut lifetimes, mut db) = (Vec::new(), server.get_db());
    // An answer is of no use once its question can no longer show in the feed.
    while let Ok(first) = asked.recv()
        && is_watching.strong_count() > 0
    {
        let (mut pipeline, mut numbers) = (redis::pipe(), Vec::new());
        for question in [first].into_iter().chain(asked.try_iter().take(QUESTIONS_AT_ONCE)) {
            if std::mem::replace(&mut db, question.db.into()) != db {
                pipeline.cmd("SELECT").arg(question.db).ignore();
            }
            pipeline.cmd("PTTL").arg(question.key);
            numbers.push(question.number);
        }
        for (number, reply) in numbers.into_iter().zip(pipeline.ignore_errors().query::<Vec<Value>>(server)?)
        {
            match reply {
                Value::Int(ms) => lifetimes.push((number, ms)),
                Value::ServerError(error) if !matches!(error.code(), "MOVED" | "ASK") => {
                    return Err(error.into());
                }
                _ => {}
            }
        }
    }
    Ok(lifetimes)
}
