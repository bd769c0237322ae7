//! Intersection, union and difference over sets and sorted sets.

use herdless_collections::{Collection, Member, Set, SortedSet};
use herdless_store::{Entry, Keyspace};

use super::{at_least, is, or_unlimited};
use crate::exec::{Args, Error, Outcome};

/// An operand. A plain set's members all have the score 1.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Missing,
    Plain(&'a Set),
    Sorted(&'a SortedSet),
}

impl<'a> Operand<'a> {
    /// Reads `keys`, which must hold sets or, if that is allowed, sorted sets.
    pub fn read_all(
        keyspace: &'a mut Keyspace<'_>,
        keys: Args<'_>,
        allow_sorted: bool,
    ) -> Outcome<Vec<Operand<'a>>> {
        for key in keys {
            Operand::of(keyspace.key(key).read(), allow_sorted)?;
        }
        keys.iter().map(|key| Operand::of(keyspace.peek(key), allow_sorted)).collect()
    }

    fn of(entry: Option<&'a Entry>, allow_sorted: bool) -> Outcome<Operand<'a>> {
        match entry.map(Entry::collection) {
            None => Ok(Operand::Missing),
            Some(Some(Collection::Set(set))) => Ok(Operand::Plain(set)),
            Some(Some(Collection::SortedSet(set))) if allow_sorted => Ok(Operand::Sorted(set)),
            Some(_) => Err(Error::WRONG_TYPE),
        }
    }

    pub fn len(self) -> usize {
        match self {
            Operand::Missing => 0,
            Operand::Plain(set) => set.len(),
            Operand::Sorted(set) => set.len(),
        }
    }

    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Operand::Missing => None,
            Operand::Plain(set) => set.contains(member).then_some(1.0),
            Operand::Sorted(set) => set.score(member),
        }
    }

    pub fn iter(self) -> Box<dyn Iterator<Item = (Member<'a>, f64)> + 'a> {
        match self {
            Operand::Missing => Box::new(std::iter::empty()),
            Operand::Plain(set) => Box::new(set.iter().map(|member| (member, 1.0))),
            Operand::Sorted(set) => Box::new(set.iter().map(|(member, score)| (member.into(), score))),
        }
    }
}

pub fn intersection(mut operands: Vec<Operand<'_>>) -> impl Iterator<Item = Member<'_>> {
    operands.sort_by_key(|operand| operand.len());
    let smallest = operands.remove(0).iter().map(|(member, _)| member);
    smallest.filter(move |member| operands.iter().all(|other| other.score(member).is_some()))
}

pub fn union(operands: &[Operand<'_>]) -> Set {
    operands.iter().flat_map(|operand| operand.iter()).map(|(member, _)| member).collect()
}

/// The members of the first operand that no other has, with their scores.
pub fn difference<'a>(operands: &[Operand<'a>]) -> Vec<(Member<'a>, f64)> {
    let (first, others) = (operands[0], &operands[1..]);
    let without = |others: &[Operand<'_>]| {
        first.iter().filter(|(member, _)| others.iter().all(|other| other.score(member).is_none())).collect()
    };
    // With many small operands, joining them first is cheaper than asking each about every member.
    let total: usize = others.iter().map(|other| other.len()).sum();
    if first.len().saturating_mul(others.len()) / 4 > first.len() + total {
        without(&[Operand::Plain(&union(others))])
    } else {
        without(others)
    }
}

/// The options of `SINTERCARD` and `ZINTERCARD`.
pub fn parse_limit(options: Args<'_>) -> Outcome<usize> {
    let mut limit = 0;
    for option in options.chunks(2) {
        limit = match option {
            [word, limit] if is(word, "LIMIT") => at_least(0, limit, "ERR LIMIT can't be negative")?,
            _ => return Err(Error::SYNTAX),
        };
    }
    Ok(or_unlimited(limit))
}
