//! Trying again.

use std::time::Duration;

use crate::etcd::Error;

pub const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Logs when a task that is tried again and again starts to fail, and when it works again.
pub struct FailureLog {
    task: &'static str,
    failing: bool,
}

impl FailureLog {
    pub fn new(task: &'static str) -> FailureLog {
        FailureLog { task, failing: false }
    }

    pub fn note<T>(&mut self, outcome: Result<T, Error>) -> Option<T> {
        match (&outcome, std::mem::replace(&mut self.failing, outcome.is_err())) {
            (Err(error), false) => tracing::warn!(%error, "cannot {}", self.task),
            (Ok(_), true) => tracing::info!("can {} again", self.task),
            _ => {}
        }
        outcome.ok()
    }
}
