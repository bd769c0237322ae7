//! The plan for removing many of a table's records at once: those that stay at the end fill the holes before it.

pub(crate) struct Removal {
    /// A bit for each position.
    removed: Vec<u64>,
    /// How many records stay.
    pub(super) kept: usize,
    /// Where each position from `kept` on moves to, unless it is removed.
    targets: Vec<u32>,
}

impl Removal {
    /// `positions` are distinct, and below `len`.
    pub fn new(len: usize, positions: impl Iterator<Item = u32>) -> Removal {
        let mut removal = Removal { removed: vec![0; len.div_ceil(64)], kept: len, targets: Vec::new() };
        for position in positions {
            removal.removed[position as usize / 64] |= 1 << (position % 64);
            removal.kept -= 1;
        }
        let mut holes = (0..removal.kept as u32).filter(|position| removal.takes(*position));
        let target = |position| {
            if removal.takes(position) { position } else { holes.next().expect("a hole for each") }
        };
        removal.targets = (removal.kept as u32..len as u32).map(target).collect();
        removal
    }

    #[inline]
    pub(super) fn takes(&self, position: u32) -> bool {
        self.removed[position as usize / 64] >> (position % 64) & 1 == 1
    }

    /// Where a record that stays will be.
    #[inline]
    pub fn new_position(&self, position: u32) -> u32 {
        (position as usize).checked_sub(self.kept).map_or(position, |index| self.targets[index])
    }
}
