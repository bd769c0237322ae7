//! `LATENCY`, and the percentiles of `INFO`.

use std::collections::BTreeMap;

use super::report::Report;
use crate::exec::stats::CommandStat;
use crate::exec::{Args, Command, Context, Flags, Outcome, Spec};

const FLAGS: Flags = flags!(ADMIN | LOADING | STALE | NO_SCRIPT);
const PER_NODE: &str = "nondeterministic_output request_policy:all_nodes response_policy:special";

#[rustfmt::skip]
pub const LATENCY: Command = Command::container("latency", "Shows how long commands take.", &[
    Command::new("latency|latest", 2, latest, FLAGS, &[]).doc("", "Gives the latest spike of each kind.").tips(PER_NODE),
    Command::new("latency|history", 3, history, FLAGS, &[]).doc("event", "Gives the recent spikes of one kind.").tips(PER_NODE),
    Command::new("latency|reset", -2, reset, FLAGS, &[])
        .doc("[event ...]", "Forgets spikes.").tips("request_policy:all_nodes response_policy:agg_sum"),
    Command::new("latency|histogram", -2, histogram, FLAGS, &[])
        .doc("[command ...]", "Counts each command's calls that took up to 1, 2, 4 and so on microseconds.").tips(PER_NODE),
    Command::new("latency|doctor", 2, doctor, FLAGS, &[]).doc("", "Describes the spikes in words.").tips(PER_NODE),
    Command::help("latency|help"),
]);

fn latest(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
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

fn history(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let all = cx.server.slow_log.spikes.lock();
    let wanted = all.iter().filter(|(kind, _)| kind.as_bytes() == args[2]);
    cx.out.array_of(wanted.flat_map(|(_, spikes)| &spikes.recent), |out, (second, ms)| {
        out.array(2);
        out.int(*second);
        out.int(*ms);
    });
    Ok(())
}

fn reset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut all = cx.server.slow_log.spikes.lock();
    let before = all.len();
    all.retain(|kind, _| args.len() > 2 && !args[2..].contains(&kind.as_bytes()));
    cx.out.count(before - all.len());
    Ok(())
}

/// Each command that has been called, with its times and the calls that took no longer.
fn distributions(
    cx: &Context<'_>,
    is_wanted: impl Fn(&Spec) -> bool,
) -> Vec<(&'static str, Vec<(u64, u64)>)> {
    let (stats, is_shown) = (&cx.server.stats, cx.worker.settings.shows_latencies);
    let totals = stats.counters.totals();
    let calls = |spec: &Spec| totals[CommandStat::Calls.of(spec)];
    let called = cx.server.commands.all().filter(|spec| is_shown && calls(spec) > 0 && is_wanted(spec));
    called.map(|spec| (spec.name, stats.latencies.of(spec, calls(spec)))).collect()
}

fn histogram(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let is_asked = |name: &str| args[2..].iter().any(|asked| asked.eq_ignore_ascii_case(name.as_bytes()));
    let all = distributions(cx, |spec| {
        args.len() == 2
            || is_asked(spec.name)
            || spec.name.split_once('|').is_some_and(|(container, _)| is_asked(container))
    });
    cx.out.map(all.len());
    for (name, times) in all {
        let mut coarse = BTreeMap::new();
        coarse.extend(times.iter().map(|(micros, calls)| (micros.next_power_of_two(), *calls)));
        cx.out.named(name).map(2);
        cx.out.named("calls").int(times.last().map_or(0, |(_, calls)| *calls as i64));
        cx.out.named("histogram_usec").map(coarse.len());
        coarse.into_iter().flat_map(<[u64; 2]>::from).for_each(|number| cx.out.int(number as i64));
    }
    Ok(())
}

/// The section of `INFO`.
pub fn report(cx: &mut Context<'_>, report: &mut Report) {
    let percentiles = &cx.worker.settings.percentiles;
    for (name, times) in distributions(cx, |_| !percentiles.is_empty()) {
        let all = times.last().map_or(0, |(_, calls)| *calls) as f64;
        let show = |percentile: &f64| {
            let reached = times.iter().find(|(_, calls)| *calls as f64 * 100.0 >= all * percentile);
            format!("p{percentile}={}.000", reached.map_or(0, |(micros, _)| *micros))
        };
        report.field(
            format_args!("latency_percentiles_usec_{name}"),
            Vec::from_iter(percentiles.iter().map(show)).join(","),
        );
    }
}

fn doctor(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (all, threshold) =
        (cx.server.slow_log.spikes.lock().clone(), cx.worker.settings.latency_threshold_ms);
    let mut text = match (all.len(), threshold) {
        (0, 0) => {
            "Spikes are not being recorded. To start, use CONFIG SET latency-monitor-threshold <ms>.\n".into()
        }
        (0, _) => format!("No command has taken {threshold} ms or more.\n"),
        _ => String::new(),
    };
    for (kind, spikes) in all {
        let (count, sum) = (spikes.recent.len() as i64, spikes.recent.iter().map(|(_, ms)| ms).sum::<i64>());
        let advice = match kind {
            "command" => "SLOWLOG GET names the commands.",
            _ => {
                "Such commands do little, so they have waited: for a slow one, for a core or for swapped memory."
            }
        };
        text += &format!(
            "{kind}: {count} spikes, {} ms on average and {} ms at worst. {advice}\n",
            sum / count.max(1),
            spikes.worst_ms
        );
    }
    cx.out.verbatim(b"txt", text);
    Ok(())
}
