//! Advice for a server that has no `XADVISE`.
//!
//! `MONITOR` shows commands but not their replies, so which reads missed must be worked out. A second connection
//! asks for the `PTTL` of each key that is read before it is written. From then on, the key's writes, expiries
//! and deletes tell when it is there.

mod capture;
mod line;
mod replay;

use std::io::ErrorKind;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use herdless_protocol::Output;

use crate::connection::{Connection, Frame, PATIENCE};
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
    feed.call(&["MONITOR"])?;
    let (name, db) = (&feed.name, target.db);
    eprintln!("Watching {name} for {seconds} s. MONITOR slows a busy server down; Ctrl-C ends it at once.");
    let (started, (questions, asked)) = (Instant::now(), channel());
    let watching = Arc::new(());
    let is_watching = Arc::downgrade(&watching);
    let answers = std::thread::spawn(move || ask_lifetimes(&mut asker, db, &asked, &is_watching));
    let mut capture = Capture::default();
    let ending = loop {
        let line = match feed.receive(started + Duration::from_secs(seconds)) {
            Ok(Frame::SimpleString(line)) => line,
            Ok(_) => continue,
            Err(error) if error.kind() == ErrorKind::TimedOut => break String::new(),
            Err(error) => break format!(", when the connection ended ({error})"),
        };
        let unknown = capture.add(&String::from_utf8_lossy(&line));
        if unknown.into_iter().any(|question| questions.send(question).is_err()) {
            break String::new();
        }
        if capture.is_full() {
            break ", which is as much as is kept".into();
        }
    };
    let summary = format!("Saw {} commands in {:.0?}{ending}.\n", capture.commands, started.elapsed());
    drop((feed, questions, watching));
    let lifetimes = answers.join().expect("asking does not panic")?;
    // A user who may not list clients gets advice all the same.
    if let Ok(Frame::BulkString(list)) =
        target.connect().and_then(|mut server| server.call(&["CLIENT", "LIST"]))
    {
        capture.add_libraries(&String::from_utf8_lossy(&list));
    }
    let advice = replay::replay(&capture, &lifetimes).report().advice(count, LONGEST_LEASE_MS);
    Ok((advice.into_iter().map(Row::from).collect(), summary + CAVEATS))
}

/// Each key's number with its `PTTL`. A cluster's node has none for a key that has moved.
fn ask_lifetimes(
    server: &mut Connection,
    mut db: u32,
    asked: &Receiver<Question>,
    is_watching: &Weak<()>,
) -> Result<Vec<(u32, i64)>, String> {
    let mut lifetimes = Vec::new();
    // An answer is of no use once its question can no longer show in the feed.
    while let Ok(first) = asked.recv()
        && is_watching.strong_count() > 0
    {
        let (mut pipeline, mut numbers) = (Output::default(), Vec::new());
        for question in [first].into_iter().chain(asked.try_iter().take(QUESTIONS_AT_ONCE)) {
            if std::mem::replace(&mut db, question.db) != db {
                pipeline.bulks(["SELECT", &question.db.to_string()]);
                numbers.push(None);
            }
            pipeline.bulks([b"PTTL", &question.key[..]]);
            numbers.push(Some(question.number));
        }
        server.send(&pipeline).map_err(|error| format!("PTTL failed on {}: {error}", server.name))?;
        for number in numbers {
            match server.receive(Instant::now() + PATIENCE) {
                Ok(Frame::Integer(ms)) => lifetimes.extend(number.map(|number| (number, ms))),
                Ok(Frame::Error(error)) if error.starts_with("MOVED") || error.starts_with("ASK") => {}
                other => drop(server.checked(if number.is_some() { "PTTL" } else { "SELECT" }, other)?),
            }
        }
    }
    Ok(lifetimes)
}
