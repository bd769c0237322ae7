//! The latest from each node, and the last minutes of all together.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::reading::Reading;
use crate::table::Audience;

const SECONDS_KEPT: u64 = 300;
/// A node that has said nothing for this long counts as gone, well before its connection times out.
const SILENCE: Duration = Duration::from_secs(4);

pub struct Board {
    pub title: String,
    pub audience: Audience,
    started: Instant,
    /// The one that was named comes first. A node's thread ends when it is taken off.
    pub(super) nodes: Mutex<Vec<Arc<Node>>>,
    /// By second. One in which no node answered is missing.
    pub(super) history: Mutex<BTreeMap<u64, Activity>>,
    /// A line for the top of the page.
    pub note: Mutex<Option<String>>,
}

pub struct Node {
    pub name: String,
    pub news: Mutex<News>,
}

pub struct News {
    /// It is kept while the node is away.
    pub reading: Option<Reading>,
    pub failure: Option<String>,
    /// Why the other nodes of its cluster are unknown.
    pub listing_failure: Option<String>,
    pub at: Instant,
}

/// Counts since a server's start, or of one second.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    /// Those that the origin saw. Under `--monitor`, that is without the duplicates.
    pub loads: u64,
    /// Under `--monitor`, the duplicates.
    pub saved: u64,
    pub hits: u64,
    pub misses: u64,
    pub evictions: u64,
}

impl Activity {
    pub fn combine(self, other: Activity, by: fn(u64, u64) -> u64) -> Activity {
        Activity {
            loads: by(self.loads, other.loads),
            saved: by(self.saved, other.saved),
            hits: by(self.hits, other.hits),
            misses: by(self.misses, other.misses),
            evictions: by(self.evictions, other.evictions),
        }
    }
}

impl Node {
    pub fn new(name: String) -> Arc<Node> {
        let news = News { reading: None, failure: None, listing_failure: None, at: Instant::now() };
        Arc::new(Node { name, news: Mutex::new(news) })
    }
}

impl News {
    /// Why the node is not heard from.
    pub fn trouble(&self, name: &str) -> Option<String> {
        self.failure
            .clone()
            .or_else(|| (self.at.elapsed() > SILENCE).then(|| format!("{name} does not answer")))
    }
}

impl Board {
    pub(super) fn new(title: String, audience: Audience) -> Arc<Board> {
        let (nodes, history, note) = Default::default();
        Arc::new(Board { title, audience, started: Instant::now(), nodes, history, note })
    }

    pub(super) fn second(&self) -> u64 {
        self.started.elapsed().as_secs()
    }

    pub(super) fn next_second(&self) -> Instant {
        self.started + Duration::from_secs(self.second() + 1)
    }

    /// Adds what a node has done since its last reading.
    pub(super) fn record(&self, activity: Activity) {
        let (second, mut history) = (self.second(), self.history.lock());
        let sum = history.entry(second).or_default();
        *sum = sum.combine(activity, u64::saturating_add);
        history.retain(|then, _| then + SECONDS_KEPT > second);
    }
}
