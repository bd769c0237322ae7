//! The bounded table of followed keys.

use std::sync::Arc;

use crate::evidence::Sign;
use crate::followed::{Followed, Means, Strain};
use crate::lessons::Lessons;
use crate::marks::{BUCKETS, Mark, Marks, PLACES_PER_BUCKET, bucket_of};
use crate::shape::Shapes;
use crate::timeouts::Timeouts;
use crate::{Act, AutoProtect, ClientKind, EndedWait, Event, LONGEST_LOAD_US, LeaseNews, Report, WaitEnd};

const PLACES: usize = BUCKETS * PLACES_PER_BUCKET;
/// Room for the misses that await their writes, of one key and of all.
const MAX_HERD: usize = 4096;
const MAX_WAITING: usize = 40 * 1024;
/// For how long after a miss may have gone unseen a write that follows none may be a load.
const DOUBT_US: u64 = 10_000_000;
const SWEEP_US: u64 = 10_000_000;
const CROWDED_SWEEP_US: u64 = 250_000;

/// Follows keys from a miss to the writes after it, and sums up by shape. It holds less than 8 MB, and a report 4 MB more.
#[derive(Default)]
pub struct Watcher {
    /// Laid out as the marks are, and empty until there is a key to follow.
    places: Vec<Option<Box<Followed>>>,
    pub(crate) marks: Arc<Marks>,
    shapes: Shapes,
    pub(crate) lessons: Lessons,
    timeouts: Timeouts,
    /// The sum of the trails' capacities.
    waiting: usize,
    events: u64,
    doubt_until_us: u64,
    swept_us: u64,
}

impl Watcher {
    /// Forgets all but its lessons, and frees its memory.
    pub fn reset(&mut self) {
        self.marks.clear();
        let (marks, lessons) = (self.marks.clone(), std::mem::take(&mut self.lessons));
        *self =
            Watcher { marks, lessons, timeouts: std::mem::take(&mut self.timeouts), ..Watcher::default() };
    }

    /// Has it learn under this value of `auto-protect`, or forget its lessons.
    pub fn configure(&mut self, setting: Option<AutoProtect>) {
        self.lessons.configure(setting);
        if setting.is_none() {
            self.timeouts = Timeouts::default();
        }
    }

    /// Takes a client that has left in the middle of a wait, and says whether that may have been its time-out.
    pub fn note_hang_up(&mut self, kind: ClientKind, since_us: u64, now_us: u64) -> bool {
        self.timeouts.note_hang_up(kind, since_us, now_us)
    }

    /// A wait that stays below the time-out of such clients, if they have shown one.
    pub fn bearable_wait_us(&self, kind: &ClientKind, now_us: u64) -> Option<u64> {
        self.timeouts.bearable_wait_us(kind, now_us)
    }

    /// Takes the end of a wait under the learned rule for `pattern`.
    pub fn note_wait(&mut self, pattern: &str, wait: EndedWait) {
        if let Some(shape) = self.shapes.named(pattern) {
            shape.evidence.count_if(Sign::Served, wait.end == WaitEnd::Served);
        }
        self.lessons.note_wait(pattern, wait);
    }

    pub(crate) fn note_lease(&mut self, key: &[u8], news: LeaseNews, now_us: u64) {
        let shape = self.shapes.of(key, now_us);
        let evidence = self.shapes.evidence(shape).expect("it was just found");
        evidence.age(now_us);
        let saved = match news {
            LeaseNews::Granted => return evidence.count(Sign::Lease),
            LeaseNews::Written { saved } => saved,
            LeaseNews::Filled { load_us, saved } => {
                evidence.count(Sign::LeasedLoad);
                evidence.times.add(load_us);
                saved
            }
        };
        (evidence.saved, evidence.most_saved) = (evidence.saved + saved, evidence.most_saved.max(saved));
    }

    /// Takes a reader under the learned rule for `pattern` who has got a stale value, and deleted it.
    pub fn note_refusal(&mut self, pattern: &str) {
        self.lessons.note_refusal(pattern);
    }

    /// Lets readers wait again where that has been paused for long enough.
    pub fn tick(&mut self, now_us: u64) {
        self.lessons.end_pauses(now_us);
    }

    /// A number that changes whenever the lessons do.
    pub fn lessons_version(&self) -> u64 {
        self.lessons.version
    }

    /// Its lessons, for another process. Empty if it has none.
    pub fn export(&self, now_us: u64) -> String {
        self.lessons.export(now_us)
    }

    /// Adds what another process has exported, or with `is_copy` takes that in place of its own lessons.
    pub fn import(&mut self, text: &[u8], is_copy: bool, now_us: u64) -> serde_json::Result<()> {
        let patterns = self.lessons.import(text, is_copy, now_us)?;
        patterns.iter().for_each(|pattern| self.shapes.add(pattern, now_us));
        Ok(())
    }

    /// What is known now. A miss whose write has yet to come counts as unfilled.
    pub fn report(&self) -> Report {
        let mut shapes = self.shapes.all().to_vec();
        for followed in self.places.iter().flatten() {
            if let Some(index) = self.shapes.index_of(followed.shape) {
                followed.trail.sum_up(&mut shapes[index].evidence);
            }
        }
        Report { shapes, lessons: self.lessons.clone() }
    }

    /// Takes the next event. Those of one key must come in their order.
    pub fn note(&mut self, event: Event<'_>) {
        self.note_under(Strain::None, event);
    }

    pub(crate) fn note_under(&mut self, strain: Strain, event: Event<'_>) {
        self.events += 1;
        if strain != Strain::None {
            self.doubt_until_us = event.now_us + DOUBT_US;
        }
        let is_crowded = self.waiting + MAX_HERD > MAX_WAITING;
        if event.now_us >= self.swept_us + if is_crowded { CROWDED_SWEEP_US } else { SWEEP_US } {
            self.sweep(is_crowded, event.now_us);
        }
        let Some(place) = self.find(&event).or_else(|| event.act.opens().then(|| self.follow(&event))) else {
            return;
        };
        let followed = self.places[place].as_mut().expect("it was just found");
        let evidence = self.shapes.evidence(followed.shape).expect("it was just found");
        evidence.age(event.now_us);
        let capacity = followed.trail.capacity();
        let means = Means {
            strain,
            sees_all: event.now_us >= self.doubt_until_us,
            may_grow: capacity < MAX_HERD && self.waiting + capacity <= MAX_WAITING,
        };
        let mark = followed.note(&event, self.events, means, evidence);
        self.waiting = self.waiting + followed.trail.capacity() - capacity;
        if let Some(index) =
            self.shapes.index_of(followed.shape).filter(|_| !matches!(event.act, Act::Miss(_)))
        {
            self.lessons.study(&self.shapes.all()[index], &event);
        }
        self.mark(place, mark);
    }

    fn bucket(hash: u64) -> std::ops::Range<usize> {
        let first = bucket_of(hash) * PLACES_PER_BUCKET;
        first..first + PLACES_PER_BUCKET
    }

    fn at(&self, place: usize) -> Option<&Followed> {
        self.places.get(place)?.as_deref()
    }

    fn find(&mut self, event: &Event<'_>) -> Option<usize> {
        let is_it = |followed: &Followed| (followed.hash, followed.db) == (event.hash, event.db as u32);
        let place = Watcher::bucket(event.hash).find(|place| self.at(*place).is_some_and(is_it))?;
        if self.shapes.index_of(self.at(place)?.shape).is_none() {
            self.mark(place, Mark::Absent);
            return None;
        }
        Some(place)
    }

    /// Takes an empty place, or else that of the key that was missed longest ago, sparing herds.
    fn follow(&mut self, event: &Event<'_>) -> usize {
        self.places.resize_with(PLACES, || None);
        let worth = |followed: &Followed| {
            let is_herd = followed.trail.waiting() > 1 && followed.mark == Mark::Followed;
            followed.last_miss_us + if is_herd { LONGEST_LOAD_US } else { 0 }
        };
        let place = Watcher::bucket(event.hash).min_by_key(|place| self.at(*place).map(worth));
        let place = place.expect("a bucket has places");
        if self.at(place).is_some_and(|evicted| evicted.trail.waiting() > 0) {
            self.doubt_until_us = event.now_us + DOUBT_US;
        }
        self.mark(place, Mark::Absent);
        self.places[place] = Some(Box::new(Followed::new(event, self.shapes.of(event.key, event.now_us))));
        self.marks.set(place, event.hash, Mark::Followed);
        place
    }

    /// Lets go of old keys. If room is short it gives up on old herds too, which are mostly never filled.
    fn sweep(&mut self, is_crowded: bool, now_us: u64) {
        self.swept_us = now_us;
        for place in 0..self.places.len() {
            match self.at(place) {
                Some(old) if old.last_miss_us + LONGEST_LOAD_US < now_us => self.mark(place, Mark::Absent),
                Some(herd) if is_crowded && herd.trail.capacity() > 1 && herd.has_waited_long(now_us) => {
                    self.mark(place, Mark::Ignored);
                }
                _ => {}
            }
        }
    }

    fn mark(&mut self, place: usize, mark: Mark) {
        let Some(followed) = self.places[place].as_mut().filter(|followed| followed.mark != mark) else {
            return;
        };
        followed.mark = mark;
        self.marks.set(place, followed.hash, mark);
        if matches!(mark, Mark::Absent | Mark::Ignored) {
            let trail = std::mem::take(&mut followed.trail);
            self.waiting -= trail.capacity();
            self.shapes.evidence(followed.shape).into_iter().for_each(|evidence| trail.sum_up(evidence));
        }
        self.places[place].take_if(|_| mark == Mark::Absent);
    }
}
