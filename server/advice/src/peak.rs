//! The most loads at once, though a load is known for one only when it ends.
//!
//! The peak lies just before some load's end. Each load that ends adds one to the earlier ends that it spans,
//! which are always the latest ones. So an end with no more loads than a later one can never be the peak.

use crate::LONGEST_LOAD_US;
use crate::event::Moment;

/// With more candidates than this some are dropped, and the peak may come out too low.
const MAX_ENDS: usize = 32;

#[derive(Clone, Default)]
pub struct Peak {
    pub most: u64,
    /// Ends, oldest first, and the falling numbers of loads that ran at each.
    ends: Vec<(Moment, u64)>,
}

impl Peak {
    /// Loads must come in the order of their ends.
    pub fn add(&mut self, from: Moment, to: Moment) {
        self.ends.retain(|(end, _)| end.us + LONGEST_LOAD_US >= to.us);
        if self.ends.len() == MAX_ENDS {
            let gap = |index: &usize| self.ends[*index].0.order - self.ends[index - 1].0.order;
            self.ends.remove((1..MAX_ENDS).min_by_key(gap).expect("there are several"));
        }
        self.ends.push((to, 0));
        let spanned = self.ends.partition_point(|(end, _)| end.order < from.order);
        self.ends[spanned..].iter_mut().for_each(|(_, loads)| *loads += 1);
        let loads = self.ends[spanned].1;
        let outdone = self.ends[..spanned].partition_point(|(_, earlier)| *earlier > loads);
        self.ends.drain(outdone..spanned);
        self.most = self.most.max(loads);
    }
}
