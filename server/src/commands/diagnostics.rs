//! What tools ask a server: its time and role, its slow commands, and a live feed.

use herdless_protocol::parse_integer;

use super::{latency, memory};
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, Origin, Outcome};

const SLOWLOG: Flags = flags!(ADMIN | LOADING | STALE);

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", category: Category::empty(), commands: &[
    Command::new("time", 1, time, flags!(LOADING | STALE | FAST), &[])
        .doc("", "Gives the server's Unix time.").tips("nondeterministic_output"),
    Command::new("monitor", 1, monitor, SLOWLOG.union(Flags::NO_SCRIPT), &[]).doc("", "Streams every command that the server runs."),
    Command::container("slowlog", "Shows slow commands.", &[
        Command::new("slowlog|get", -2, slowlog_get, SLOWLOG, &[])
            .doc("[count]", "Gives the latest slow commands.").tips("request_policy:all_nodes nondeterministic_output"),
        Command::new("slowlog|len", 2, slowlog_len, SLOWLOG, &[])
            .doc("", "Counts the slow commands.").tips("request_policy:all_nodes response_policy:agg_sum nondeterministic_output"),
        Command::new("slowlog|reset", 2, slowlog_reset, SLOWLOG, &[])
            .doc("", "Forgets the slow commands.").tips("request_policy:all_nodes response_policy:all_succeeded"),
        Command::help("slowlog|help"),
    ]),
    latency::LATENCY,
    memory::MEMORY,
    Command::container("module", "Describes modules.", &[
        Command::new("module|list", 2, module_list, flags!(ADMIN | NO_SCRIPT), &[])
            .doc("", "Gives an empty list, since there are no modules.").tips("nondeterministic_output_order"),
        Command::help("module|help"),
    ]),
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

fn module_list(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.array(0);
    Ok(())
}
