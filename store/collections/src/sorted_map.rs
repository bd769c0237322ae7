//! An ordered map that knows its size to the byte, and costs little while it has one item.
//!
//! ```text
//! runs: [ up to 64 sorted pairs ][ ... ][ ... ]      none is empty
//! ```

use std::collections::VecDeque;
use std::sync::Arc;

use equivalent::Comparable;

use crate::allocation::{allocation_size, shared_size};

const MAX_RUN: usize = 64;

#[derive(Debug)]
pub(crate) struct SortedMap<K, V> {
    runs: VecDeque<Run<K, V>>,
    len: usize,
    run_memory: usize,
}

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        SortedMap { runs: VecDeque::new(), len: 0, run_memory: 0 }
    }
}

/// A copy keeps the capacities, since its owners have added them up.
impl<K, V> Clone for SortedMap<K, V> {
    fn clone(&self) -> Self {
        let mut runs = VecDeque::with_capacity(self.runs.capacity());
        runs.extend(self.runs.iter().cloned());
        SortedMap { runs, ..*self }
    }
}

/// Copies of the map share it.
type Run<K, V> = Arc<Vec<(K, V)>>;

/// The run, for this copy of the map alone and with the same capacity.
#[inline]
fn own<K: Clone, V: Clone>(run: &mut Run<K, V>) -> &mut Vec<(K, V)> {
    if Arc::strong_count(run) > 1 {
        let mut copy = Vec::with_capacity(run.capacity());
        copy.extend_from_slice(run);
        *run = Arc::new(copy);
    }
    Arc::make_mut(run)
}

fn memory_of<T>(run: &Vec<T>) -> usize {
    allocation_size(run.capacity() * size_of::<T>())
}

impl<K: Ord + Clone, V: Clone> SortedMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Heap bytes, without what the keys and values own.
    pub fn memory(&self) -> usize {
        allocation_size(self.runs.capacity() * size_of::<Run<K, V>>())
            + self.runs.len() * shared_size::<Vec<(K, V)>>()
            + self.run_memory
    }

    pub fn first(&self) -> Option<&(K, V)> {
        self.runs.front()?.first()
    }

    pub fn last(&self) -> Option<&(K, V)> {
        self.runs.back()?.last()
    }

    pub fn last_mut(&mut self) -> Option<(&K, &mut V)> {
        own(self.runs.back_mut()?).last_mut().map(|(key, value)| (&*key, value))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.runs.iter_mut().flat_map(own).map(|(_, value)| value)
    }

    /// The pairs from the one at `index` on.
    pub fn iter_at(&self, mut index: usize) -> impl Iterator<Item = &(K, V)> {
        self.runs.iter().flat_map(move |run| {
            let skipped = index.min(run.len());
            index -= skipped;
            &run[skipped..]
        })
    }

    /// The run and index of the first pair that is not `is_before`, or else the place after the last pair.
    #[inline]
    fn boundary(&self, is_before: impl Fn(&(K, V)) -> bool) -> (usize, usize) {
        let Some(last) = self.runs.back() else { return (0, 0) };
        // Ids mostly arrive at the back and leave from the front.
        if is_before(&last[last.len() - 1]) {
            return (self.runs.len() - 1, last.len());
        }
        let is_passed = |run: &Run<K, V>| is_before(&run[run.len() - 1]);
        let run = if is_passed(&self.runs[0]) { self.runs.partition_point(is_passed) } else { 0 };
        (run, self.runs[run].partition_point(&is_before))
    }

    /// The pairs that follow those which are `is_before`.
    pub fn after<F: Fn(&(K, V)) -> bool>(
        &self,
        is_before: F,
    ) -> impl Iterator<Item = &(K, V)> + use<'_, K, V, F> {
        let (run, mut index) = self.boundary(is_before);
        self.runs.range(run..).flat_map(move |run| &run[std::mem::take(&mut index)..])
    }

    /// The pairs that are `is_before`, from the last one down.
    pub fn before<F: Fn(&(K, V)) -> bool>(
        &self,
        is_before: F,
    ) -> impl Iterator<Item = &(K, V)> + use<'_, K, V, F> {
        let (run, index) = self.boundary(is_before);
        let partial = self.runs.get(run).map_or(&[][..], |run| &run[..index]);
        partial.iter().rev().chain(self.runs.range(..run).rev().flat_map(|run| run.iter().rev()))
    }

    #[inline]
    fn find<Q: Comparable<K> + ?Sized>(&self, key: &Q) -> Result<(usize, usize), (usize, usize)> {
        let (run, index) = self.boundary(|(other, _)| key.compare(other).is_gt());
        let found = self.runs.get(run).and_then(|run| run.get(index));
        if found.is_some_and(|(other, _)| key.equivalent(other)) {
            Ok((run, index))
        } else {
            Err((run, index))
        }
    }

    pub fn get<Q: Comparable<K> + ?Sized>(&self, key: &Q) -> Option<&V> {
        self.find(key).ok().map(|(run, index)| &self.runs[run][index].1)
    }

    pub fn get_mut<Q: Comparable<K> + ?Sized>(&mut self, key: &Q) -> Option<(&K, &mut V)> {
        let (run, index) = self.find(key).ok()?;
        let (key, value) = &mut own(&mut self.runs[run])[index];
        Some((key, value))
    }

    /// Returns the value that the key had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let (mut run, mut index) = match self.find(&key) {
            Ok((run, index)) => {
                return Some(std::mem::replace(&mut own(&mut self.runs[run])[index].1, value));
            }
            Err(place) => place,
        };
        if self.runs.is_empty() {
            self.runs.reserve_exact(1);
            self.runs.push_back(Arc::default());
        } else if self.runs[run].len() == MAX_RUN {
            // Ids arrive in order. An even split would leave every run half empty for good.
            let keep = if index == MAX_RUN { MAX_RUN } else { MAX_RUN / 2 };
            let upper = own(&mut self.runs[run]).split_off(keep);
            self.run_memory += memory_of(&upper);
            self.runs.insert(run + 1, Arc::new(upper));
            if index >= keep {
                (run, index) = (run + 1, index - keep);
            }
        }
        self.resizing(run, |pairs| {
            if pairs.len() == pairs.capacity() {
                pairs.reserve_exact(pairs.len().clamp(1, MAX_RUN - pairs.len()));
            }
            pairs.insert(index, (key, value));
        });
        self.len += 1;
        None
    }

    pub fn remove<Q: Comparable<K> + ?Sized>(&mut self, key: &Q) -> Option<V> {
        let (run, index) = self.find(key).ok()?;
        let (_, value) = self.resizing(run, |pairs| {
            let pair = pairs.remove(index);
            if pairs.len() <= pairs.capacity() / 4 {
                pairs.shrink_to_fit();
            }
            pair
        });
        self.len -= 1;
        if self.runs[run].is_empty() {
            self.runs.remove(run);
            if self.runs.len() < self.runs.capacity() / 4 {
                self.runs.shrink_to_fit();
            }
        }
        Some(value)
    }

    #[inline]
    fn resizing<T>(&mut self, run: usize, change: impl FnOnce(&mut Vec<(K, V)>) -> T) -> T {
        let pairs = own(&mut self.runs[run]);
        self.run_memory -= memory_of(pairs);
        let result = change(pairs);
        self.run_memory += memory_of(pairs);
        result
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_a_tree() {
        let (mut map, mut model, mut rng) =
            (SortedMap::default(), BTreeMap::new(), SmallRng::seed_from_u64(1));
        let mut _earlier;
        for step in 0..12_000u32 {
            let key = if step < 300 { step } else { rng.random_range(0..700) };
            if rng.random_bool([0.9, 0.5, 0.0][step as usize / 4000]) {
                assert_eq!(map.insert(key, step), model.insert(key, step));
            } else {
                assert_eq!(map.remove(&key), model.remove(&key));
            }
            if step % 40 == 0 {
                _earlier = Some(map.clone());
                map = map.clone();
                let copied = |(key, value): (&u32, &u32)| (*key, *value);
                assert!(map.after(|pair| pair.0 < key).copied().eq(model.range(key..).map(copied)));
                assert!(map.before(|pair| pair.0 < key).copied().eq(model.range(..key).rev().map(copied)));
                assert!(map.iter_at(key as usize).copied().eq(model.iter().skip(key as usize).map(copied)));
                assert_eq!(map.run_memory, map.runs.iter().map(|run| memory_of(run)).sum());
            }
        }
    }
}
