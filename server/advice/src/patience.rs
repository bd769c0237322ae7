//! Whether a shape's readers have gained by waiting, and for how long they are spared it if not.
//!
//! The waits for one load end together, and count as one *round*.

use crate::Obstacle;

/// A round in vain adds this much doubt, and a good one takes one off. So the second of two close together pauses.
const VAIN_ROUND: u32 = 16;
const MOST_DOUBT: u32 = 24;
/// Each pause is four times the last.
const FIRST_PAUSE_US: u64 = 60_000_000;
pub const MOST_PAUSES: u32 = 7;
/// A pool does not grow by itself, so its pauses start at an hour.
const SMALL_POOL_PAUSES: u32 = 4;
/// This many good rounds in a row make up for all pauses.
const GOOD_ROUNDS: u32 = 64;
/// A write this soon after the waiters left was waiting for one of their connections.
const STARVED_US: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitEnd {
    Served,
    /// With nil.
    Vain,
    /// Its client gave up, or was known to give up too soon for the load.
    TooImpatient,
}

#[derive(Clone, Copy, Debug)]
pub struct EndedWait {
    pub end: WaitEnd,
    /// Of the key, as in [`Event`](crate::Event).
    pub hash: u64,
    pub since_us: u64,
    pub now_us: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Patience {
    pub pauses: u32,
    pub paused_until_us: Option<u64>,
    /// What spoilt the last round.
    pub obstacle: Option<Obstacle>,
    doubt: u32,
    good_rounds: u32,
    starved_rounds: u32,
    /// When the last good round ended, and the last one in vain.
    served_us: u64,
    vain_us: u64,
    /// The key of that round, until it is written.
    awaited: Option<u64>,
}

impl Patience {
    /// Whether a wait has ever paid.
    pub fn has_served(&self) -> bool {
        self.served_us > 0
    }

    pub fn note(&mut self, wait: EndedWait) {
        match wait.end {
            WaitEnd::TooImpatient => self.obstacle = Some(Obstacle::ShortTimeout),
            WaitEnd::Served if wait.since_us >= self.served_us && self.paused_until_us.is_none() => {
                (self.served_us, self.obstacle) = (wait.now_us, None);
                (self.doubt, self.good_rounds) =
                    (self.doubt.saturating_sub(1), self.good_rounds.saturating_add(1));
                if self.good_rounds >= GOOD_ROUNDS {
                    (self.pauses, self.starved_rounds) = (0, 0);
                }
            }
            WaitEnd::Vain if wait.since_us >= self.vain_us && self.paused_until_us.is_none() => {
                (self.vain_us, self.awaited, self.good_rounds) = (wait.now_us, Some(wait.hash), 0);
                self.obstacle = self.obstacle.or(Some(Obstacle::NeverFilled));
                self.doubt += VAIN_ROUND;
                if self.doubt >= MOST_DOUBT {
                    self.pause(self.pauses + 1, wait.now_us);
                }
            }
            WaitEnd::Served | WaitEnd::Vain => {}
        }
    }

    /// The write that a round has waited for in vain tells why it came late.
    pub fn note_write(&mut self, hash: u64, now_us: u64) {
        if self.awaited.take_if(|awaited| *awaited == hash).is_none()
            || self.obstacle == Some(Obstacle::ShortTimeout)
        {
            return;
        }
        let is_starved = now_us <= self.vain_us + STARVED_US;
        self.obstacle = Some(if is_starved { Obstacle::SmallPool } else { Obstacle::SlowLoads });
        self.starved_rounds += u32::from(is_starved);
        if is_starved && self.starved_rounds >= 2 {
            self.pause(self.pauses.max(SMALL_POOL_PAUSES), now_us);
        }
    }

    fn pause(&mut self, pauses: u32, now_us: u64) {
        self.pauses = pauses.min(MOST_PAUSES);
        self.paused_until_us = Some(now_us + (FIRST_PAUSE_US << (2 * (self.pauses - 1))));
        // One more round in vain is enough next time.
        self.doubt = MOST_DOUBT - VAIN_ROUND;
    }
}
