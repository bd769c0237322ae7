//! Rules, and the report of where protection is at work.

use std::sync::atomic::Ordering::Relaxed;

use herdless_protocol::Output;

use crate::config::Settings;
use crate::config::rule_words::{Word, parse_rule, spell, words};
use crate::exec::args::integer;
use crate::exec::wait::spreading::{Spreading, await_nodes};
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, Outcome};

const CHANGES: Flags = flags!(ADMIN | NO_SCRIPT | LOADING | STALE | WHOLE_KEYSPACE | AWAITS_NODES);
const EVERYWHERE: &str = "request_policy:all_nodes response_policy:all_succeeded";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "stampede", category: Category::STAMPEDE, commands: &[
    Command::container("xrule", "Manages the rules that protect keys by pattern.", &[
        Command::new("xrule|set", -3, set, CHANGES, &[])
            .doc("pattern [GRACE ms] [BUDGET n] [PROTECT ms [WAIT ms] [FENCE] [RECHECK] [MGET]] [COMPRESS] [FIRST]", "Adds a rule, or replaces the pattern's rule in place.").tips(EVERYWHERE),
        Command::new("xrule|del", 3, delete, CHANGES, &[]).doc("pattern", "Removes a rule.").tips(EVERYWHERE),
        Command::new("xrule|list", 2, list, flags!(ADMIN | LOADING | STALE), &[]).doc("", "Lists the rules, with counts of what each did."),
        Command::help("xrule|help"),
    ]),
    Command::new("xtop", -1, top, flags!(ADMIN | LOADING | STALE), &[])
        .doc("[count]", "Lists the keys with the most contention, and the loads that were saved.").tips("nondeterministic_output"),
]};

fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut settings = Settings::clone(&cx.worker.settings);
    let added = parse_rule(&args[2..]).and_then(|rule| {
        let words = spell(&rule);
        settings.set_rule(rule).and_then(|()| settings.check()).map(|()| words)
    });
    let words = added.map_err(|reason| format!("ERR {reason}"))?;
    cx.replace_settings(settings);
    match cx.server.cluster.get() {
        Some(member) => member.spread_rule(args[2], Some(words), await_nodes(cx, Spreading::Rule)),
        None => cx.out.ok(),
    }
    Ok(())
}

fn delete(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut settings = Settings::clone(&cx.worker.settings);
    settings.store.rules.retain(|rule| rule.pattern.as_bytes() != args[2]);
    let was_there = settings.store.rules.len() < cx.worker.settings.store.rules.len();
    cx.replace_settings(settings);
    match cx.server.cluster.get() {
        Some(member) => {
            member.spread_rule(args[2], None, await_nodes(cx, Spreading::RuleRemoval { was_there }))
        }
        None => cx.out.flag(was_there),
    }
    Ok(())
}

fn list(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let rules = &cx.worker.settings.store.rules;
    cx.out.array(rules.len());
    for rule in rules {
        let terms = words(rule);
        let (open, queued) = cx.server.store.budget_use(rule);
        let counts = rule.counts.with_names().map(|(name, count)| (name, count.load(Relaxed) as i64));
        cx.out.map(7 + terms.len() + counts.len());
        cx.out.bulk("pattern");
        cx.out.bulk(rule.pattern.as_bytes());
        for (name, word) in terms {
            cx.out.bulk(name);
            match word {
                Word::Number(number) => write_number(cx.out, number),
                Word::Flag(is_given) => cx.out.flag(is_given),
            }
        }
        cx.out.named_ints([("budget-used", open as i64), ("budget-queued", queued as i64)]);
        cx.out.named_ints(counts);
        cx.out.named_ints([("load-ms", rule.counts.mean_load_ms() as i64)]);
        cx.out.bulk("lease-ms");
        write_number(cx.out, rule.lease_ms());
        let (values, bytes) = rule.counts.compressed();
        cx.out.named_ints([("compressed-values", values as i64), ("bytes-saved", bytes as i64)]);
    }
    Ok(())
}

fn write_number(out: &mut Output, number: Option<u64>) {
    match number {
        Some(number) => out.int(number as i64),
        None => out.nil(),
    }
}

fn top(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count = match args {
        [_] => 10,
        [_, count] => usize::try_from(integer(count)?).map_err(|_| "ERR count must be 0 or more")?,
        _ => return Err(Error::wrong_arity("xtop")),
    };
    let mut rows = cx.server.store.contention();
    rows.truncate(count);
    cx.out.array(rows.len());
    for row in rows {
        let counts = [
            ("db", row.db as u64),
            ("leases", row.leases),
            ("contended", row.contended),
            ("saved", row.saved),
        ];
        cx.out.map(1 + counts.len());
        cx.out.bulk("key");
        cx.out.bulk(row.key);
        cx.out.named_ints(counts.map(|(name, count)| (name, count as i64)));
    }
    Ok(())
}
