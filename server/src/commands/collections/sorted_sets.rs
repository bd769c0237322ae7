//! Sorted set commands on single members.

use herdless_collections::{End, SortedSet};
use herdless_protocol::Output;
use smallvec::SmallVec;

use super::sampling::zrandmember;
use super::scanning::scan;
use super::{DELETES, MEASURES, READS, READS_AND_UPDATES, UPDATES, is, length, one_of, remove_each};
use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "sorted-set", category: Category::SORTEDSET, commands: &[
    Command::new("zadd", -4, |cx, args| add(cx, args, Options::empty()), flags!(WRITE | DENY_OOM | FAST), UPDATES)
        .doc("key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]", "Adds members, or changes their scores."),
    Command::new("zincrby", 4, |cx, args| add(cx, args, Options::INCR), flags!(WRITE | DENY_OOM | FAST), READS_AND_UPDATES)
        .doc("key increment member", "Adds to a member's score."),
    Command::new("zrem", -3, |cx, args| remove_each(cx, args, "zrem", SortedSet::remove), flags!(WRITE | FAST), DELETES)
        .doc("key member [member ...]", "Removes members."),
    Command::new("zcard", 2, |cx, args| length(cx, args, SortedSet::len), flags!(READONLY | FAST), MEASURES)
        .doc("key", "Counts a sorted set's members."),
    Command::new("zscore", 3, write_scores, flags!(READONLY | FAST), READS)
        .doc("key member", "Reads a member's score."),
    Command::new("zmscore", -3, zmscore, flags!(READONLY | FAST), READS)
        .doc("key member [member ...]", "Reads several members' scores."),
    Command::new("zrank", -3, |cx, args| rank(cx, args, "zrank", End::Front), flags!(READONLY | FAST), READS)
        .doc("key member [WITHSCORE]", "Counts the members before this one."),
    Command::new("zrevrank", -3, |cx, args| rank(cx, args, "zrevrank", End::Back), flags!(READONLY | FAST), READS)
        .doc("key member [WITHSCORE]", "Counts the members after this one."),
    Command::new("zrandmember", -2, zrandmember, flags!(READONLY), READS)
        .doc("key [count [WITHSCORES]]", "Picks members at random; with repeats if the count is negative.").tips("nondeterministic_output"),
    Command::new("zscan", -3, |cx, args| scan(cx, args, "zset"), flags!(READONLY), READS)
        .doc("key cursor [MATCH pattern] [COUNT count] [NOSCORES]", "Walks a sorted set a page at a time.").tips("nondeterministic_output"),
]};

bitflags::bitflags! {
    /// `ZADD`'s options, by their names.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Options: u8 {
        const NX = 1;
        const XX = 1 << 1;
        const GT = 1 << 2;
        const LT = 1 << 3;
        const CH = 1 << 4;
        const INCR = 1 << 5;
    }
}

impl Options {
    pub fn named(word: &[u8]) -> Option<Options> {
        // Most commands have a score here.
        word.first().filter(|first| first.is_ascii_alphabetic())?;
        Options::all().iter_names().find(|(name, _)| is(word, name)).map(|(_, option)| option)
    }

    fn check(self, pairs: usize) -> Outcome {
        if self.contains(Options::NX | Options::XX) {
            Err("ERR XX and NX options at the same time are not compatible".into())
        } else if (self & (Options::NX | Options::GT | Options::LT)).bits().count_ones() > 1 {
            Err("ERR GT, LT, and/or NX options at the same time are not compatible".into())
        } else if self.contains(Options::INCR) && pairs > 1 {
            Err("ERR INCR option supports a single increment-element pair".into())
        } else {
            Ok(())
        }
    }

    /// The score that a member is to get, unless the options leave it alone.
    fn new_score(self, old: Option<f64>, given: f64) -> Outcome<Option<f64>> {
        let Some(old) = old else { return Ok((!self.contains(Options::XX)).then_some(given)) };
        if self.contains(Options::NX) {
            return Ok(None);
        }
        let score = if self.contains(Options::INCR) { old + given } else { given };
        if score.is_nan() {
            return Err("ERR resulting score is not a number (NaN)".into());
        }
        let refused =
            self.contains(Options::GT) && score <= old || self.contains(Options::LT) && score >= old;
        Ok((!refused).then_some(score))
    }
}

fn add(cx: &mut Context<'_>, args: Args<'_>, mut options: Options) -> Outcome {
    let mut rest = &args[2..];
    while let Some(option) = rest.first().and_then(|word| Options::named(word)) {
        options |= option;
        rest = &rest[1..];
    }
    let (pairs @ [_, ..], []) = rest.as_chunks() else { return Err(Error::SYNTAX) };
    options.check(pairs.len())?;
    let scores: SmallVec<[f64; 8]> = pairs
        .iter()
        .map(|[score, _]| cx.floats().parse(score))
        .collect::<Option<_>>()
        .ok_or(Error::NOT_FLOAT)?;
    add_scored(cx, args[1], pairs.iter().map(|[_, member]| *member).zip(scores), options)
}

/// Does what `ZADD` does once it has read its arguments.
pub fn add_scored<'a>(
    cx: &mut Context<'_>,
    key: &[u8],
    pairs: impl Iterator<Item = (&'a [u8], f64)>,
    options: Options,
) -> Outcome {
    let mut set = cx.keyspace.key(key).edit_or_create::<SortedSet>()?;
    let (mut added, mut moved, mut last_score) = (0, 0, None);
    for (member, given) in pairs {
        last_score =
            if options.is_empty() { Some(given) } else { options.new_score(set.score(member), given)? };
        let Some(score) = last_score else { continue };
        match set.insert(member, score) {
            None => added += 1,
            Some(old) => moved += usize::from(old != score),
        }
    }
    let increments = options.contains(Options::INCR);
    if added + moved > 0 {
        set.changed(if increments { "zincr" } else { "zadd" });
    }
    if increments {
        write_score(cx.out, last_score);
    } else {
        cx.out.count(if options.contains(Options::CH) { added + moved } else { added });
    }
    Ok(())
}

fn write_score(out: &mut Output, score: Option<f64>) {
    match score {
        Some(score) => out.double(score),
        None => out.nil(),
    }
}

fn write_scores(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let set = cx.keyspace.key(args[1]).read_collection::<SortedSet>()?;
    args[2..].iter().for_each(|member| write_score(cx.out, set.and_then(|set| set.score(member))));
    Ok(())
}

fn zmscore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.out.array(args.len() - 2);
    write_scores(cx, args)
}

fn rank(cx: &mut Context<'_>, args: Args<'_>, name: &str, from: End) -> Outcome {
    let with_score = match args[3..] {
        [] => false,
        [option] => one_of(option, &[("WITHSCORE", true)])?,
        _ => return Err(Error::wrong_arity(name)),
    };
    let set = cx.keyspace.key(args[1]).read_collection::<SortedSet>()?;
    let found = set.and_then(|set| {
        let (rank, score) = set.rank(args[2])?;
        Some((if from == End::Front { rank } else { set.len() - 1 - rank }, score))
    });
    match found {
        _ if !with_score => cx.out.int_or_nil(found.map(|(rank, _)| rank as i64)),
        Some((rank, score)) => {
            cx.out.array(2);
            cx.out.count(rank);
            cx.out.double(score);
        }
        None => cx.out.nil_array(),
    }
    Ok(())
}
