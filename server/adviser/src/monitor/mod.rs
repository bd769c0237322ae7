//! Advice for a server that has no `XADVISE`.
//!
//! `MONITOR` shows commands but not their replies, so which reads missed must be worked out. A second connection
//! asks for the `PTTL` of each key that is read before it is written. From then on, the key's writes, expiries
//! and deletes tell when it is there.

mod capture;
mod line;
mod replay;
mod tape;

use std::io::ErrorKind;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use herdless_protocol::Output;

use crate::connection::{Connection, Frame, PATIENCE};
use crate::row::Row;
use crate::target::Target;
use capture::{Capture, Question};
pub use tape::Tape;

/// The default of `max-lease-time`.
const LONGEST_LEASE_MS: u64 = 600_000;
const QUESTIONS_AT_ONCE: usize = 256;
const CAVEATS: &str = "MONITOR shows no replies, so misses are inferred from each key's TTL and the writes and deletes seen.\n\
                       Evictions are not seen, nor are keys that did not expire meanwhile. Times are the server's.\n";

/// A key's number with its `PTTL`.
type Lifetime = (u32, i64);

/// Dropping it ends `MONITOR`, and the questions.
struct Recording {
    feed: Connection,
    questions: Sender<Question>,
    answers: Receiver<Result<Lifetime, String>>,
    watching: Arc<()>,
    notes: Notes,
}

#[derive(Default)]
struct Notes {
    capture: Capture,
    lifetimes: Vec<Lifetime>,
}

impl Recording {
    fn start(target: &Target) -> Result<Recording, String> {
        let (mut feed, mut asker) = (target.connect()?, target.connect()?);
        feed.call(&["MONITOR"])?;
        let ((questions, asked), (answered, answers), watching) = (channel(), channel(), Arc::new(()));
        let (db, is_watching) = (target.db, Arc::downgrade(&watching));
        std::thread::spawn(move || {
            let answer = |lifetime| drop(answered.send(Ok(lifetime)));
            ask_lifetimes(&mut asker, db, &asked, &is_watching, answer)
                .map_err(|failure| answered.send(Err(failure)))
        });
        Ok(Recording { feed, questions, answers, watching, notes: Notes::default() })
    }

    /// Takes notes until the deadline, or else says why it cannot go on.
    fn listen(&mut self, deadline: Instant) -> Option<String> {
        loop {
            let line = match self.feed.receive(deadline) {
                Ok(Frame::SimpleString(line)) => line,
                Ok(_) => continue,
                Err(error) if error.kind() == ErrorKind::TimedOut => return None,
                Err(error) => return Some(format!(", when the connection ended ({error})")),
            };
            let unknown = self.notes.capture.add(&String::from_utf8_lossy(&line));
            if unknown.into_iter().any(|question| self.questions.send(question).is_err()) {
                return Some(String::new());
            }
            if self.notes.capture.is_full() {
                return Some(", which is as much as is kept".into());
            }
        }
    }
}

impl Notes {
    /// A user who may not list clients gets advice all the same.
    fn add_libraries(&mut self, server: &mut Connection) {
        if let Ok(Frame::BulkString(list)) = server.call(&["CLIENT", "LIST"]) {
            self.capture.add_libraries(&String::from_utf8_lossy(&list));
        }
    }

    fn rows(&self, count: usize) -> Vec<Row> {
        let advice = replay::replay(&self.capture, &self.lifetimes).report().advice(count, LONGEST_LEASE_MS);
        advice.into_iter().map(Row::from).collect()
    }
}

/// The shapes, and what to bear in mind.
pub fn advise(target: &Target, seconds: u64, count: usize) -> Result<(Vec<Row>, String), String> {
    let (mut recording, name) = (Recording::start(target)?, target.name());
    eprintln!("Watching {name} for {seconds} s. MONITOR slows a busy server down; Ctrl-C ends it at once.");
    let started = Instant::now();
    let ending = recording.listen(started + Duration::from_secs(seconds)).unwrap_or_default();
    let Recording { feed, questions, answers, watching, mut notes } = recording;
    let summary = format!("Saw {} commands in {:.0?}{ending}.\n", notes.capture.commands, started.elapsed());
    drop((feed, questions, watching));
    notes.lifetimes = answers.into_iter().collect::<Result<_, _>>()?;
    if let Ok(mut server) = target.connect() {
        notes.add_libraries(&mut server);
    }
    Ok((notes.rows(count), summary + CAVEATS))
}

/// A cluster's node has no answer for a key that has moved.
fn ask_lifetimes(
    server: &mut Connection,
    mut db: u32,
    asked: &Receiver<Question>,
    is_watching: &Weak<()>,
    answer: impl Fn(Lifetime),
) -> Result<(), String> {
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
                Ok(Frame::Integer(ms)) => number.into_iter().for_each(|number| answer((number, ms))),
                Ok(Frame::Error(error)) if error.starts_with("MOVED") || error.starts_with("ASK") => {}
                other => drop(server.checked(if number.is_some() { "PTTL" } else { "SELECT" }, other)?),
            }
        }
    }
    Ok(())
}
