//! From a connection's input to its replies: parse a batch, prefetch its keys, run it in order.

use std::ops::Range;
use std::sync::Arc;

use herdless_protocol::{Limits, Parsed, Parser, ProtocolError};
use herdless_store::KeyHash;
use smallvec::SmallVec;

use super::admission::admit;
use super::group::{Group, key_of, reads_of};
use super::stats::{CommandStat, Stat};
use super::wait::{Awaited, replicas};
use super::{Args, Context, Error, Flags, Spec, dispatch, routing};

/// Enough cache misses to overlap, and few enough that what is prefetched stays in the cache.
const BATCH_REQUESTS: usize = 64;
const MIN_ARGUMENT_BYTES: usize = b"$0\r\n\r\n".len();
/// With this much unsent, a connection's commands wait until its client has read some.
pub const MAX_UNSENT_BYTES: usize = 16 << 20;
/// Under this slow-log threshold, even quick commands are timed one by one.
const PRECISE_TIMING_US: u64 = 1000;

struct Request {
    /// `None` if there is no such command.
    spec: Option<&'static Spec>,
    /// Of its only key, whose bucket is on its way.
    hash: Option<KeyHash>,
    /// In the batch's list of arguments.
    args: Range<usize>,
    /// The offset in the input after this request.
    end: usize,
}

type Requests = SmallVec<[Request; BATCH_REQUESTS]>;

/// Why parsing stopped.
enum Stop {
    /// The batch is full, or the input has no more whole requests.
    Done,
    Inline {
        end: usize,
        words: Vec<Vec<u8>>,
    },
    Error(ProtocolError),
}

/// Parses from `start` on, until `most` requests are listed. Buckets load while the parsing goes on.
#[inline]
fn parse<'a>(
    cx: &Context<'_>,
    parser: &mut Parser,
    input: &'a [u8],
    mut start: usize,
    (limits, most): (Limits, usize),
    args: &mut Vec<&'a [u8]>,
    requests: &mut Requests,
) -> Stop {
    // Pipelines mostly repeat their command.
    let mut previous: (&[u8], _) = (b"", None);
    while requests.len() < most {
        let first = args.len();
        match parser.parse(&input[start..], limits, args) {
            Ok(Parsed::Array { length }) => start += length,
            Ok(Parsed::Inline { length, words }) => return Stop::Inline { end: start + length, words },
            Ok(Parsed::Incomplete) => break,
            Err(error) => return Stop::Error(error),
        }
        let name = args.get(first).copied().unwrap_or_default();
        if !name.iter().eq(previous.0) {
            previous = (name, cx.server.commands.find(name));
        }
        let key = previous.1.and_then(|spec: &Spec| args.get(first + spec.only_key?));
        let hash = key.map(|key| cx.keyspace.prefetch_bucket(key));
        requests.push(Request { spec: previous.1, hash, args: first..args.len(), end: start });
    }
    Stop::Done
}

/// Runs the whole requests in `input` for as long as the connection may, and returns the bytes used.
///
/// `large` is an argument of the first request, for which an empty one stands in at the given offset.
pub fn run_input(
    cx: &mut Context<'_>,
    parser: &mut Parser,
    input: &[u8],
    large: Option<(usize, &Arc<Vec<u8>>)>,
) -> usize {
    let (mut used, mut args) = (0, Vec::new());
    let mut requests = Requests::new();
    while used < input.len() && cx.may_run() {
        args.clear();
        args.reserve((input.len() / MIN_ARGUMENT_BYTES).min(4 * BATCH_REQUESTS));
        requests.clear();
        cx.keyspace.select(cx.session.db);
        let stop = parse(cx, parser, input, used, request_limits(cx), &mut args, &mut requests);
        if let Some((offset, bytes)) = large
            && let Some(argument) =
                args.iter_mut().find(|argument| argument.as_ptr() == input[offset..].as_ptr())
            && let Some(first) = requests.first_mut()
        {
            (*argument, first.hash) = (bytes, None);
            cx.keyspace.offer(Some(bytes.clone()));
        }
        let ran = run_batch(cx, &requests, &args, input.len());
        cx.keyspace.offer(None);
        used = requests[..ran].last().map_or(used, |request| request.end);
        if !cx.may_run() {
            // What the parser remembers is about a later request than the next one.
            *parser = Parser::default();
            break;
        }
        match stop {
            Stop::Done if ran == 0 => break,
            Stop::Done => {}
            Stop::Inline { end, words } => {
                let args: Vec<&[u8]> = words.iter().map(Vec::as_slice).collect();
                let spec = args.first().and_then(|name| cx.server.commands.find(name));
                let request = Request { spec, hash: None, args: 0..args.len(), end };
                if run_batch(cx, &[request], &args, input.len()) == 1 {
                    used = end;
                }
            }
            Stop::Error(error) => {
                tracing::debug!(client = cx.session.client.id, %error, "protocol error");
                cx.reply_error(&Error::from(format!("ERR Protocol error: {error}")));
                cx.session.closing = true;
            }
        }
    }
    cx.worker.outbox.post_answers();
    if !cx.session.unconfirmed.is_empty() {
        replicas::await_confirmation(cx);
    }
    used
}

/// What may be parsed, and how many requests at once.
fn request_limits(cx: &Context<'_>) -> (Limits, usize) {
    let authenticated = cx.is_logged_in();
    // A log-in changes the limits for the very next request.
    (
        Limits { max_bulk_bytes: cx.worker.settings.max_bulk_bytes as usize, authenticated },
        if authenticated { BATCH_REQUESTS } else { 1 },
    )
}

/// Returns how many requests it got through.
fn run_batch(cx: &mut Context<'_>, requests: &[Request], all_args: Args<'_>, input_bytes: usize) -> usize {
    if requests.is_empty() {
        return 0;
    }
    if requests.len() > 1 {
        cx.keyspace.prefetch_entries(requests.iter().filter_map(|request| request.hash));
    }
    cx.worker.enter(cx.keyspace);
    cx.worker.outbox.author.set(cx.session.client.id);
    cx.keyspace.set_touches(!cx.session.no_touch);
    cx.session.last_active_us = cx.keyspace.now().monotonic_us;
    let (mut ran, mut untimed, mut group_end) = (0, 0, 0);
    while ran < requests.len() {
        let hits = take_shortcuts(cx, &requests[ran..], all_args);
        (ran, untimed) = (ran + hits.max(1), untimed + hits.saturating_sub(1) as u64);
        let request = &requests[ran - 1];
        let args = &all_args[request.args.clone()];
        let called = if hits > 0 || args.is_empty() {
            request.spec
        } else {
            if ran > group_end {
                group_end = ran - 1 + begin_group(cx, &requests[ran - 1..], all_args);
            }
            cx.more_input = requests[group_end - 1].end < input_bytes;
            dispatch::dispatch(cx, request.spec, args)
        };
        let goes_on = cx.may_run();
        if let Some(spec) = called {
            // A run of one quick command is timed as a whole, to save reading the clock for each.
            untimed += 1;
            let next = requests.get(ran).and_then(|next| next.spec);
            let repeats = next.is_some_and(|next| next.id == spec.id);
            if !(repeats && goes_on && is_quick(cx, spec)) {
                time_run(cx, spec, args, std::mem::take(&mut untimed));
                if cx.worker.is_alone()
                    && next.is_some_and(|next| !next.flags.contains(Flags::WHOLE_KEYSPACE))
                {
                    cx.worker.share_again(cx.keyspace);
                }
            }
        }
        if !goes_on {
            ran -= usize::from(matches!(cx.session.awaited(), Some(Awaited::Admission | Awaited::Fill(_))));
            break;
        }
    }
    cx.worker.leave(cx.keyspace);
    ran
}

/// Gives the length of the [group](super::group) with which `requests` begin.
#[inline]
fn begin_group(cx: &mut Context<'_>, requests: &[Request], all_args: Args<'_>) -> usize {
    cx.group = Group::default();
    let Some(first) = requests[0].spec.filter(|spec| spec.flags.contains(Flags::READONLY)) else { return 1 };
    cx.group.reads = reads_of(first);
    let args_of = |request: &Request| &all_args[request.args.clone()];
    let Some(key) = key_of(first, args_of(&requests[0])) else { return 1 };
    let mut length = 1;
    while let Some(next) = requests.get(length)
        && let Some(spec) = next.spec.filter(|spec| key_of(spec, args_of(next)) == Some(key))
        // The same request again is another caller's.
        && requests[..length].iter().all(|earlier| args_of(earlier) != args_of(next))
    {
        (cx.group.reads, length) = (cx.group.reads.or(reads_of(spec)), length + 1);
    }
    length
}

/// Answers the run of plain hits with which `requests` begin, and counts it. Its checks and its books are done once.
#[inline]
fn take_shortcuts(cx: &mut Context<'_>, requests: &[Request], all_args: Args<'_>) -> usize {
    let Some((spec, shortcut)) = requests[0].spec.and_then(|spec| Some((spec, spec.shortcut?))) else {
        return 0;
    };
    // For a user who may use every key, only a cluster makes admission depend on the key. A hit never waits.
    let (first, in_cluster) = (&all_args[requests[0].args.clone()], cx.server.cluster.get().is_some());
    if !(first.len() == 2
        && is_quick(cx, spec)
        && dispatch::is_bare(cx)
        && cx.is_unrestricted()
        && admit(cx, spec, first).is_ok())
    {
        return 0;
    }
    let is_answered = |request: &&Request| match (&all_args[request.args.clone()], request.hash) {
        (args @ [_, key], Some(hash)) => {
            request.spec.is_some_and(|own| own.id == spec.id)
                && cx.out.len() < MAX_UNSENT_BYTES
                && (!in_cluster || routing::route(cx, spec, args).is_ok())
                && shortcut(cx, key, hash)
        }
        _ => false,
    };
    let hits = requests.iter().take_while(is_answered).count();
    cx.session.last_command = Some(spec);
    cx.session.command_number += hits as u64;
    cx.worker.tally.add(CommandStat::Calls.of(spec), hits as u64);
    cx.worker.count(Stat::Commands, hits);
    hits
}

/// Whether a command is not worth timing by itself.
#[inline]
pub fn is_quick(cx: &Context<'_>, spec: &Spec) -> bool {
    spec.flags.intersects(Flags::FAST | Flags::QUICK)
        && cx.worker.settings.slowlog_threshold_us as u64 >= PRECISE_TIMING_US
}

/// Records a command if it took long enough.
#[inline]
pub fn note_duration(cx: &Context<'_>, spec: &Spec, args: Args<'_>, micros: u64) {
    let settings = &cx.worker.settings;
    if micros >= settings.slowlog_threshold_us as u64 && !spec.flags.contains(Flags::SKIP_SLOWLOG) {
        cx.server.slow_log.add(
            &cx.session.client,
            &spec.redacted(args),
            cx.keyspace.unix_ms(),
            micros,
            settings,
        );
    }
    if settings.latency_threshold_ms > 0 && micros / 1000 >= settings.latency_threshold_ms {
        let kind = if spec.flags.contains(Flags::FAST) { "fast-command" } else { "command" };
        cx.server.slow_log.add_spike(kind, cx.keyspace.unix_ms(), micros);
    }
}

/// Charges the time since the clock was last read to `calls` calls of a command.
#[inline]
fn time_run(cx: &mut Context<'_>, spec: &Spec, args: Args<'_>, calls: u64) {
    let started = cx.keyspace.now();
    let now = cx.server.clock.after(started);
    cx.keyspace.set_time(now);
    let micros = now.monotonic_us - started.monotonic_us;
    cx.worker.tally.add(CommandStat::Micros.of(spec), micros);
    cx.server.stats.latencies.record(cx.worker.index, spec, micros, calls);
    if cx.session.wait.is_none() {
        note_duration(cx, spec, args, micros / calls);
    }
}
