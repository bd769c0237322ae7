//! One followed key, and whether it is worth following on.

use crate::event::Moment;
use crate::evidence::{Evidence, Sign};
use crate::marks::Mark;
use crate::shape::ShapeId;
use crate::trail::Trail;
use crate::{Act, Event};

/// For how long a herd may grow when time or room is short. A key that is never filled would take it all.
const SAMPLED_HERD_US: u64 = 1_000_000;
/// A key is let go after this many events in a row that are neither a miss nor a load.
const MAX_IDLE_EVENTS: u16 = 16;
const MAX_IDLE_EVENTS_IN_A_LOAD: u16 = 256;

/// How the feeding thread is coping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strain {
    None,
    /// It skips some keys.
    Sampling,
    /// It cannot afford the keys that are followed.
    Spent,
}

/// What the watcher can spend on an event.
#[derive(Clone, Copy)]
pub struct Means {
    pub strain: Strain,
    /// No miss has gone unseen of late.
    pub sees_all: bool,
    /// The trail may double.
    pub may_grow: bool,
}

pub struct Followed {
    pub hash: u64,
    pub db: u32,
    pub shape: ShapeId,
    pub mark: Mark,
    pub last_miss_us: u64,
    idle_events: u16,
    pub trail: Trail,
}

impl Followed {
    pub fn new(event: &Event<'_>, shape: ShapeId) -> Followed {
        let Event { hash, db, now_us: last_miss_us, .. } = *event;
        Followed {
            hash,
            db: db as u32,
            shape,
            mark: Mark::Followed,
            last_miss_us,
            idle_events: 0,
            trail: Trail::default(),
        }
    }

    pub fn has_waited_long(&self, now_us: u64) -> bool {
        self.trail.oldest_us().is_some_and(|us| us + SAMPLED_HERD_US < now_us)
    }

    /// Takes the event with this `order`, and gives the key's next mark.
    pub fn note(&mut self, event: &Event<'_>, order: u64, means: Means, evidence: &mut Evidence) -> Mark {
        let (now, client) = (Moment { order, us: event.now_us }, event.client as u32);
        let sees_all = means.sees_all && self.mark == Mark::Followed;
        let is_load = match (self.mark, event.act) {
            (Mark::Ignored, _) | (Mark::Muted, Act::Miss(_)) => return self.mark,
            (_, Act::Miss(read)) => {
                self.trail.expire(now.us, evidence);
                if !self.affords_miss(means, now.us) {
                    return Mark::Muted;
                }
                (self.last_miss_us, self.idle_events) = (now.us, 0);
                self.trail.miss(client, read, now, evidence);
                return Mark::Followed;
            }
            (_, Act::Count { .. }) => {
                evidence.count(Sign::Counter);
                return Mark::Absent;
            }
            (_, Act::Write) => self.trail.write(client, None, now, sees_all, evidence),
            (_, Act::Add { stored }) => self.trail.write(client, Some(stored), now, sees_all, evidence),
            (_, Act::Delete | Act::GuardedDelete) => {
                self.trail.delete(client, event.act == Act::GuardedDelete, now, evidence);
                false
            }
        };
        self.idle_events = if is_load { 0 } else { self.idle_events + 1 };
        let is_over = match self.trail.waiting() {
            0 => self.mark == Mark::Muted || self.idle_events >= MAX_IDLE_EVENTS,
            _ => self.idle_events >= MAX_IDLE_EVENTS_IN_A_LOAD,
        };
        match means.strain {
            Strain::Spent if is_over || !is_load => Mark::Ignored,
            Strain::Sampling if is_over => Mark::Ignored,
            Strain::None if is_over => Mark::Absent,
            _ => self.mark,
        }
    }

    fn affords_miss(&self, means: Means, now_us: u64) -> bool {
        let has_room = means.may_grow || self.trail.waiting() < self.trail.capacity().max(1);
        has_room
            && match means.strain {
                Strain::None => true,
                Strain::Sampling => !self.has_waited_long(now_us),
                Strain::Spent => false,
            }
    }
}
