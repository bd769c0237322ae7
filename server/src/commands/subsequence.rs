//! What two strings have in common.

use herdless_algorithms::subsequence::{self, Run};
use herdless_protocol::Output;
use herdless_store::Entry;

use crate::exec::args::{integer, keyword, value};
use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", category: Category::STRING, commands: &[
    Command::new("lcs", -3, lcs, flags!(READONLY), &[key!(1 to 1 by 1: RO | ACCESS)])
        .doc("key key [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]", "Finds the longest common subsequence of two strings."),
]};

/// What Redis needs for a pair of positions. It takes one bit here, but the same limit also bounds the time.
const BYTES_PER_CELL: u64 = 4;

#[derive(Default)]
struct Options {
    only_length: bool,
    places: bool,
    least_run: usize,
    run_lengths: bool,
}

impl Options {
    fn parse(words: Args<'_>) -> Outcome<Options> {
        let (mut options, mut words) = (Options::default(), words.iter());
        while let Some(word) = words.next() {
            match &*keyword(word) {
                b"LEN" => options.only_length = true,
                b"IDX" => options.places = true,
                b"MINMATCHLEN" => options.least_run = integer(value(&mut words)?)?.max(0) as usize,
                b"WITHMATCHLEN" => options.run_lengths = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        if options.only_length && options.places {
            return Err("ERR If you want both the length and indexes, please just use IDX.".into());
        }
        Ok(options)
    }
}

fn lcs(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let keys = [args[1], args[2]];
    if keys.map(|key| cx.keyspace.key(key).read_string().is_err()).contains(&true) {
        return Err("ERR The specified keys must contain string values".into());
    }
    let options = Options::parse(&args[3..])?;
    let [first, second] = keys.map(|key| cx.keyspace.peek(key).and_then(Entry::string).unwrap_or_default());
    let cells = (first.len() as u64 + 1).saturating_mul(second.len() as u64 + 1);
    if cells > cx.worker.settings.max_bulk_bytes / BYTES_PER_CELL {
        return Err("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len".into());
    }
    if options.only_length {
        cx.out.count(subsequence::length(first, second));
    } else if options.places {
        write_places(cx.out, &subsequence::runs(first, second), &options);
    } else {
        let runs = subsequence::runs(first, second);
        let bytes = runs.iter().rev().flat_map(|run| &first[run.starts[0]..][..run.length]);
        cx.out.bulk(bytes.copied().collect::<Vec<u8>>());
    }
    Ok(())
}

fn write_places(out: &mut Output, runs: &[Run], options: &Options) {
    let shown = runs.iter().filter(|run| run.length >= options.least_run);
    out.map(2);
    out.named("matches").array(shown.clone().count());
    for run in shown {
        out.array(2 + usize::from(options.run_lengths));
        for start in run.starts {
            out.array(2);
            out.count(start);
            out.count(start + run.length - 1);
        }
        if options.run_lengths {
            out.count(run.length);
        }
    }
    out.named("len").count(runs.iter().map(|run| run.length).sum());
}
