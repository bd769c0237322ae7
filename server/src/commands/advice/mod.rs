//! `XADVISE`.

pub mod compression;

use herdless_advice::{Advice, Objection, Obstacle, Suggestion, Watcher};
use herdless_store::Config;

use crate::exec::args::{at_least, is};
use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome};

const DEFAULT_COUNT: usize = 20;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "stampede", category: Category::STAMPEDE, commands: &[
    Command::new("xadvise", -1, advise, flags!(ADMIN | NO_SCRIPT | LOADING | STALE), &[])
        .doc("[count | RESET | COMPRESS] [WHY]", "Lists the shapes of keys that stampede, and whether each is protected or why not; or those worth compressing.")
        .tips("nondeterministic_output"),
]};

fn advise(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let watcher = &cx.server.advice;
    let (count, with_reasons) = match &args[1..] {
        [word] if is(word, "RESET") => {
            watcher.with(Watcher::reset);
            return cx.ok();
        }
        [word] if is(word, "COMPRESS") => {
            compression::advise(cx);
            return Ok(());
        }
        [] => (None, false),
        [word] if is(word, "WHY") => (None, true),
        [count] => (Some(count), false),
        [count, word] if is(word, "WHY") => (Some(count), true),
        _ => return Err(Error::SYNTAX),
    };
    let read_count = |count: &&[u8]| at_least(0, count, "ERR count must be a whole number, 0 or more");
    let count = count.map_or(Ok(DEFAULT_COUNT), read_count)?;
    let settings = &cx.worker.settings;
    if !settings.advice {
        return Err("ERR advice is turned off; CONFIG SET advice yes turns it on".into());
    }
    let shapes = watcher.with(|watcher| watcher.report()).advice(count, settings.max_lease_ms);
    cx.out.array(shapes.len());
    for shape in shapes {
        let shape = under_its_rule(shape, &settings.store);
        let figures = [
            ("misses", shape.misses),
            ("loads", shape.loads),
            ("unfilled", shape.unfilled),
            ("duplicate-loads", shape.duplicate_loads),
            ("peak-loads", shape.peak_loads),
            ("load-ms", shape.load_ms),
            ("raced-deletes", shape.raced_deletes),
            ("loads-saved", shape.loads_saved),
            ("peak-herd", shape.peak_herd),
        ];
        cx.out.map(5 + figures.len() + usize::from(with_reasons));
        cx.out.named("pattern").bulk(&shape.pattern);
        cx.out.named_ints(figures.map(|(name, figure)| (name, figure as i64)));
        let rule = beside_rules(&shape, &settings.store);
        cx.out.named("rule").bulk_or_nil(rule.as_ref().ok().map(Suggestion::to_string));
        cx.out.named("protected").flag(shape.is_protected);
        cx.out.named("cause").bulk_or_nil(shape.obstacle.map(|obstacle| obstacle.to_string()));
        cx.out.named("auto-protect").bulk_or_nil(shape.remedy.map(|setting| setting.to_string()));
        if with_reasons {
            cx.out.named("why").bulk_or_nil(rule.err().map(|objection| objection.to_string()));
        }
    }
    Ok(())
}

/// An explicit rule wins over what has been learned.
fn under_its_rule(shape: Advice, config: &Config) -> Advice {
    let Some(rule) = config.explicit_rule_for(&shape.example).filter(|_| !shape.is_leased) else {
        return shape;
    };
    let obstacle = match shape.obstacle {
        _ if rule.terms.protect.is_none() => Some(Obstacle::Exempt),
        obstacle => {
            obstacle.filter(|obstacle| matches!(obstacle, Obstacle::SharedSocket | Obstacle::Unprotectable))
        }
    };
    let has_windows = rule.options.early || rule.terms.grace.is_some_and(|ms| ms > 0);
    let is_protected = obstacle.is_none() || obstacle == Some(Obstacle::SharedSocket) && has_windows;
    Advice { is_protected, obstacle, remedy: None, ..shape }
}

/// Fits a suggestion to the rule that its keys fall under now.
fn beside_rules(shape: &Advice, config: &Config) -> Result<Suggestion, Objection> {
    let wanted = shape.rule.clone()?;
    let Some(rule) = config.explicit_rule_for(&shape.example) else { return Ok(wanted) };
    let (terms, has) = (rule.terms, rule.options);
    let adds_words = has.wait.is_none()
        || (wanted.fence && !has.fence)
        || (wanted.recheck && !has.recheck)
        || (wanted.mget && !has.mget);
    // A rule with no terms exempts its keys, and one that has been tuned is not to be replaced.
    let is_tuned = terms.grace.is_some() || terms.budget.is_some();
    if (terms == Default::default() && !has.compress)
        || (terms.protect.is_some() && (is_tuned || !adds_words))
    {
        return Err(Objection::HasRule);
    }
    Ok(Suggestion {
        fence: wanted.fence || has.fence,
        recheck: wanted.recheck || has.recheck,
        mget: wanted.mget || has.mget,
        compress: has.compress,
        first: has.first || rule.pattern.as_bytes() != wanted.pattern.as_bytes(),
        ..wanted
    })
}
