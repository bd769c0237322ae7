//! Making room: invalidated and stale entries go first, then the least valuable of a random sample.

use std::sync::atomic::Ordering::Relaxed;

use rand::Rng;

use super::free_invalidated;
use crate::base::{KeyHash, SHARDS, ShardId};
use crate::entry::{Entry, Heat};
use crate::keyspace::Keyspace;
use crate::shard::{Shard, ThreadState};
use crate::state::{Bookkeeping, EvictionPolicy};

/// Far over the limit, as after lowering it, one call stops after this many keys once it has freed twice
/// what its thread added.
const EVICTIONS_PER_STEP: usize = 128;
/// After a hunt that read many entries, the next waits a millisecond for each this many, which holds
/// hunting to a few percent of the time. Samples prefer stale entries meanwhile.
const HUNT_READS_PER_MS: i64 = 5000;
/// For one eviction.
const MAX_SAMPLES: usize = 4;
/// The weight of the latest sample in a running mean.
const LATEST_WEIGHT: f32 = 1.0 / 16.0;

/// Memory is over its limit, and the policy leaves nothing to evict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

/// A key that a sample offers. The highest score goes.
#[derive(Clone, Copy)]
struct Candidate {
    score: u64,
    shard: ShardId,
    hash: KeyHash,
    heat: Heat,
    /// In ticks, and then by the adaptive policy's clock, which tells apart the keys of one tick.
    idleness: (i32, u32),
}

/// The best candidates so far.
#[derive(Default)]
struct Choice {
    /// Of those that may go however lately they were used.
    best: Option<Candidate>,
    /// The one that LRU would pick.
    idlest: Option<Candidate>,
}

impl ThreadState {
    fn eviction_score(&mut self, entry: &Entry) -> u64 {
        use EvictionPolicy::*;
        let idleness = u64::from(self.idleness(entry.usage()).abs_diff(i32::MIN));
        match self.config.eviction {
            _ if entry.is_expired(self.unix_ms) => u64::MAX,
            VolatileLru | AllKeysLru | VolatileLfu | AllKeysLfu => idleness,
            Adaptive => u64::from(self.adaptive_score(entry)) << 32 | idleness,
            VolatileTtl => (i64::MAX - entry.expiry().unwrap_or(i64::MAX)) as u64,
            VolatileRandom | AllKeysRandom | NoEviction => u64::from(self.rng.random::<u32>()),
        }
    }
}

impl Shard {
    /// Offers about `wanted` neighbouring entries to `choice`, and returns how many there were.
    fn sample(&mut self, wanted: usize, choice: &mut Choice, local: &mut ThreadState) -> usize {
        let shard = self.id;
        let sample = self.draw(wanted, !local.config.eviction.spares_lasting_keys(), local);
        for entry in &sample {
            let (score, heat) = (local.eviction_score(entry), entry.heat());
            let idleness = (local.idleness(entry.usage()), local.adaptive.age(heat));
            let candidate =
                || Candidate { score, shard, hash: local.store.hasher.hash(entry.key()), heat, idleness };
            let is_expendable = heat.is_fill() || !local.is_adaptive() || score == u64::MAX;
            if is_expendable && choice.best.is_none_or(|best| score > best.score) {
                choice.best = Some(candidate());
            }
            if local.is_adaptive() && choice.idlest.is_none_or(|idlest| idleness > idlest.idleness) {
                choice.idlest = Some(candidate());
            }
        }
        let drawn = sample.len();
        drop(sample);
        if drawn == 0 {
            self.update_marks(local);
        }
        drawn
    }

    /// Evicts stale entries until memory is within its limit or a step is over, and says whether none is left.
    fn evict_stale(&mut self, local: &mut ThreadState) -> bool {
        let (mut stale, mut earliest) = (Vec::new(), i64::MAX);
        let entries = (0..self.table.buckets()).flat_map(|bucket| self.table.bucket(bucket));
        for (_, entry) in entries.filter(|(_, entry)| entry.is_volatile() && entry.last_servable().is_some())
        {
            if entry.is_expired(local.unix_ms) {
                stale.push(local.store.hasher.hash(entry.key()));
            } else {
                earliest = earliest.min(entry.expiry().unwrap_or(i64::MAX));
            }
        }
        // Going a little under the limit spreads the cost of reading the shard over several entries.
        let at_least = self.table.len() / 64;
        for (evicted, hash) in stale.into_iter().enumerate() {
            if evicted >= at_least && !local.is_over_limit() {
                return false;
            }
            self.with_key(hash, local, |locked| locked.evict());
        }
        self.stale_due = earliest;
        true
    }
}

/// Evicts until memory is within its limit, or for one step if that is far off.
/// Call it between commands, with no shard held.
#[inline(always)]
pub fn make_room(keyspace: &mut Keyspace<'_>) -> Result<(), OutOfMemory> {
    let added = std::mem::take(&mut keyspace.local.added_bytes);
    if keyspace.is_full() {
        evict_step(keyspace, added).or_else(|_| check_values_fit(keyspace))
    } else {
        Ok(())
    }
}

/// Bookkeeping is no reason to refuse a write: it has its own bounds, and fills are what frees it.
fn check_values_fit(keyspace: &mut Keyspace<'_>) -> Result<(), OutOfMemory> {
    keyspace.report_memory();
    let bookkeeping: u64 = Bookkeeping::ALL.map(|kind| keyspace.store.bookkeeping_bytes(kind)).iter().sum();
    let spared = bookkeeping + keyspace.store.eviction_history_bytes();
    if keyspace.store.used_memory() <= keyspace.config().max_memory.saturating_add(spared) {
        Ok(())
    } else {
        Err(OutOfMemory)
    }
}

fn evict_step(keyspace: &mut Keyspace<'_>, added: usize) -> Result<(), OutOfMemory> {
    if keyspace.config().eviction == EvictionPolicy::NoEviction {
        return Err(OutOfMemory);
    }
    keyspace.report_memory();
    let enough = keyspace.store.used_memory().saturating_sub(2 * added as u64);
    for evicted in 0.. {
        if !keyspace.is_full() || evicted >= EVICTIONS_PER_STEP && keyspace.store.used_memory() <= enough {
            break;
        }
        if !free_invalidated(keyspace) && !hunt_stale(keyspace) {
            let victim = choose_victim(keyspace).ok_or(OutOfMemory)?;
            let (shard, local) = keyspace.shard(victim.shard);
            shard.with_key(victim.hash, local, |locked| locked.evict());
            local.note_victim(victim.hash, victim.heat);
            keyspace.finish();
        }
    }
    Ok(())
}

fn choose_victim(keyspace: &mut Keyspace<'_>) -> Option<Candidate> {
    let (mut choice, mut samples) = (Choice::default(), 0);
    loop {
        sample_databases(keyspace, &mut choice, samples == 0);
        let victim = choice.best.into_iter().chain(choice.idlest).max_by_key(|candidate| candidate.score)?;
        let goes_by_lru = match keyspace.config().eviction {
            EvictionPolicy::Adaptive => !victim.heat.is_fill(),
            policy => matches!(policy, EvictionPolicy::VolatileLru | EvictionPolicy::AllKeysLru),
        };
        let (idleness, usual) =
            (choice.idlest.unwrap_or(victim).idleness.0 as f32, &mut keyspace.local.usual_idleness);
        *usual += (idleness - *usual) * LATEST_WEIGHT;
        samples += 1;
        // A key that is much less idle than a sample's idlest usually is, is only the best of a poor sample.
        if !goes_by_lru || victim.score == u64::MAX || idleness >= *usual * 0.75 || samples == MAX_SAMPLES {
            return Some(victim);
        }
    }
}

fn sample_databases(keyspace: &mut Keyspace<'_>, choice: &mut Choice, learns: bool) {
    for db in keyspace.store.databases() {
        let database = keyspace.store.database(db);
        let marks = if keyspace.config().eviction.spares_lasting_keys() {
            &database.volatile
        } else {
            &database.occupied
        };
        let mut wanted = keyspace.config().eviction_samples as usize;
        let (mut shards, mut volatile) = (0, 0);
        for index in marks.round(keyspace.local.rng.random_range(0..SHARDS)) {
            let (shard, local) = keyspace.shard(ShardId::new(db, index));
            wanted -= shard.sample(wanted, choice, local);
            (shards, volatile) = (shards + 1, volatile + u64::from(shard.volatile));
            keyspace.unlock();
            if wanted == 0 {
                break;
            }
        }
        if learns {
            keyspace.local.note_sample(volatile as f32 * marks.count() as f32 / shards.max(1) as f32);
        }
    }
}

/// Takes the hunt for stale entries one shard further, and says whether there was one to read.
fn hunt_stale(keyspace: &mut Keyspace<'_>) -> bool {
    let (hunt, now) = (&keyspace.store.stale_search, keyspace.unix_ms());
    let Some(mut progress) = hunt.progress.try_lock() else { return false };
    if progress.is_none() && hunt.due.load(Relaxed) < now && hunt.rests_until.load(Relaxed) <= now {
        hunt.due.store(i64::MAX, Relaxed);
        *progress = Some((0, 0));
    }
    while let Some((next, reads)) = &mut *progress {
        let Some(id) = keyspace.store.next_volatile_shard(*next) else {
            hunt.rests_until.store(now + *reads / HUNT_READS_PER_MS, Relaxed);
            *progress = None;
            break;
        };
        let (shard, local) = keyspace.shard(id);
        let due = shard.stale_due < now;
        *reads += if due { shard.table.len() as i64 } else { 1 };
        if !due || shard.evict_stale(local) {
            hunt.expect(shard.stale_due);
            *next = id.number() + 1;
        }
        keyspace.finish();
        if due {
            return true;
        }
    }
    false
}
