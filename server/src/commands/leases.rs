//! `XGET`, `LEASE`, and the commands that answer a lease or invalidate a key.

use std::ops::RangeInclusive;

use herdless_protocol::{parse_double, parse_integer};
use herdless_store::{EarlyRefresh, Fill, LeaseTerms, Policy, Reader, Release, TagList, Token};

use crate::exec::advice::{LeaseNews, watch_lease};
use crate::exec::args::keyword;
use crate::exec::wait::lease;
use crate::exec::wait::lease::state_name;
use crate::exec::{Args, Category, Command, Context, Error, Family, KeySpec, Outcome, admission};

/// About 285,000 years, so that no sum of durations overflows and JavaScript can hold each.
const MAX_DURATION_MS: i64 = 1 << 53;
const READ: &[KeySpec] = &[key!(1: RW | ACCESS | UPDATE)];
const ANSWERED: &[KeySpec] = &[key!(1: RW | UPDATE)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "stampede", category: Category::STAMPEDE.union(Category::STRING), commands: &[
    Command::new("xget", -2, xget, flags!(WRITE | FAST | LEASE_TRAFFIC), READ)
        .shortcut(|cx, key, hash| cx.keyspace.acquire_fast(key, hash, Some(EarlyRefresh::default()), |verdict, entry| lease::write_fresh(cx.out, verdict, entry)))
        .doc("key [POLICY <XFETCH | LINEAR | RATE | NONE>] [BETA beta] [AFTER fraction] [FOR ms] [BOUND] [WITHTAGS]",
             "Gets a value, stale if need be, with a hint that picks one caller to refresh it."),
    Command::new("lease", -2, take_lease, flags!(WRITE | BLOCKING | QUICK | LEASE_TRAFFIC | AWAITS_LOAD), READ)
        .doc("key [WAIT ms] [STALE] [FOR ms] [BOUND] [WITHTAGS]", "Gets a current value, or the lease to load it, or waits for its holder."),
    Command::new("xset", -3, |cx, args| fill(cx, args[1], Some(args[2]), &args[3..]), flags!(WRITE | DENY_OOM | FAST | LEASE_TRAFFIC), ANSWERED)
        .doc("key value [TOKEN token] [EX seconds | PX ms] [GRACE ms] [IFERROR ms] [JITTER fraction] [TAGS numtags tag [tag ...]]",
             "Stores a value with its stale windows and tags, unless its token is void."),
    Command::new("xsetnil", -2, |cx, args| fill(cx, args[1], None, &args[2..]), flags!(WRITE | DENY_OOM | FAST | LEASE_TRAFFIC), ANSWERED)
        .doc("key [TOKEN token] [EX seconds | PX ms] [GRACE ms] [IFERROR ms] [JITTER fraction] [TAGS numtags tag [tag ...]]",
             "Caches \"not found\", as XSET would a value."),
    Command::new("xrenew", -3, xrenew, flags!(WRITE | FAST | LEASE_TRAFFIC), ANSWERED)
        .doc("key token [FOR ms]", "Restarts the clock of an open lease."),
    Command::new("xrelease", -3, xrelease, flags!(WRITE | FAST | LEASE_TRAFFIC), ANSWERED)
        .doc("key token [FAILED | BYPASS ms]", "Gives up a lease without a value."),
    Command::new("xstale", -2, xstale, flags!(WRITE | FAST), ANSWERED)
        .doc("key [GRACE ms]", "Expires a value now, leaving it to be served stale."),
    Command::new("xinspect", 2, xinspect, flags!(READONLY | FAST), &[key!(1: RO)])
        .doc("key", "Shows a key's freshness, lease, waiters, failures and rule.").tips("nondeterministic_output"),
]};

/// Calls `read` with each option's name. It says whether it knows the option, and takes its value if it has one.
fn each_option<'a>(
    words: Args<'a>,
    mut read: impl FnMut(&[u8], &mut Value<'a, '_>) -> Outcome<bool>,
) -> Outcome {
    let mut rest = words.iter();
    let mut seen = smallvec::SmallVec::<[&[u8]; 6]>::new();
    while let Some(word) = rest.next() {
        let name = keyword(word);
        if seen.iter().any(|earlier| earlier.eq_ignore_ascii_case(word)) {
            return Err(Error::quoting("ERR ", &name, " is given twice"));
        }
        if !read(&name, &mut Value { name: &name, rest: &mut rest })? {
            return Err(Error::quoting("ERR unknown option '", word, "'"));
        }
        seen.push(word);
    }
    Ok(())
}

/// The value of an option, read in a way whose error names the option.
struct Value<'a, 'r> {
    name: &'r [u8],
    rest: &'r mut std::slice::Iter<'a, &'a [u8]>,
}

impl<'a> Value<'a, '_> {
    fn read<T>(
        &mut self,
        parse: impl FnOnce(&[u8]) -> Option<T>,
        wanted: impl FnOnce() -> String,
    ) -> Outcome<T> {
        let parsed = self.rest.next().and_then(|word| parse(word));
        parsed.ok_or_else(|| Error::quoting("ERR ", self.name, &format!(" must be {}", wanted())))
    }

    fn whole(&mut self, range: RangeInclusive<i64>) -> Outcome<i64> {
        let wanted = || format!("a whole number from {} to {}", range.start(), range.end());
        self.read(|word| parse_integer(word).filter(|number| range.contains(number)), wanted)
    }

    fn window(&mut self) -> Outcome<i64> {
        self.whole(0..=MAX_DURATION_MS)
    }

    fn lease_length(&mut self, least: i64, cx: &Context<'_>) -> Outcome<u64> {
        self.whole(least..=cx.worker.settings.max_lease_ms as i64).map(|ms| ms as u64)
    }

    /// A count, and that many tags.
    fn tags(&mut self) -> Outcome<TagList<'a>> {
        let count = |word: &[u8]| usize::try_from(parse_integer(word)?).ok();
        let count = self.read(count, || "followed by the number of tags, and then by the tags".into())?;
        let split = self.rest.as_slice().split_at_checked(count);
        let (names, rest) = split.ok_or("ERR TAGS is followed by fewer tags than its number")?;
        *self.rest = rest.iter();
        TagList::new(names).map_err(|error| format!("ERR {error}").into())
    }

    fn fraction(&mut self) -> Outcome<f64> {
        let fraction = |word: &[u8]| parse_double(word).filter(|number| (0.0..=1.0).contains(number));
        self.read(fraction, || "a number from 0 to 1".into())
    }
}

fn token(word: &[u8]) -> Outcome<Token> {
    let digits = str::from_utf8(word).ok().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    digits
        .and_then(|text| text.parse().ok())
        .ok_or(Error::new("ERR TOKEN must be the decimal number that came with 'refresh'"))
}

fn policy(word: &[u8]) -> Option<Policy> {
    match &*keyword(word) {
        b"XFETCH" => Some(Policy::XFetch),
        b"LINEAR" => Some(Policy::Linear),
        b"RATE" => Some(Policy::Rate),
        b"NONE" => Some(Policy::None),
        _ => None,
    }
}

/// Reads the options that `XGET` and `LEASE` share, and passes on the others. The flag is `WITHTAGS`.
#[inline]
fn lease_terms<'a>(
    cx: &mut Context<'_>,
    words: Args<'a>,
    mut other: impl FnMut(&Context<'_>, &[u8], &mut Value<'a, '_>) -> Outcome<bool>,
) -> Outcome<(LeaseTerms, bool)> {
    let mut with_tags = false;
    let mut terms = LeaseTerms { length_ms: cx.worker.settings.lease_ms, bound_to: None };
    each_option(words, |name, value| {
        match name {
            b"FOR" => terms.length_ms = value.lease_length(1, cx)?,
            b"BOUND" => terms.bound_to = Some(cx.session.client.id),
            b"WITHTAGS" => with_tags = true,
            _ => return other(cx, name, value),
        }
        Ok(true)
    })?;
    cx.session.has_bound_leases |= terms.bound_to.is_some();
    Ok((terms, with_tags))
}

fn xget(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() == 2 && lease::read_fresh(cx, args[1], Some(EarlyRefresh::default())) {
        return Ok(());
    }
    xget_in_full(cx, args)
}

#[inline(never)]
fn xget_in_full(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut early = EarlyRefresh::default();
    let beta = |word: &[u8]| parse_double(word).filter(|beta| beta.is_finite() && *beta >= 0.0);
    let (terms, with_tags) = lease_terms(cx, &args[2..], |_, name, value| {
        match name {
            b"POLICY" => early.policy = value.read(policy, || "xfetch, linear, rate or none".into())?,
            b"BETA" => early.beta = value.read(beta, || "a number, 0 or more".into())?,
            b"AFTER" => early.after = value.fraction()?,
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    if !with_tags && lease::read_fresh(cx, args[1], Some(early)) {
        return Ok(());
    }
    lease::read_protected(cx, args[1], Reader::Eager(terms, early), 0, with_tags)
}

fn take_lease(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (mut wait_ms, mut stale) = (0, false);
    let (terms, with_tags) = lease_terms(cx, &args[2..], |cx, name, value| {
        match name {
            b"WAIT" => wait_ms = value.lease_length(0, cx)?,
            b"STALE" => stale = true,
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    if !with_tags && lease::read_fresh(cx, args[1], None) {
        return Ok(());
    }
    lease::read_protected(cx, args[1], Reader::Strict { terms, stale }, wait_ms, with_tags)
}

fn fill(cx: &mut Context<'_>, key: &[u8], value: Option<&[u8]>, options: Args<'_>) -> Outcome {
    let (mut fill, mut tags) = (Fill { value, ..Fill::default() }, TagList::default());
    each_option(options, |name, value| {
        match name {
            b"TOKEN" => fill.token = Some(token(value.rest.next().copied().unwrap_or_default())?),
            b"EX" | b"PX" if fill.ttl.is_some() => return Err("ERR EX and PX exclude each other".into()),
            b"EX" => fill.ttl = Some(value.whole(1..=MAX_DURATION_MS / 1000)? * 1000),
            b"PX" => fill.ttl = Some(value.whole(1..=MAX_DURATION_MS)?),
            b"GRACE" => fill.grace = Some(value.window()?),
            b"IFERROR" => fill.if_error = value.window()?,
            b"JITTER" => fill.jitter = value.fraction()?,
            b"TAGS" => tags = value.tags()?,
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    if fill.token.is_none() {
        // Without a token it is an ordinary write.
        admission::check_durability(cx)?;
        cx.session.has_written = true;
    }
    let mut locked = cx.keyspace.key(key);
    let hash = locked.hash();
    cx.out.flag(locked.fill(fill, &tags));
    if let Some(load) = cx.keyspace.take_finished_load(hash).filter(|_| fill.token.is_some()) {
        watch_lease(cx, key, LeaseNews::Filled { load_us: load.load_us, saved: load.saved });
    }
    Ok(())
}

fn xrenew(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (token, mut length_ms) = (token(args[2])?, None);
    each_option(&args[3..], |name, value| {
        length_ms = (name == b"FOR").then(|| value.lease_length(1, cx)).transpose()?;
        Ok(length_ms.is_some())
    })?;
    cx.out.flag(cx.keyspace.key(args[1]).renew(token, length_ms));
    Ok(())
}

fn xrelease(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (token, mut release) = (token(args[2])?, Release::Plain);
    each_option(&args[3..], |name, value| {
        match name {
            b"FAILED" | b"BYPASS" if release != Release::Plain => {
                return Err("ERR FAILED and BYPASS exclude each other".into());
            }
            b"FAILED" => release = Release::Failed,
            b"BYPASS" => release = Release::Bypass(value.lease_length(1, cx)?),
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    cx.out.flag(cx.keyspace.key(args[1]).release(token, release));
    Ok(())
}

fn xstale(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut grace = None;
    each_option(&args[2..], |name, value| {
        grace = (name == b"GRACE").then(|| value.window()).transpose()?;
        Ok(grace.is_some())
    })?;
    cx.out.flag(cx.keyspace.key(args[1]).make_stale(grace)?);
    Ok(())
}

fn xinspect(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let key = cx.keyspace.key(args[1]).describe()?;
    let numbers = [
        ("fresh-ms", key.fresh_left),
        ("grace-ms", key.grace_left),
        ("iferror-ms", key.if_error_left),
        ("delta-ms", key.delta as i64),
        ("lease-ms", key.lease_left as i64),
        ("waiters", key.waiters as i64),
        ("failures", i64::from(key.failures)),
        ("backoff-ms", key.backoff_left as i64),
        ("bypass-ms", key.bypass_left as i64),
    ];
    cx.out.map(numbers.len() + 2);
    cx.out.named("state").bulk(state_name(key.state));
    cx.out.named_ints(numbers);
    cx.out.named("rule").bulk_or_nil(key.rule.as_ref().map(|rule| rule.pattern.as_bytes()));
    Ok(())
}
