//! Sorted set commands on ranges of ranks, scores or members.

use std::ops::Range;

use herdless_collections::{End, SortedSet};

use super::{DELETES, READS, index_range, integer, is, removing, starting_at, store, write_scored};
use crate::exec::{Args, Category, Command, Context, Error, Family, Floats, Outcome};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "sorted-set", category: Category::SORTEDSET, commands: &[
    Command::new("zrange", -4, |cx, args| read(cx, args, None), flags!(READONLY), READS)
        .doc("key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]", "Reads a range of ranks, scores or members."),
    Command::new("zrangestore", -5, zrangestore, flags!(WRITE | DENY_OOM), &[key!(1: OW | UPDATE), key!(2: RO | ACCESS)])
        .doc("destination source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]", "Stores the result of ZRANGE."),
    Command::new("zrevrange", -4, |cx, args| read(cx, args, Some((By::Rank, End::Back))), flags!(READONLY), READS)
        .doc("key start stop [WITHSCORES]", "An older form of ZRANGE REV."),
    Command::new("zrangebyscore", -4, |cx, args| read(cx, args, Some((By::Score, End::Front))), flags!(READONLY), READS)
        .doc("key min max [WITHSCORES] [LIMIT offset count]", "An older form of ZRANGE BYSCORE."),
    Command::new("zrevrangebyscore", -4, |cx, args| read(cx, args, Some((By::Score, End::Back))), flags!(READONLY), READS)
        .doc("key max min [WITHSCORES] [LIMIT offset count]", "An older form of ZRANGE BYSCORE REV."),
    Command::new("zrangebylex", -4, |cx, args| read(cx, args, Some((By::Member, End::Front))), flags!(READONLY), READS)
        .doc("key min max [LIMIT offset count]", "An older form of ZRANGE BYLEX."),
    Command::new("zrevrangebylex", -4, |cx, args| read(cx, args, Some((By::Member, End::Back))), flags!(READONLY), READS)
        .doc("key max min [LIMIT offset count]", "An older form of ZRANGE BYLEX REV."),
    Command::new("zcount", 4, |cx, args| count(cx, args, By::Score), flags!(READONLY | FAST), READS)
        .doc("key min max", "Counts the members between two scores."),
    Command::new("zlexcount", 4, |cx, args| count(cx, args, By::Member), flags!(READONLY | FAST), READS)
        .doc("key min max", "Counts the members between two strings."),
    Command::new("zremrangebyrank", 4, |cx, args| remove(cx, args, By::Rank, "zremrangebyrank"), flags!(WRITE), DELETES)
        .doc("key start stop", "Removes the members between two ranks."),
    Command::new("zremrangebyscore", 4, |cx, args| remove(cx, args, By::Score, "zremrangebyscore"), flags!(WRITE), DELETES)
        .doc("key min max", "Removes the members between two scores."),
    Command::new("zremrangebylex", 4, |cx, args| remove(cx, args, By::Member, "zremrangebylex"), flags!(WRITE), DELETES)
        .doc("key min max", "Removes the members between two strings."),
]};

#[derive(Clone, Copy, PartialEq, Eq)]
enum By {
    Rank,
    Score,
    Member,
}

/// A place between two members. `after` says on which side of those equal to the value it lies.
#[derive(Clone, Copy)]
enum Cut<'a> {
    Start,
    End,
    Score { value: f64, after: bool },
    Member { value: &'a [u8], after: bool },
}

impl<'a> Cut<'a> {
    fn by_score(text: &[u8], is_max: bool) -> Outcome<Cut<'a>> {
        let (digits, inclusive) = text.strip_prefix(b"(").map_or((text, true), |rest| (rest, false));
        // Redis is less strict about a bound than about a score.
        let value = Floats::Lenient.parse(digits).ok_or("ERR min or max is not a float")?;
        Ok(Cut::Score { value, after: inclusive == is_max })
    }

    fn by_member(text: &'a [u8], is_max: bool) -> Outcome<Cut<'a>> {
        match text {
            b"-" => Ok(Cut::Start),
            b"+" => Ok(Cut::End),
            [b'[', value @ ..] => Ok(Cut::Member { value, after: is_max }),
            [b'(', value @ ..] => Ok(Cut::Member { value, after: !is_max }),
            _ => Err("ERR min or max not valid string range item".into()),
        }
    }

    /// How many members lie before it.
    fn rank(self, set: &SortedSet) -> usize {
        match self {
            Cut::Start => 0,
            Cut::End => set.len(),
            Cut::Score { value, after } => set.count_scores(|score| score < value || after && score == value),
            Cut::Member { value, after } => {
                set.count_members(|member| member < value || after && member == value)
            }
        }
    }
}

enum Bounds<'a> {
    Ranks(i64, i64),
    Cuts(Cut<'a>, Cut<'a>),
}

impl<'a> Bounds<'a> {
    fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Outcome<Bounds<'a>> {
        Ok(match by {
            By::Rank => Bounds::Ranks(integer(min)?, integer(max)?),
            By::Score => Bounds::Cuts(Cut::by_score(min, false)?, Cut::by_score(max, true)?),
            By::Member => Bounds::Cuts(Cut::by_member(min, false)?, Cut::by_member(max, true)?),
        })
    }

    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        match *self {
            Bounds::Ranks(start, stop) => index_range(start, stop, set.len()),
            Bounds::Cuts(min, max) => {
                let start = min.rank(set);
                start..max.rank(set).max(start)
            }
        }
    }
}

/// What `ZRANGE` and its older forms ask for.
struct Query<'a> {
    bounds: Bounds<'a>,
    from: End,
    offset: i64,
    /// Negative for no limit.
    limit: i64,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// `args` starts with the bounds. An older command's name has `fixed` the kind of range and its direction.
    fn parse(args: Args<'a>, fixed: Option<(By, End)>, stores: bool) -> Outcome<Query<'a>> {
        let (mut by, mut from) = fixed.unzip();
        let (mut offset, mut limit, mut with_scores) = (0, -1, false);
        let mut options = args[2..].iter();
        while let Some(word) = options.next() {
            match options.as_slice() {
                _ if is(word, "WITHSCORES") && !stores => with_scores = true,
                _ if is(word, "REV") && from.is_none() => from = Some(End::Back),
                _ if is(word, "BYSCORE") && by.is_none() => by = Some(By::Score),
                _ if is(word, "BYLEX") && by.is_none() => by = Some(By::Member),
                [first, second, rest @ ..] if is(word, "LIMIT") => {
                    (offset, limit, options) = (integer(first)?, integer(second)?, rest.iter());
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(End::Front));
        if by == By::Rank && limit != -1 {
            let fault = "LIMIT is only supported in combination with either BYSCORE or BYLEX";
            return Err(format!("ERR syntax error, {fault}").into());
        }
        if by == By::Member && with_scores {
            return Err("ERR syntax error, WITHSCORES not supported in combination with BYLEX".into());
        }
        let (min, max) =
            if from == End::Back && by != By::Rank { (args[1], args[0]) } else { (args[0], args[1]) };
        Ok(Query { bounds: Bounds::parse(by, min, max)?, from, offset, limit, with_scores })
    }

    fn ranks(&self, set: &SortedSet) -> Range<usize> {
        let matched = self.bounds.ranks(set);
        // The part to keep, counted from the chosen end of the whole.
        let (whole, part) = match self.bounds {
            Bounds::Ranks(..) => (0..set.len(), matched),
            Bounds::Cuts(..) => {
                let [offset, limit] =
                    [self.offset, self.limit].map(|number| usize::try_from(number).unwrap_or(usize::MAX));
                let part = offset.min(matched.len())..offset.saturating_add(limit).min(matched.len());
                (matched, part)
            }
        };
        match self.from {
            End::Front => whole.start + part.start..whole.start + part.end,
            End::Back => whole.end - part.end..whole.end - part.start,
        }
    }
}

fn read(cx: &mut Context<'_>, args: Args<'_>, fixed: Option<(By, End)>) -> Outcome {
    let query = Query::parse(&args[2..], fixed, false)?;
    match cx.keyspace.key(args[1]).read_collection::<SortedSet>()? {
        Some(set) => {
            let ranks = query.ranks(set);
            write_scored(cx.out, ranks.len(), starting_at(query.from, set.range(ranks)), query.with_scores);
        }
        None => cx.out.array(0),
    }
    Ok(())
}

fn zrangestore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let query = Query::parse(&args[3..], None, true)?;
    let source = cx.keyspace.key(args[2]).read_collection::<SortedSet>()?;
    let result: SortedSet = source.into_iter().flat_map(|set| set.range(query.ranks(set))).collect();
    store(cx, args[1], result, "zrangestore")
}

fn count(cx: &mut Context<'_>, args: Args<'_>, by: By) -> Outcome {
    let bounds = Bounds::parse(by, args[2], args[3])?;
    let set = cx.keyspace.key(args[1]).read_collection::<SortedSet>()?;
    cx.out.count(set.map_or(0, |set| bounds.ranks(set).len()));
    Ok(())
}

fn remove(cx: &mut Context<'_>, args: Args<'_>, by: By, event: &'static str) -> Outcome {
    let bounds = Bounds::parse(by, args[2], args[3])?;
    removing::<SortedSet>(cx, args[1], event, |set| {
        let ranks = bounds.ranks(set);
        if !ranks.is_empty() {
            set.remove_range(ranks.clone());
        }
        Ok(ranks.len())
    })
}
