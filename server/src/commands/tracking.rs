//! The subcommands of `CLIENT` for client-side caching.

use std::collections::BTreeSet;
use std::ops::Bound;

use crate::exec::args::{integer, keyword};
use crate::exec::{Args, Context, Error, Outcome, args};
use crate::shared::tracking::{Tracking, TrackingMode, redirect_number};

pub fn tracking(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let [mut broadcast, mut opt_in, mut opt_out, mut no_loop] = [false; 4];
    let (mut redirect, mut prefixes, mut options) = (None, Vec::new(), args[3..].iter());
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"REDIRECT" if redirect.is_some() && options.len() > 0 => {
                return Err("ERR A client can only redirect to a single other client".into());
            }
            b"REDIRECT" => {
                let target = cx.server.clients.get(integer(args::value(&mut options)?)? as u64);
                redirect = Some(target.ok_or("ERR The client ID you want redirect to does not exist")?.id);
            }
            b"PREFIX" => prefixes.push(args::value(&mut options)?),
            b"BCAST" => broadcast = true,
            b"OPTIN" => opt_in = true,
            b"OPTOUT" => opt_out = true,
            b"NOLOOP" => no_loop = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    let tracking = if args::choice(args[2], b"ON", b"OFF")? {
        if !broadcast && !prefixes.is_empty() {
            return Err("ERR PREFIX option requires BCAST mode to be enabled".into());
        }
        let mode = choose_mode(cx.session.tracking, broadcast, opt_in, opt_out)?;
        let old = cx.session.client.tracking.lock().as_ref().map(|old| old.prefixes.clone());
        let mut all = add_prefixes(old.unwrap_or_default(), &prefixes)?;
        all.extend((broadcast && prefixes.is_empty()).then(Box::default));
        Some(Tracking { mode, redirect, redirect_broken: false, no_loop, prefixes: all })
    } else {
        None
    };
    cx.set_tracking(tracking);
    cx.ok()
}

fn choose_mode(old: TrackingMode, broadcast: bool, opt_in: bool, opt_out: bool) -> Outcome<TrackingMode> {
    use TrackingMode::*;
    let switching = |what: &str| {
        let how = "before disabling tracking for this client, and then re-enabling it with a different mode.";
        Err(format!("ERR You can't switch {what} {how}").into())
    };
    match (old, broadcast, opt_in, opt_out) {
        (Broadcast, false, ..) | (All | OptIn | OptOut, true, ..) => switching("BCAST mode on/off"),
        (_, true, false, false) => Ok(Broadcast),
        (_, true, ..) => Err("ERR OPTIN and OPTOUT are not compatible with BCAST".into()),
        (.., true, true) => Err("ERR You can't use both OPTIN and OPTOUT".into()),
        (OptOut, _, true, _) | (OptIn, .., true) => switching("OPTIN/OPTOUT mode"),
        (.., true, _) => Ok(OptIn),
        (.., true) => Ok(OptOut),
        _ => Ok(All),
    }
}

fn add_prefixes(mut all: BTreeSet<Box<[u8]>>, new: &[&[u8]]) -> Outcome<BTreeSet<Box<[u8]>>> {
    let old = all.clone();
    for prefix in new {
        // Among prefixes that do not overlap, only a neighbour can overlap a new one.
        let before = all.range::<[u8], _>((Bound::Unbounded, Bound::Included(*prefix))).next_back();
        let after = all.range::<[u8], _>((Bound::Included(*prefix), Bound::Unbounded)).next();
        if let Some(other) = before
            .filter(|other| prefix.starts_with(other))
            .or(after.filter(|other| other.starts_with(prefix)))
        {
            let (first, relation, second): (&[u8], &[u8], &[u8]) = if old.contains(other) {
                (prefix, b"an existing", other)
            } else {
                (other, b"another provided", prefix)
            };
            let end = b"'. Prefixes for a single client must not overlap.";
            return Err([b"ERR Prefix '", first, b"' overlaps with ", relation, b" prefix '", second, end]
                .concat()
                .into());
        }
        all.insert(Box::from(*prefix));
    }
    Ok(all)
}

pub fn caching(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let only_valid = |word, mode| {
        format!("ERR CLIENT CACHING {word} is only valid when tracking is enabled in {mode} mode.").into()
    };
    if cx.session.tracking == TrackingMode::Off {
        return Err("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled".into());
    }
    match (args::choice(args[2], b"YES", b"NO")?, cx.session.tracking) {
        (true, TrackingMode::OptIn) | (false, TrackingMode::OptOut) => cx.session.caching_exception = true,
        (true, _) => return Err(only_valid("YES", "OPTIN")),
        (false, _) => return Err(only_valid("NO", "OPTOUT")),
    }
    cx.ok()
}

pub fn getredir(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.int(redirect_number(cx.session.client.tracking.lock().as_ref()));
    Ok(())
}

pub fn trackinginfo(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (tracking, mode, exception) =
        (cx.session.client.tracking.lock().clone(), cx.session.tracking, cx.session.caching_exception);
    let flags = [
        ("off", mode == TrackingMode::Off),
        ("on", mode != TrackingMode::Off),
        ("bcast", mode == TrackingMode::Broadcast),
        ("optin", mode == TrackingMode::OptIn),
        ("caching-yes", mode == TrackingMode::OptIn && exception),
        ("optout", mode == TrackingMode::OptOut),
        ("caching-no", mode == TrackingMode::OptOut && exception),
        ("noloop", tracking.as_ref().is_some_and(|tracking| tracking.no_loop)),
        ("broken_redirect", tracking.as_ref().is_some_and(|tracking| tracking.redirect_broken)),
    ];
    cx.out.map(3);
    cx.out.named("flags").set(flags.iter().filter(|(_, set)| *set).count());
    flags.iter().filter(|(_, set)| *set).for_each(|(name, _)| cx.out.bulk(name));
    cx.out.named_ints([("redirect", redirect_number(tracking.as_ref()))]);
    cx.out.named("prefixes").bulks(tracking.map(|tracking| tracking.prefixes).unwrap_or_default());
    Ok(())
}
