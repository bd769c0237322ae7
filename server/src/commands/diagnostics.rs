//! What tools ask a server: its time and role, its slow commands, and a live feed.

use herdless_protocol::parse_integer;

use super::objects;
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, Origin, Outcome};

const SLOWLOG: Flags = flags!(ADMIN | LOADING | STALE);
const LATENCY: Flags = SLOWLOG.union(Flags::NO_SCRIPT);
const PER_NODE: &str = "nondeterministic_output request_policy:all_nodes response_policy:special";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", category: Category::empty(), commands: &[
    Command::new("time", 1, time, flags!(LOADING | STALE | FAST), &[])
        .doc("", "Gives the server's Unix time.").tips("nondeterministic_output"),
    Command::new("monitor", 1, monitor, LATENCY, &[]).doc("", "Streams every command that the server runs."),
    Command::container("slowlog", "Shows slow commands.", &[
        Command::new("slowlog|get", -2, slowlog_get, SLOWLOG, &[])
            .doc("[count]", "Gives the latest slow commands.").tips("request_policy:all_nodes nondeterministic_output"),
        Command::new("slowlog|len", 2, slowlog_len, SLOWLOG, &[])
            .doc("", "Counts the slow commands.").tips("request_policy:all_nodes response_policy:agg_sum nondeterministic_output"),
        Command::new("slowlog|reset", 2, slowlog_reset, SLOWLOG, &[])
            .doc("", "Forgets the slow commands.").tips("request_policy:all_nodes response_policy:all_succeeded"),
        Command::help("slowlog|help"),
    ]),
    Command::container("latency", "Shows latency spikes.", &[
        Command::new("latency|latest", 2, latency_latest, LATENCY, &[]).doc("", "Gives the latest spike of each kind.").tips(PER_NODE),
        Command::new("latency|history", 3, latency_history, LATENCY, &[]).doc("event", "Gives the recent spikes of one kind.").tips(PER_NODE),
        Command::new("latency|reset", -2, latency_reset, LATENCY, &[])
            .doc("[event ...]", "Forgets spikes.").tips("request_policy:all_nodes response_policy:agg_sum"),
        Command::help("latency|help"),
    ]),
    objects::MEMORY,
]};

fn time(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let micros = cx.keyspace.now().unix_us;
    cx.out.bulks([micros / 1_000_000, micros % 1_000_000].map(|part| part.to_string()));
    Ok(())
}

fn monitor(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if cx.origin != Origin::Client {
        return Err("ERR MONITOR isn't allowed for DENY BLOCKING client".into());
    }
    if !cx.session.monitor {
        cx.out.ok();
    }
    cx.session.monitor = true;
    cx.server.monitors.set(&cx.session.client, true);
    Ok(())
}

fn slowlog_get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count = match &args[2..] {
        [] => 10,
        [count] => parse_integer(count)
            .filter(|count| *count >= -1)
            .ok_or("ERR count should be greater than or equal to -1")? as usize,
        _ => return Err(Error::subcommand_syntax(args)),
    };
    let commands = &cx.server.slow_log.commands.lock().1;
    cx.out.array(commands.len().min(count));
    for command in commands.iter().take(count) {
        cx.out.array(6);
        cx.out.int(command.id);
        cx.out.int(command.unix_seconds);
        cx.out.int(command.micros as i64);
        cx.out.bulks(&command.args);
        cx.out.bulk(&command.peer);
        cx.out.bulk(&command.client_name);
    }
    Ok(())
}

fn slowlog_len(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.count(cx.server.slow_log.commands.lock().1.len());
    Ok(())
}

fn slowlog_reset(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.server.slow_log.commands.lock().1.clear();
    cx.ok()
}

fn latency_latest(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let all = cx.server.slow_log.spikes.lock();
    cx.out.array(all.len());
    for (kind, spikes) in &*all {
        let (second, ms) = spikes.recent.back().copied().unwrap_or_default();
        cx.out.array(4);
        cx.out.bulk(kind);
        [second, ms, spikes.worst_ms].into_iter().for_each(|number| cx.out.int(number));
    }
    Ok(())
}

fn latency_history(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let all = cx.server.slow_log.spikes.lock();
    let wanted = all.iter().filter(|(kind, _)| kind.as_bytes() == args[2]);
    cx.out.array_of(wanted.flat_map(|(_, spikes)| &spikes.recent), |out, (second, ms)| {
        out.array(2);
        out.int(*second);
        out.int(*ms);
    });
    Ok(())
}

fn latency_reset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut all = cx.server.slow_log.spikes.lock();
    let before = all.len();
    all.retain(|kind, _| args.len() > 2 && !args[2..].contains(&kind.as_bytes()));
    cx.out.count(before - all.len());
    Ok(())
}
