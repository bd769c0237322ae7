//! Evicting on real memory: while the process takes far more than `maxmemory`, a part of that limit is held back.

use crate::platform::{allocator, host};
use crate::shared::Shared;

/// Under this limit the program's own memory is much of the process, and no eviction would help.
const MIN_LIMIT_BYTES: u64 = 256 << 20;
/// In percent of `maxmemory`: what the process may take, and the most that is held back.
const RESIDENT_PERCENT: u64 = 118;
const MAX_HELD_PERCENT: u64 = 25;
/// The ticks in which all of that is taken, and given back.
const TICKS_TO_TAKE: u64 = 10;
const TICKS_TO_RETURN: u64 = 100;

pub fn tick(shared: &Shared, limit: u64) {
    // In another program, the process's memory says nothing about the store's.
    let applies =
        allocator::slabs().is_some() && limit >= MIN_LIMIT_BYTES && shared.store.used_memory() > limit / 2;
    let next = || next_held(shared.store.held_back_memory(), host::resident_memory(), limit);
    shared.store.hold_back_memory(if applies { next() } else { 0 });
}

fn next_held(held: u64, resident: u64, limit: u64) -> u64 {
    let most = limit / 100 * MAX_HELD_PERCENT;
    match resident.checked_sub((limit / 100).saturating_mul(RESIDENT_PERCENT)) {
        // Memory comes back only once compaction has emptied whole slabs, so this goes in steps.
        Some(excess) => most.min(held + (excess / 4).min(most / TICKS_TO_TAKE)),
        None => held.saturating_sub(most / TICKS_TO_RETURN),
    }
}

#[cfg(test)]
mod tests {
    use super::next_held;

    #[test]
    fn at_most_a_quarter_is_held_back_and_all_of_it_returns() {
        let after =
            |ticks, held, resident| (0..ticks).fold(held, |held, _| next_held(held, resident, 100_000));
        assert_eq!([after(1, 0, 900_000), after(50, 0, 900_000), after(50, 0, 117_000)], [2500, 25_000, 0]);
        assert_eq!([after(50, 25_000, 110_000), after(100, 25_000, 110_000)], [12_500, 0]);
    }
}
