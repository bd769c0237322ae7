//! `ZUNION`, `ZINTER`, `ZDIFF` and their forms that store or count.

use std::collections::HashMap;

use herdless_collections::{Member, SortedSet};
use herdless_store::Keyspace;

use super::algebra::Operand;
use super::{algebra, integer, one_of, store, write_scored};
use crate::exec::args::{keyword, value};
use crate::exec::{Args, Category, Command, Context, Error, Family, Floats, KeySpec, Outcome};

const READS_ALL: &[KeySpec] = &[key!(count at 1 by 1: RO | ACCESS)];
const STORES: &[KeySpec] = &[key!(1: OW | UPDATE), key!(count at 2 by 1: RO | ACCESS)];
const READ_SYNTAX: &str =
    "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]";
const STORE_SYNTAX: &str =
    "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "sorted-set", category: Category::SORTEDSET, commands: &[
    Command::new("zunion", -3, |cx, args| read(cx, args, "zunion", Operation::Union), flags!(READONLY), READS_ALL)
        .doc(READ_SYNTAX, "Lists the members that any of the sets has, with combined scores."),
    Command::new("zinter", -3, |cx, args| read(cx, args, "zinter", Operation::Intersection), flags!(READONLY), READS_ALL)
        .doc(READ_SYNTAX, "Lists the members that all the sets have, with combined scores."),
    Command::new("zdiff", -3, |cx, args| read(cx, args, "zdiff", Operation::Difference), flags!(READONLY), READS_ALL)
        .doc("numkeys key [key ...] [WITHSCORES]", "Lists the members that only the first set has."),
    Command::new("zunionstore", -4, |cx, args| write(cx, args, "zunionstore", Operation::Union), flags!(WRITE | DENY_OOM), STORES)
        .doc(STORE_SYNTAX, "Stores the result of ZUNION."),
    Command::new("zinterstore", -4, |cx, args| write(cx, args, "zinterstore", Operation::Intersection), flags!(WRITE | DENY_OOM), STORES)
        .doc(STORE_SYNTAX, "Stores the result of ZINTER."),
    Command::new("zdiffstore", -4, |cx, args| write(cx, args, "zdiffstore", Operation::Difference), flags!(WRITE | DENY_OOM), STORES)
        .doc("destination numkeys key [key ...]", "Stores the result of ZDIFF."),
    Command::new("zintercard", -3, zintercard, flags!(READONLY), READS_ALL)
        .doc("numkeys key [key ...] [LIMIT limit]", "Counts the members that all the sets have."),
]};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights.
    Count,
}

impl Aggregate {
    const NAMES: &[(&str, Aggregate)] =
        &[("SUM", Self::Sum), ("MIN", Self::Min), ("MAX", Self::Max), ("COUNT", Self::Count)];

    fn weigh(self, score: f64, weight: f64) -> f64 {
        if let Aggregate::Count = self { weight } else { score * weight }
    }

    fn combine(self, total: f64, score: f64) -> f64 {
        match self {
            Aggregate::Sum | Aggregate::Count => or_zero(total + score),
            Aggregate::Min => total.min(score),
            Aggregate::Max => total.max(score),
        }
    }
}

/// Infinity times zero, and infinity minus infinity, count as 0.
fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// Reads the keys that `args` counts, and returns them with the options that follow.
fn operands<'k, 'a>(
    keyspace: &'k mut Keyspace<'_>,
    args: Args<'a>,
    name: &str,
) -> Outcome<(Vec<Operand<'k>>, Args<'a>)> {
    let count = integer(args[0])?;
    if count < 1 {
        return Err(format!("ERR at least 1 input key is needed for '{name}' command").into());
    }
    let (keys, options) = args[1..].split_at_checked(count as usize).ok_or(Error::SYNTAX)?;
    Ok((Operand::read_all(keyspace, keys, true)?, options))
}

struct Options {
    weights: Vec<f64>,
    aggregate: Aggregate,
    with_scores: bool,
}

impl Options {
    fn parse(
        args: Args<'_>,
        operands: usize,
        operation: Operation,
        stores: bool,
        floats: Floats,
    ) -> Outcome<Options> {
        let mut options =
            Options { weights: vec![1.0; operands], aggregate: Aggregate::Sum, with_scores: false };
        let (combines, mut words) = (operation != Operation::Difference, args.iter());
        while let Some(word) = words.next() {
            match &*keyword(word) {
                b"WEIGHTS" if combines && words.len() >= operands => {
                    let weights: Option<_> =
                        words.by_ref().take(operands).map(|weight| floats.parse(weight)).collect();
                    options.weights = weights.ok_or("ERR weight value is not a float")?;
                }
                b"AGGREGATE" if combines => options.aggregate = one_of(value(&mut words)?, Aggregate::NAMES)?,
                b"WITHSCORES" if !stores => options.with_scores = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    /// The result, in order.
    fn apply<'k>(&self, operation: Operation, operands: &[Operand<'k>]) -> Vec<(Member<'k>, f64)> {
        // Smallest first, as in Redis: the order of a sum shows in its last digits.
        let mut weighted: Vec<_> = operands.iter().copied().zip(self.weights.iter().copied()).collect();
        weighted.sort_by_key(|(operand, _)| operand.len());
        let aggregate = self.aggregate;
        let scored = |(operand, weight): (Operand<'k>, f64)| {
            operand.iter().map(move |(member, score)| (member, or_zero(aggregate.weigh(score, weight))))
        };
        let mut result: Vec<_> = match operation {
            Operation::Difference => algebra::difference(operands),
            Operation::Intersection => {
                let total = |member: &[u8], first: f64| {
                    weighted[1..].iter().try_fold(first, |total, &(other, weight)| {
                        Some(aggregate.combine(total, aggregate.weigh(other.score(member)?, weight)))
                    })
                };
                scored(weighted[0])
                    .filter_map(|(member, first)| total(&member, first).map(|total| (member, total)))
                    .collect()
            }
            Operation::Union => {
                let mut totals = HashMap::with_hasher(foldhash::fast::RandomState::default());
                for (member, score) in weighted.into_iter().flat_map(scored) {
                    let add = |total: &mut f64| *total = aggregate.combine(*total, score);
                    totals.entry(member).and_modify(add).or_insert(score);
                }
                totals.into_iter().collect()
            }
        };
        result.sort_unstable_by(|a, b| (a.1, &*a.0).partial_cmp(&(b.1, &*b.0)).expect("no score is NaN"));
        result
    }
}

fn read(cx: &mut Context<'_>, args: Args<'_>, name: &str, operation: Operation) -> Outcome {
    let floats = cx.floats();
    let (operands, options) = operands(cx.keyspace, &args[1..], name)?;
    let options = Options::parse(options, operands.len(), operation, false, floats)?;
    let result = options.apply(operation, &operands);
    write_scored(cx.out, result.len(), result.into_iter(), options.with_scores);
    Ok(())
}

fn write(cx: &mut Context<'_>, args: Args<'_>, name: &'static str, operation: Operation) -> Outcome {
    let floats = cx.floats();
    let (operands, options) = operands(cx.keyspace, &args[2..], name)?;
    let result =
        Options::parse(options, operands.len(), operation, true, floats)?.apply(operation, &operands);
    let set = SortedSet::from_iter(result);
    store(cx, args[1], set, name)
}

fn zintercard(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (operands, options) = operands(cx.keyspace, &args[1..], "zintercard")?;
    cx.out.count(algebra::intersection(operands).take(algebra::parse_limit(options)?).count());
    Ok(())
}
