//! `HRANDFIELD`, `SRANDMEMBER` and `ZRANDMEMBER`.

use herdless_collections::{Hash, Set, SortedSet};
use herdless_protocol::Output;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{is, pairs_header, signed_count, write_pair};
use crate::exec::{Args, Context, Error, Outcome};

/// A negative count may repeat items without end, so this bounds the reply where the data does not.
const MAX_REPEATING_REPLY_BYTES: usize = 64 << 20;
const SHORTEST_ITEM: &[u8] = b"$0\r\n\r\n";
const OUT_OF_RANGE: Error = Error::new("ERR value is out of range");

pub fn hrandfield(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = Request::parse(cx, args, Some("WITHVALUES"))?;
    let hash = cx.keyspace.key(args[1]).read_collection::<Hash>()?;
    request.reply(cx.out, hash.map(|hash| (hash.len(), |index| hash.nth(index))), Output::bulk)
}

pub fn srandmember(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let request = Request::parse(cx, args, None)?;
    let set = cx.keyspace.key(args[1]).read_collection::<Set>()?;
    request.reply(cx.out, set.map(|set| (set.len(), |index| (set.nth(index), ()))), |_, ()| {})
}

pub fn zrandmember(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = Request::parse(cx, args, Some("WITHSCORES"))?;
    let set = cx.keyspace.key(args[1]).read_collection::<SortedSet>()?;
    request.reply(cx.out, set.map(|set| (set.len(), |index| set.nth(index))), Output::double)
}

struct Request {
    /// Negative if items may repeat.
    count: Option<i64>,
    with_values: bool,
    rng: SmallRng,
}

impl Request {
    fn parse(cx: &mut Context<'_>, args: Args<'_>, values_option: Option<&str>) -> Outcome<Request> {
        let count = args.get(2).map(|arg| signed_count(arg)).transpose()?;
        let with_values = args.len() > 3;
        if with_values && (args.len() > 4 || !values_option.is_some_and(|option| is(args[3], option))) {
            return Err(Error::SYNTAX);
        }
        if with_values && count.is_some_and(|count| count.abs() > i64::MAX / 2) {
            return Err(OUT_OF_RANGE);
        }
        Ok(Request { count, with_values, rng: SmallRng::from_rng(cx.keyspace.rng()) })
    }

    /// `source` is the collection's length and the way to its items, if it exists.
    fn reply<N: AsRef<[u8]>, V: Copy>(
        mut self,
        out: &mut Output,
        source: Option<(usize, impl Fn(usize) -> (N, V))>,
        write_value: fn(&mut Output, V),
    ) -> Outcome {
        let Some(count) = self.count else {
            out.bulk_or_nil(source.map(|(len, nth)| nth(self.rng.random_range(0..len)).0));
            return Ok(());
        };
        let Some((len, nth)) = source else {
            out.array(0);
            return Ok(());
        };
        let write_value = self.with_values.then_some(write_value);
        let picks = if count < 0 { count.unsigned_abs() as usize } else { len.min(count as usize) };
        if picks > len.max(MAX_REPEATING_REPLY_BYTES / SHORTEST_ITEM.len()) {
            return Err(OUT_OF_RANGE);
        }
        pairs_header(out, picks, self.with_values);
        if picks > len {
            // In a packed collection, each `nth` walks from the start.
            let items: Vec<_> = (0..len).map(nth).collect();
            let limit = out.len() + MAX_REPEATING_REPLY_BYTES;
            for _ in 0..picks {
                let (name, value) = &items[self.rng.random_range(0..len)];
                write_pair(out, (name, *value), write_value);
                if out.len() > limit {
                    return Err(OUT_OF_RANGE);
                }
            }
        } else if count < 0 {
            (0..picks).for_each(|_| write_pair(out, nth(self.rng.random_range(0..len)), write_value));
        } else if picks == len {
            (0..len).for_each(|index| write_pair(out, nth(index), write_value));
        } else {
            let indexes = rand::seq::index::sample(&mut self.rng, len, picks);
            indexes.into_iter().for_each(|index| write_pair(out, nth(index), write_value));
        }
        Ok(())
    }
}
