//! What the keys of one shape have done.

use std::ops::Index;

use crate::peak::Peak;
use crate::times::Times;

/// Recent counts halve this often, unless there are too few to spare.
const HALF_LIFE_US: u64 = 60_000_000;
const FEW_SIGNS: u64 = 256;
const READERS: usize = 128;

#[derive(Clone, Copy)]
pub enum Sign {
    Miss,
    Unfilled,
    Load,
    /// A load that began with `MGET`.
    MgetLoad,
    /// One that ended in a conditional write.
    ConditionalLoad,
    /// One whose writer has missed a key of the shape.
    ReadersLoad,
    /// One during which its key was deleted.
    RacedDelete,
    /// One during which another load of its key ended.
    Duplicate,
    /// The duplicates that began with each [kind of read](crate::Read).
    GetDuplicate,
    MgetDuplicate,
    PipelinedDuplicate,
    /// A second miss on a loader's connection, and such a miss that then got a write of its own.
    Echo,
    FilledEcho,
    /// A plain write that followed no miss, and one that followed none that was seen.
    Update,
    PossibleUpdate,
    /// A conditional write that followed no miss.
    Claim,
    /// A delete by the connection whose conditional write had made the key.
    Release,
    /// A guarded delete of such a key, by any connection.
    GuardedRelease,
    /// A key that was incremented.
    Counter,
    /// A lease with a token, and a fill with one. `auto-protect` learns nothing from these.
    Lease,
    LeasedLoad,
    /// A reader who waited, and got the value.
    Served,
}

#[derive(Clone, Default)]
pub struct Tally([u64; Sign::Served as usize + 1]);

impl Index<Sign> for Tally {
    type Output = u64;

    fn index(&self, sign: Sign) -> &u64 {
        &self.0[sign as usize]
    }
}

impl Tally {
    /// The loads that were no duplicates.
    pub fn fills(&self) -> u64 {
        self[Sign::Load].saturating_sub(self[Sign::Duplicate])
    }

    /// Under sampling, a fill may be seen and its lease not.
    pub fn leases(&self) -> u64 {
        self[Sign::Lease].max(self[Sign::LeasedLoad])
    }

    /// Of plain reads and of leases.
    pub fn all_misses(&self) -> u64 {
        self[Sign::Miss] + self.leases()
    }

    /// The loads whose caller missed again before it wrote.
    pub fn rereads(&self) -> u64 {
        self[Sign::Echo].saturating_sub(self[Sign::FilledEcho])
    }
}

#[derive(Clone)]
pub struct Evidence {
    pub total: Tally,
    pub recent: Tally,
    pub times: Times,
    /// Of the recent loads that had the origin to themselves. A herd slows its own loads down.
    pub lone_times: Times,
    pub peak: Peak,
    /// The loads that leases have saved: in all, and the most by one.
    pub saved: u64,
    pub most_saved: u64,
    /// Some of the connections that have missed.
    readers: [u16; READERS],
    halved_us: u64,
}

impl Evidence {
    pub fn new(now_us: u64) -> Evidence {
        let (total, recent, times, lone_times, peak, saved, most_saved) = Default::default();
        Evidence {
            total,
            recent,
            times,
            lone_times,
            peak,
            saved,
            most_saved,
            readers: [u16::MAX; READERS],
            halved_us: now_us,
        }
    }

    pub fn count(&mut self, sign: Sign) {
        self.count_if(sign, true);
    }

    pub fn count_if(&mut self, sign: Sign, holds: bool) {
        self.total.0[sign as usize] += u64::from(holds);
        self.recent.0[sign as usize] += u64::from(holds);
    }

    pub fn add_reader(&mut self, client: u32) {
        self.readers[client as usize % READERS] = (client as usize / READERS) as u16;
    }

    pub fn has_reader(&self, client: u32) -> bool {
        self.readers[client as usize % READERS] == (client as usize / READERS) as u16
    }

    pub fn age(&mut self, now_us: u64) {
        if now_us >= self.halved_us + HALF_LIFE_US {
            self.halved_us = now_us;
            if self.recent.0.iter().sum::<u64>() > FEW_SIGNS {
                self.recent.0.iter_mut().for_each(|count| *count /= 2);
                self.lone_times.halve();
            }
        }
    }

    pub fn absorb(&mut self, other: &Evidence) {
        for (own, other) in [(&mut self.total, &other.total), (&mut self.recent, &other.recent)] {
            own.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += other);
        }
        self.times.absorb(&other.times);
        (self.saved, self.most_saved) = (self.saved + other.saved, self.most_saved.max(other.most_saved));
        self.peak.most = self.peak.most.max(other.peak.most);
    }
}
