//! What happens to the cache and its origin in each run.

use std::time::Duration;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// How long the origin takes.
pub const LOAD: Duration = ms(200);
/// The length of every contender's lease or lock.
pub const LEASE: Duration = ms(1000);
/// How long past its expiry a value may be served, by every contender that can.
pub const GRACE: Duration = ms(10_000);
pub const DELETE_EVERY: Duration = ms(50);
/// herdless's cap on loads at once.
pub const BUDGET: usize = 200;
/// How long a rule lets plain readers queue.
pub const WAIT: Duration = ms(5000);
/// The calm before a server is replaced.
pub const CALM: Duration = ms(500);
/// The keys in one `MGET`.
pub const BATCH: u32 = 5;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Event {
    Cold,
    Expiry,
    Deletes,
    ColdKeys,
    DeadHolder,
    FailingOrigin,
    Batches,
    PrimaryDies,
    Upgrade,
    NodeJoins,
    NodeDies { has_replica: bool },
}

impl Event {
    /// Whether keys pass from one server to another.
    pub fn replaces_server(self) -> bool {
        matches!(self, Event::PrimaryDies | Event::Upgrade | Event::NodeJoins | Event::NodeDies { .. })
    }
}

pub struct Scenario {
    pub event: Event,
    pub name: &'static str,
    pub heading: &'static str,
    pub description: &'static str,
    pub keys: u32,
    pub reads_per_second: u32,
    pub length: Duration,
    pub ttl: Duration,
    /// A reader that has nothing after this long gives up, and is starved.
    pub patience: Duration,
}

impl Scenario {
    /// Whether the keys are cached before the reads begin.
    pub fn starts_warm(&self) -> bool {
        matches!(self.event, Event::Expiry | Event::FailingOrigin) || self.event.replaces_server()
    }

    pub fn reads(&self) -> u32 {
        (self.length * self.reads_per_second).as_secs() as u32
    }
}

const COLD: Scenario = Scenario {
    event: Event::Cold,
    name: "cold",
    heading: "Cold hot key",
    description: "one key that is not cached yet",
    keys: 1,
    reads_per_second: 2000,
    length: ms(500),
    ttl: ms(300_000),
    patience: ms(2000),
};

const JOIN: Scenario = Scenario {
    event: Event::NodeJoins,
    name: "join",
    heading: "A node joins",
    description: "200 cached keys in a cluster of two nodes, which a third joins",
    keys: 200,
    reads_per_second: 500,
    length: ms(6000),
    ..COLD
};

pub const SCENARIOS: [Scenario; 12] = [
    COLD,
    Scenario {
        event: Event::Expiry,
        name: "expiry",
        heading: "Hot key expires",
        description: "one cached key with a TTL of 2 s",
        reads_per_second: 10_000,
        length: ms(2400),
        ttl: ms(2000),
        ..COLD
    },
    Scenario {
        event: Event::Deletes,
        name: "deletes",
        heading: "Constant deletes",
        description: "one key that is deleted every 50 ms, until the last reader is done",
        length: ms(1500),
        ..COLD
    },
    Scenario {
        event: Event::ColdKeys,
        name: "keys",
        heading: "2,000 cold keys",
        description: "each key is read twice, and readers wait up to 5 s",
        keys: 2000,
        reads_per_second: 4000,
        length: ms(1000),
        patience: ms(5000),
        ..COLD
    },
    Scenario {
        event: Event::DeadHolder,
        name: "dead",
        heading: "Holder dies",
        description: "the first caller to load a cold key is never heard from again, and readers wait up to 3 s",
        reads_per_second: 1000,
        length: ms(1500),
        patience: ms(3000),
        ..COLD
    },
    Scenario {
        event: Event::FailingOrigin,
        name: "failing",
        heading: "Origin fails",
        description: "one cached key with a TTL of 1 s, whose every load fails",
        length: ms(3000),
        ttl: ms(1000),
        ..COLD
    },
    Scenario {
        event: Event::Batches,
        name: "batches",
        heading: "Overlapping MGETs",
        description: "150 cold keys, read five neighbours at a time in either order",
        keys: 150,
        patience: WAIT,
        ..COLD
    },
    Scenario {
        event: Event::PrimaryDies,
        name: "failover",
        heading: "The primary dies",
        description: "200 cached keys, whose server is killed and replaced by Sentinel",
        ..JOIN
    },
    Scenario {
        event: Event::Upgrade,
        name: "upgrade",
        heading: "Upgrade",
        description: "200 cached keys among many others, whose server gives way to a new process",
        length: ms(10_000),
        ..JOIN
    },
    JOIN,
    Scenario {
        event: Event::NodeDies { has_replica: true },
        name: "kill",
        heading: "A node dies",
        description: "200 cached keys in a cluster of two primaries with a replica each, of which one is killed",
        ..JOIN
    },
    Scenario {
        event: Event::NodeDies { has_replica: false },
        name: "loss",
        heading: "A node with no replica dies",
        description: "200 cached keys in a cluster of two nodes, of which one is killed",
        ..JOIN
    },
];
