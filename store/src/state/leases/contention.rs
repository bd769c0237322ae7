//! The keys with the most contention, in bounded memory.

const KEYS_KEPT: usize = 128;
pub(crate) const KEY_BYTES_KEPT: usize = 256;

/// What happened to one key while it was being loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contention {
    pub db: usize,
    /// Cut at 256 bytes.
    pub key: Vec<u8>,
    pub leases: u64,
    /// Reads that called for a load and did not get the lease.
    pub contended: u64,
    /// Reads that found no fresh value, and got one without loading.
    pub saved: u64,
}

/// A key that has waiters now.
#[derive(Clone, Debug)]
pub struct AwaitedKey {
    pub db: usize,
    /// Cut at 256 bytes.
    pub key: Vec<u8>,
    pub waiters: usize,
    /// By the first of them.
    pub waited_ms: u64,
}

/// A load under a lease that has ended in a write.
#[derive(Clone, Copy, Debug)]
pub struct FinishedLoad {
    /// Of its key.
    pub hash: u64,
    pub load_us: u64,
    /// The loads that it has saved.
    pub saved: u64,
}

/// Space-Saving (Metwally and others, 2005): a new key replaces the lightest and inherits its weight, so a key
/// with more than a 128th of all contention is always listed. The counts cover its time on the list.
#[derive(Default)]
pub(crate) struct Ranking(Vec<(u64, Contention)>);

impl Ranking {
    pub fn add(&mut self, db: usize, key: &[u8], [leases, contended, saved]: [u64; 3]) {
        let key = &key[..key.len().min(KEY_BYTES_KEPT)];
        let index = self.0.iter().position(|(_, row)| row.db == db && row.key == key).unwrap_or_else(|| {
            let lightest =
                (0..self.0.len()).min_by_key(|index| self.0[*index].0).filter(|_| self.0.len() == KEYS_KEPT);
            let weight = lightest.map_or(0, |index| self.0.swap_remove(index).0);
            self.0.push((weight, Contention { db, key: key.to_vec(), ..Contention::default() }));
            self.0.len() - 1
        });
        let (weight, row) = &mut self.0[index];
        *weight += contended;
        row.leases += leases;
        row.contended += contended;
        row.saved += saved;
    }

    /// The most contended first.
    pub fn rows(&self) -> Vec<Contention> {
        let mut rows: Vec<_> = self.0.iter().map(|(_, row)| row.clone()).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.contended));
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hot_key_outlasts_any_number_of_cold_ones() {
        let mut ranking = Ranking::default();
        for round in 0..10_000u32 {
            ranking.add(0, &round.to_le_bytes(), [1, 1, 0]);
            if round % 10 == 0 {
                ranking.add(0, b"hot", [1, 2, 1]);
            }
        }
        let rows = ranking.rows();
        assert_eq!(rows.len(), KEYS_KEPT);
        assert_eq!(
            rows[0],
            Contention { db: 0, key: b"hot".to_vec(), leases: 1000, contended: 2000, saved: 1000 }
        );
    }
}
