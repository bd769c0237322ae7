//! Work on one key that the callers in a process share.
//!
//! An invalidation can come from any process at any moment, so sharing rests on order alone: a value
//! is good for the callers that arrived before it was asked for or began to load. The others ask again.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::lease::Data;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(u64);

impl Moment {
    /// Later than every earlier one.
    pub fn now() -> Moment {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Moment(COUNT.fetch_add(1, Ordering::SeqCst))
    }
}

#[derive(Clone)]
pub(crate) enum Outcome {
    /// `begun` is just before the request or the load that produced `data`.
    Value {
        data: Data,
        begun: Moment,
    },
    Failed,
    /// There is nothing to share, so each caller loads for itself.
    Bypass,
}

#[derive(Clone, Default)]
pub(crate) struct Flights(Arc<Mutex<HashMap<String, Watch>>>);

#[derive(Clone)]
struct Watch {
    outcome: watch::Receiver<Option<Outcome>>,
    opened: Instant,
}

pub(crate) enum Role {
    Leader(Leader),
    Follower(Follower),
}

impl Flights {
    pub fn join(&self, key: &str) -> Role {
        let mut open = self.0.lock();
        let seat =
            |watch: &Watch| Follower { flights: self.clone(), key: key.to_owned(), watch: watch.clone() };
        if let Some(watch) = open.get(key) {
            return Role::Follower(seat(watch));
        }
        let (sender, outcome) = watch::channel(None);
        let watch = Watch { outcome, opened: Instant::now() };
        let seat = seat(&watch);
        open.insert(key.to_owned(), watch);
        Role::Leader(Leader { seat, sender })
    }

    /// Closes one key's flight, or all.
    pub fn close(&self, key: Option<&str>) {
        match key {
            Some(key) => drop(self.0.lock().remove(key)),
            None => self.0.lock().clear(),
        }
    }
}

pub(crate) struct Follower {
    flights: Flights,
    pub key: String,
    watch: Watch,
}

impl Follower {
    /// `None` if the leader left without an outcome: then callers ask again, and one takes over.
    pub async fn landed(&mut self) -> Option<Outcome> {
        self.watch.outcome.wait_for(Option::is_some).await.ok()?.clone()
    }

    pub fn age(&self) -> Duration {
        self.watch.opened.elapsed()
    }

    pub fn is_open(&self) -> bool {
        self.is_in(&self.flights.0.lock())
    }

    fn is_in(&self, open: &HashMap<String, Watch>) -> bool {
        open.get(&self.key).is_some_and(|watch| watch.outcome.same_channel(&self.watch.outcome))
    }

    /// Admits no more callers to this flight.
    pub fn close(&self) {
        let mut open = self.flights.0.lock();
        if self.is_in(&open) {
            open.remove(&self.key);
        }
    }
}

/// Dropping it wakes the followers.
pub(crate) struct Leader {
    pub seat: Follower,
    sender: watch::Sender<Option<Outcome>>,
}

impl Leader {
    pub fn land(self, outcome: Outcome) {
        self.seat.close();
        self.sender.send_replace(Some(outcome));
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.seat.close();
    }
}
