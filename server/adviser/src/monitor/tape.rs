//! Recording with no end, in bounded memory and time: one short recording after another.

use std::time::Instant;

use super::Recording;
use crate::connection::Connection;
use crate::row::{self, Row};
use crate::target::Target;

/// A recording is replayed whole at each look. Loads that span two recordings are missed.
const MAX_STEPS: usize = 200_000;
const MAX_SHAPES: usize = 512;

#[derive(Default)]
pub struct Tape {
    recording: Option<Recording>,
    has_ended: bool,
    earlier: Vec<Row>,
}

impl Tape {
    pub fn listen(&mut self, until: Instant) {
        self.has_ended |= self.recording.as_mut().is_some_and(|recording| recording.listen(until).is_some());
    }

    /// All that has been seen so far. The first call starts to record.
    pub fn rows(&mut self, target: &Target, server: &mut Connection) -> Result<Vec<Row>, String> {
        let has_ended = std::mem::take(&mut self.has_ended);
        let mut recording = self.recording.take().map_or_else(|| Recording::start(target), Ok)?;
        recording.notes.add_libraries(server);
        for answer in recording.answers.try_iter() {
            recording.notes.lifetimes.push(answer?);
        }
        let rows = row::merge([self.earlier.clone(), recording.notes.rows(MAX_SHAPES)].concat());
        if has_ended || recording.notes.capture.steps.len() > MAX_STEPS {
            self.earlier = rows.iter().take(MAX_SHAPES).cloned().collect();
            drop(recording);
            recording = Recording::start(target)?;
        }
        self.recording = Some(recording);
        Ok(rows)
    }
}
