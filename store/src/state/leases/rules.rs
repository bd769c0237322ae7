//! The explicit rules, and finding a key's among many without trying each.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use aho_corasick::AhoCorasick;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::Rule;

/// Up to this many are quicker to try in turn.
const FEW_RULES: usize = 4;
/// A longer clue would add to the index's size, and tell little more.
const MAX_CLUE_BYTES: usize = 32;

/// In order of precedence. It reads and changes as a `Vec`.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    list: Vec<Arc<Rule>>,
    index: OnceLock<Arc<Index>>,
}

/// A rule's *clue* is text that each of its keys has.
#[derive(Debug)]
struct Index {
    clues: AhoCorasick,
    /// The rule of each clue, and the rules that have none.
    owners: Vec<usize>,
    clueless: Vec<usize>,
    has_mget: bool,
}

impl Index {
    fn of(rules: &[Arc<Rule>]) -> Index {
        let mut uses = HashMap::<&[u8], usize>::default();
        rules.iter().flat_map(parts_of).for_each(|part| *uses.entry(part).or_default() += 1);
        let rarest =
            |rule| parts_of(rule).max_by_key(|part| (part.len().min(4), usize::MAX - uses[part], part.len()));
        let clues: Vec<_> = rules.iter().map(rarest).collect();
        let (owners, clueless) = (0..rules.len()).partition(|rule| clues[*rule].is_some());
        Index {
            clues: AhoCorasick::new(clues.iter().flatten()).expect("they are few and short"),
            owners,
            clueless,
            has_mget: rules.iter().any(|rule| rule.options.mget),
        }
    }
}

/// The stretches of plain text in a pattern. A long one gives its end, where patterns tend to differ.
fn parts_of(rule: &Arc<Rule>) -> impl Iterator<Item = &[u8]> {
    rule.pattern.literals().map(|text| &text[text.len().saturating_sub(MAX_CLUE_BYTES)..])
}

impl Rules {
    #[inline]
    pub fn first_for(&self, key: &[u8]) -> Option<&Arc<Rule>> {
        if self.list.len() <= FEW_RULES {
            self.list.iter().find(|rule| rule.pattern.matches(key))
        } else {
            self.search(key)
        }
    }

    #[inline]
    pub(crate) fn has_mget(&self) -> bool {
        !self.list.is_empty() && self.index().has_mget
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| Arc::new(Index::of(&self.list)))
    }

    fn search(&self, key: &[u8]) -> Option<&Arc<Rule>> {
        let index = self.index();
        let mut candidates = SmallVec::<[u64; 16]>::from_elem(0, self.list.len().div_ceil(64));
        let found = index.clues.find_overlapping_iter(key).map(|clue| index.owners[clue.pattern()]);
        found
            .chain(index.clueless.iter().copied())
            .for_each(|rule| candidates[rule / 64] |= 1 << (rule % 64));
        for (word, mut bits) in candidates.into_iter().enumerate() {
            while bits != 0 {
                let rule = &self.list[word * 64 + bits.trailing_zeros() as usize];
                if rule.pattern.matches(key) {
                    return Some(rule);
                }
                bits &= bits - 1;
            }
        }
        None
    }
}

impl From<Vec<Arc<Rule>>> for Rules {
    fn from(list: Vec<Arc<Rule>>) -> Rules {
        Rules { list, index: OnceLock::new() }
    }
}

impl Deref for Rules {
    type Target = Vec<Arc<Rule>>;

    #[inline]
    fn deref(&self) -> &Vec<Arc<Rule>> {
        &self.list
    }
}

impl DerefMut for Rules {
    fn deref_mut(&mut self) -> &mut Vec<Arc<Rule>> {
        self.index.take();
        &mut self.list
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::base::Glob;

    #[test]
    fn the_index_finds_what_trying_each_would() {
        let (mut random, mut rules, mut found) = (SmallRng::seed_from_u64(1), Rules::default(), 0);
        let long = "ab".repeat(20);
        let mut text = |parts: &[&str]| -> String {
            (0..random.random_range(2..6)).map(|_| *parts.choose(&mut random).unwrap()).collect()
        };
        for _ in 0..150 {
            let pattern = text(&["a", "b", "cd", ":", "*", "?", "[ab]", "\\*", "\\", &long]);
            rules.push(Arc::new(Rule::new(Glob::new(pattern.as_bytes()).unwrap(), Default::default())));
            for _ in 0..100 {
                let key = text(&["a", "b", "cd", ":", "*", "\\", &long]);
                let tried = rules.iter().find(|rule| rule.pattern.matches(key.as_bytes()));
                assert_eq!(rules.first_for(key.as_bytes()).map(Arc::as_ptr), tried.map(Arc::as_ptr), "{key}");
                found += usize::from(tried.is_some());
            }
        }
        assert!((1000..14_900).contains(&found), "{found}");
    }
}
