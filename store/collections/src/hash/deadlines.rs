//! A time for each of a hash's positions, with the earliest one at hand.
//!
//! ```text
//! above:  |     3     |     5     |       each level holds the least of 16 below it
//! times:  | 9 3 ... - | 5 - ... 7 |
//! ```

use crate::allocation_size;

/// The time of a field that does not expire.
pub(super) const NEVER: i64 = i64::MAX;
const FAN: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Deadlines {
    /// Always in the smallest size class that fits them.
    times: Vec<i64>,
    /// There while `times` is longer than [`FAN`].
    above: Option<Box<Deadlines>>,
}

fn least(times: &[i64]) -> i64 {
    times.iter().copied().min().unwrap_or(NEVER)
}

impl Deadlines {
    pub fn new(times: Vec<i64>) -> Deadlines {
        let above =
            (times.len() > FAN).then(|| Box::new(Deadlines::new(times.chunks(FAN).map(least).collect())));
        Deadlines { times, above }
    }

    pub fn memory(&self) -> usize {
        let above =
            self.above.as_ref().map_or(0, |above| allocation_size(size_of::<Deadlines>()) + above.memory());
        allocation_size(size_of_val(&*self.times)) + above
    }

    #[inline]
    pub fn get(&self, position: usize) -> i64 {
        self.times[position]
    }

    pub fn earliest(&self) -> i64 {
        self.above.as_ref().map_or_else(|| least(&self.times), |above| above.earliest())
    }

    /// A position that holds `time`, which must be the earliest.
    pub fn position_of_earliest(&self, time: i64) -> usize {
        let start = FAN * self.above.as_ref().map_or(0, |above| above.position_of_earliest(time));
        start + self.times[start..].iter().position(|other| *other == time).expect("the earliest time")
    }

    pub fn set(&mut self, position: usize, time: i64) {
        if std::mem::replace(&mut self.times[position], time) != time
            && let Some(above) = &mut self.above
        {
            let siblings = self.times.chunks(FAN).nth(position / FAN).expect("the position exists");
            above.set(position / FAN, least(siblings));
        }
    }

    /// Adds a position that never expires.
    pub fn grow(&mut self) {
        let len = self.times.len();
        self.times.reserve_exact(Deadlines::capacity_for(len + 1) - len);
        self.times.push(NEVER);
        if len >= FAN && len.is_multiple_of(FAN) {
            self.above.get_or_insert_with(|| Box::new(Deadlines::new(vec![least(&self.times)]))).grow();
        }
    }

    /// Removes a position, and moves the last one into its place.
    pub fn swap_remove(&mut self, position: usize) {
        let last = self.times.len() - 1;
        self.set(position, self.times[last]);
        self.set(last, NEVER);
        self.times.pop();
        self.times.shrink_to(Deadlines::capacity_for(last));
        if last <= FAN {
            self.above = None;
        } else if let Some(above) = self.above.as_mut().filter(|_| last.is_multiple_of(FAN)) {
            above.swap_remove(last / FAN);
        }
    }

    /// Removes a position, and moves the later ones down.
    pub fn shift_remove(&mut self, position: usize) {
        self.times.remove(position);
        self.times.shrink_to(Deadlines::capacity_for(self.times.len()));
        *self = Deadlines::new(std::mem::take(&mut self.times));
    }

    fn capacity_for(len: usize) -> usize {
        allocation_size(len * size_of::<i64>()) / size_of::<i64>()
    }
}
