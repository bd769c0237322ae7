//! What the keys of one shape have done.

use crate::peak::Peak;
use crate::times::Times;

#[derive(Clone, Default)]
pub struct Evidence {
    pub misses: u64,
    pub loads: u64,
    pub unfilled: u64,
    /// Loads during which another load of their key ended.
    pub duplicates: u64,
    /// The duplicates that began with each of these commands.
    pub get_duplicates: u64,
    pub mget_duplicates: u64,
    /// Loads during which their key was deleted.
    pub raced_deletes: u64,
    /// Loads whose caller missed again before it wrote.
    pub rereads: u64,
    /// Loads that ended in a conditional write.
    pub conditional_loads: u64,
    /// Writes that followed no miss: plain ones, and conditional ones.
    pub updates: u64,
    pub claims: u64,
    /// Deletes by the connection whose conditional write had made the key.
    pub releases: u64,
    /// Keys that were incremented.
    pub counters: u64,
    pub times: Times,
    pub peak: Peak,
}

impl Evidence {
    pub fn absorb(&mut self, other: &Evidence) {
        self.misses += other.misses;
        self.loads += other.loads;
        self.unfilled += other.unfilled;
        self.duplicates += other.duplicates;
        self.get_duplicates += other.get_duplicates;
        self.mget_duplicates += other.mget_duplicates;
        self.raced_deletes += other.raced_deletes;
        self.rereads += other.rereads;
        self.conditional_loads += other.conditional_loads;
        self.updates += other.updates;
        self.claims += other.claims;
        self.releases += other.releases;
        self.counters += other.counters;
        self.times.absorb(&other.times);
        self.peak.most = self.peak.most.max(other.peak.most);
    }
}
