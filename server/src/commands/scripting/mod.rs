//! `EVAL` and `SCRIPT`.

pub mod parallel;
pub mod run;

use std::sync::Arc;

use herdless_lua::{Digest, Script};

use self::parallel::Confinement;
use self::run::{Access, keep_sandbox, run};
use super::databases::is_flush_mode;
use crate::exec::args::not_below;
use crate::exec::stats::CommandStat;
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, KeySpec, Outcome, dispatch};
use crate::services::scripts::busy;

const NO_SCRIPT: Error = Error::new("NOSCRIPT No matching script. Please use EVAL.");

const RUNS: Flags =
    flags!(NO_SCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS | WHOLE_KEYSPACE | RUNS_SCRIPT);
const EVAL: Flags = RUNS.union(Flags::MAY_REPLICATE);
const EVAL_RO: Flags = RUNS.union(Flags::READONLY);
const WRITTEN: &[KeySpec] = &[key!(count at 2 by 1: RW | ACCESS | UPDATE)];
const READ: &[KeySpec] = &[key!(count at 2 by 1: RO | ACCESS)];
const BY_SOURCE: &str = "script numkeys [key [key ...]] [arg [arg ...]]";
const BY_DIGEST: &str = "sha1 numkeys [key [key ...]] [arg [arg ...]]";
const ON_ALL_NODES: &str = "request_policy:all_nodes response_policy:all_succeeded";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "scripting", category: Category::SCRIPTING, commands: &[
    Command::new("eval", -3, |cx, args| eval(cx, args, By::Source, Access::ReadWrite), EVAL, WRITTEN)
        .doc(BY_SOURCE, "Runs a Lua script at one instant."),
    Command::new("eval_ro", -3, |cx, args| eval(cx, args, By::Source, Access::ReadOnly), EVAL_RO, READ)
        .doc(BY_SOURCE, "Runs a Lua script that may not write."),
    Command::new("evalsha", -3, |cx, args| eval(cx, args, By::Digest, Access::ReadWrite), EVAL, WRITTEN)
        .doc(BY_DIGEST, "Runs a cached script."),
    Command::new("evalsha_ro", -3, |cx, args| eval(cx, args, By::Digest, Access::ReadOnly), EVAL_RO, READ)
        .doc(BY_DIGEST, "Runs a cached script that may not write."),
    Command::container("script", "Manages scripts.", &[
        Command::new("script|exists", -3, exists, flags!(NO_SCRIPT), &[])
            .doc("sha1 [sha1 ...]", "Says which scripts are cached.")
            .tips("request_policy:all_shards response_policy:agg_logical_and"),
        Command::new("script|flush", -2, flush, flags!(NO_SCRIPT), &[])
            .doc("[ASYNC | SYNC]", "Empties the cache of scripts.").tips(ON_ALL_NODES),
        Command::new("script|kill", 2, kill, flags!(NO_SCRIPT | ALLOW_BUSY), &[])
            .doc("", "Ends the busy script, unless it has written.")
            .tips("request_policy:all_shards response_policy:one_succeeded"),
        Command::new("script|load", 3, load, flags!(NO_SCRIPT | STALE), &[])
            .doc("script", "Caches a script until SCRIPT FLUSH, and returns its SHA-1.").tips(ON_ALL_NODES),
        Command::help("script|help"),
    ]),
]};

/// How a request names its script.
enum By {
    Source,
    Digest,
}

fn eval(cx: &mut Context<'_>, args: Args<'_>, by: By, access: Access) -> Outcome {
    // Monitors see the script before its commands.
    if cx.server.monitors.are_listening() {
        dispatch::show_to_monitors(cx, cx.server.commands.resolve(args)?, args);
    }
    if matches!(by, By::Digest) && Digest::parse(args[1]).is_none() {
        return Err(NO_SCRIPT);
    }
    let count = not_below(0, args[2], "ERR Number of keys can't be negative")?;
    let (keys, arguments) =
        args[3..].split_at_checked(count).ok_or("ERR Number of keys can't be greater than number of args")?;
    let script = match by {
        By::Source => cx.server.scripts.by_source(args[1])?,
        By::Digest => cx.server.scripts.by_digest(args[1]).ok_or(NO_SCRIPT)?,
    };
    let ended = loop {
        if (cx.worker.is_alone() || Confinement::suits(keys))
            && let Some(ended) = run(cx, &script, keys, arguments, access)?
        {
            break ended;
        }
        if !parallel::widen(cx, args)? {
            return Ok(());
        }
    };
    match ended {
        Ok(()) => Ok(()),
        Err(failure) if failure.from_command => {
            // The command has counted this error already.
            cx.worker.tally.add(CommandStat::Failed.of(cx.server.commands.resolve(args)?), 1);
            cx.out.error(failure.text);
            Ok(())
        }
        Err(failure) => Err(failure.text.into()),
    }
}

fn load(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let cached = cx.server.scripts.cache.lock().get(&Digest::of(args[2]));
    let script = cached.map_or_else(|| Script::compile(args[2]).map(Arc::new), Ok)?;
    cx.out.bulk(script.digest.0);
    cx.server.scripts.cache.lock().add_loaded(script);
    Ok(())
}

fn exists(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let cache = cx.server.scripts.cache.lock();
    cx.out.array(args.len() - 2);
    for digest in &args[2..] {
        cx.out.flag(Digest::parse(digest).is_some_and(|digest| cache.contains(&digest)));
    }
    Ok(())
}

fn flush(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if !is_flush_mode(&args[2..]) {
        return Err("ERR SCRIPT FLUSH only support SYNC|ASYNC option".into());
    }
    cx.server.scripts.cache.lock().clear();
    keep_sandbox(cx, None);
    cx.ok()
}

fn kill(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    busy::kill(&cx.server.scripts)?;
    cx.ok()
}
