//! Where the values with a tag lie.

use hashbrown::HashTable;
use herdless_collections::allocation_size;

/// The [short hash](crate::base::KeyHash::short) of each value's key. Two keys may have the same.
#[derive(Default)]
pub(crate) enum Places {
    #[default]
    None,
    One(u32),
    Many(Box<HashTable<u32>>),
}

/// The table goes by the highest bits too.
fn widened(place: &u32) -> u64 {
    u64::from(*place).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Places {
    pub fn add(&mut self, place: u32) {
        match self {
            Places::None => *self = Places::One(place),
            Places::One(first) => {
                let both = [*first, place];
                *self = Places::Many(Box::default());
                both.into_iter().for_each(|place| self.add(place));
            }
            Places::Many(table) => _ = table.insert_unique(widened(&place), place, widened),
        }
    }

    pub fn remove(&mut self, place: u32) {
        match self {
            Places::One(only) if *only == place => *self = Places::None,
            Places::Many(table) => {
                if let Ok(found) = table.find_entry(widened(&place), |other| *other == place) {
                    found.remove();
                }
                if table.len() * 4 <= table.capacity() {
                    table.shrink_to(table.len() * 2, widened);
                }
            }
            Places::None | Places::One(_) => {}
        }
    }

    pub fn memory(&self) -> isize {
        let Places::Many(table) = self else { return 0 };
        (allocation_size(size_of::<HashTable<u32>>()) + allocation_size(table.allocation_size())) as isize
    }

    pub fn into_iter(self) -> Box<dyn Iterator<Item = u32> + Send> {
        match self {
            Places::None => Box::new(std::iter::empty()),
            Places::One(only) => Box::new(std::iter::once(only)),
            Places::Many(table) => Box::new(table.into_iter()),
        }
    }
}
