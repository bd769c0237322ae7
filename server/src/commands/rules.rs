//! Rules, and the report of where protection is at work.

use std::sync::atomic::Ordering::Relaxed;

use crate::config::Settings;
use crate::config::rule_words::{Word, parse_rule, spell, words};
use crate::exec::args::{is, not_below};
use crate::exec::wait::spreading::{Spreading, await_nodes};
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, Outcome};

const CHANGES: Flags = flags!(ADMIN | NO_SCRIPT | LOADING | STALE | WHOLE_KEYSPACE | AWAITS_NODES);
const EVERYWHERE: &str = "request_policy:all_nodes response_policy:all_succeeded";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "stampede", category: Category::STAMPEDE, commands: &[
    Command::container("xrule", "Manages the rules that protect keys by pattern.", &[
        Command::new("xrule|set", -3, set, CHANGES, &[])
            .doc("pattern [GRACE ms] [BUDGET n] [PROTECT ms [WAIT ms] [FENCE] [RECHECK] [MGET] [EARLY]] [COMPRESS] [FIRST]", "Adds a rule, or replaces the pattern's rule in place.").tips(EVERYWHERE),
        Command::new("xrule|del", 3, delete, CHANGES, &[]).doc("pattern", "Removes a rule.").tips(EVERYWHERE),
        Command::new("xrule|list", 2, list, flags!(ADMIN | LOADING | STALE), &[]).doc("", "Lists the rules, with counts of what each did."),
        Command::help("xrule|help"),
    ]),
    Command::new("xtop", -1, top, flags!(ADMIN | LOADING | STALE | OWN_LOCKS), &[])
        .doc("[count] [WAITING]", "Lists the keys with the most contention so far, or with the most waiters now.").tips("nondeterministic_output"),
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
    for rule in rules.iter() {
        let terms = words(rule);
        let (open, queued) = cx.server.store.budget_use(rule);
        let counts = rule.counts.with_names().map(|(name, count)| (name, count.load(Relaxed) as i64));
        cx.out.map(7 + terms.len() + counts.len());
        cx.out.named("pattern").bulk(rule.pattern.as_bytes());
        for (name, word) in terms {
            cx.out.bulk(name);
            match word {
                Word::Number(number) => cx.out.int_or_nil(number.map(|number| number as i64)),
                Word::Flag(is_given) => cx.out.flag(is_given),
            }
        }
        cx.out.named_ints([("budget-used", open as i64), ("budget-queued", queued as i64)]);
        cx.out.named_ints(counts);
        cx.out.named_ints([("load-ms", rule.counts.mean_load_ms() as i64)]);
        cx.out.named("lease-ms").int_or_nil(rule.terms.protect.map(|ms| ms as i64));
        let (values, bytes) = rule.counts.compressed();
        cx.out.named_ints([("compressed-values", values as i64), ("bytes-saved", bytes as i64)]);
    }
    Ok(())
}

fn top(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let is_now = args[1..].last().is_some_and(|word| is(word, "WAITING"));
    let count = match &args[..args.len() - usize::from(is_now)] {
        [_] => 10,
        [_, count] => not_below(0, count, "ERR count must be 0 or more")?,
        _ => return Err(Error::wrong_arity("xtop")),
    };
    if is_now {
        list_awaited(cx, count);
        return Ok(());
    }
    let mut rows = cx.server.store.contention();
    rows.truncate(count);
    cx.out.array(rows.len());
    for row in rows {
        cx.out.map(5);
        cx.out.named("key").bulk(row.key);
        cx.out.named("db").int(row.db as i64);
        cx.out.named("leases").int(row.leases as i64);
        cx.out.named("contended").int(row.contended as i64);
        cx.out.named("saved").int(row.saved as i64);
    }
    Ok(())
}

fn list_awaited(cx: &mut Context<'_>, count: usize) {
    let mut rows = cx.keyspace.awaited_keys();
    rows.truncate(count);
    cx.out.array(rows.len());
    for row in rows {
        cx.out.map(4);
        cx.out.named("key").bulk(row.key);
        cx.out.named_ints([
            ("db", row.db as i64),
            ("waiters", row.waiters as i64),
            ("waited-ms", row.waited_ms as i64),
        ]);
    }
}
