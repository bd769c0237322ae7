//! Hash slots, as Redis Cluster defines them.

use std::ops::{BitAnd, BitOr, Sub};

use crc::{CRC_16_XMODEM, Crc, Table};
use serde::{Deserialize, Serialize};

/// A number below [`SLOTS`].
pub type Slot = u16;

pub const SLOTS: usize = 16_384;

/// It takes 16 bytes at a time.
static CHECKSUM: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

/// The slot of a key, or of its hash tag if it has one.
#[inline]
pub fn key_slot(key: &[u8]) -> Slot {
    CHECKSUM.checksum(hash_tag(key).unwrap_or(key)) % SLOTS as Slot
}

/// What lies between the first `{` and the next `}`, unless that is nothing.
#[inline]
fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let rest = &key[key.iter().position(|byte| *byte == b'{')? + 1..];
    Some(&rest[..rest.iter().position(|byte| *byte == b'}')?]).filter(|tag| !tag.is_empty())
}

/// A set of slots. It is stored as its [`SlotSet::ranges`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Vec<[Slot; 2]>", try_from = "Vec<[Slot; 2]>")]
pub struct SlotSet(Box<[u64; SLOTS / 64]>);

impl Default for SlotSet {
    fn default() -> SlotSet {
        SlotSet(Box::new([0; _]))
    }
}

impl SlotSet {
    pub fn all() -> SlotSet {
        SlotSet(Box::new([u64::MAX; _]))
    }

    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.0[usize::from(slot / 64)] >> (slot % 64) & 1 == 1
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        *self.0 == [0; _]
    }

    /// Lowest first.
    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        let words = (0..).step_by(64).zip(self.0.iter()).filter(|(_, word)| **word != 0);
        words.flat_map(|(first, word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| first + bit)
        })
    }

    /// The first and last slot of each unbroken run.
    pub fn ranges(&self) -> Vec<[Slot; 2]> {
        let slots: Vec<Slot> = self.iter().collect();
        slots.chunk_by(|slot, next| slot + 1 == *next).map(|run| [run[0], run[run.len() - 1]]).collect()
    }

    fn combine(mut self, other: &SlotSet, operation: impl Fn(u64, u64) -> u64) -> SlotSet {
        self.0.iter_mut().zip(other.0.iter()).for_each(|(word, other)| *word = operation(*word, *other));
        self
    }
}

impl BitOr<&SlotSet> for SlotSet {
    type Output = SlotSet;

    fn bitor(self, other: &SlotSet) -> SlotSet {
        self.combine(other, |word, other| word | other)
    }
}

impl BitAnd<&SlotSet> for SlotSet {
    type Output = SlotSet;

    fn bitand(self, other: &SlotSet) -> SlotSet {
        self.combine(other, |word, other| word & other)
    }
}

impl Sub<&SlotSet> for SlotSet {
    type Output = SlotSet;

    fn sub(self, other: &SlotSet) -> SlotSet {
        self.combine(other, |word, other| word & !other)
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> SlotSet {
        let mut set = SlotSet::default();
        slots.into_iter().for_each(|slot| set.0[usize::from(slot / 64)] |= 1 << (slot % 64));
        set
    }
}

impl From<SlotSet> for Vec<[Slot; 2]> {
    fn from(set: SlotSet) -> Vec<[Slot; 2]> {
        set.ranges()
    }
}

impl TryFrom<Vec<[Slot; 2]>> for SlotSet {
    type Error = String;

    fn try_from(ranges: Vec<[Slot; 2]>) -> Result<SlotSet, String> {
        match ranges.iter().find(|[first, last]| first > last || usize::from(*last) >= SLOTS) {
            Some([first, last]) => Err(format!("{first}-{last} is not a range of slots")),
            None => Ok(ranges.into_iter().flat_map(|[first, last]| first..=last).collect()),
        }
    }
}
