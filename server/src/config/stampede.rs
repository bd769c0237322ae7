//! The settings of stampede protection.

use herdless_advice::AutoProtect;

use super::general::{MAX, MAX_DURATION};
use super::value::{YES_NO, integer, name_in, yes_no};
use super::{Setting, Settings, rule_words};

pub const SETTINGS: &[Setting] = &[
    Setting::new(
        "auto-protect",
        "no|yes [WAIT ms] [EARLY] [GRACE ms] [BUDGET n]",
        "Learn which keys are cached values, and protect them with no rule. WAIT is 800 unless given.",
        |settings| settings.auto_protect.map_or_else(|| "no".into(), |words| words.to_string()),
        set_auto_protect,
    )
    .words()
    .live(),
    Setting::new(
        "rule",
        "rule",
        "A rule: a pattern, then any of the words of `XRULE SET`, such as `protect 2000 wait 5000`. May be repeated.",
        rule_words::get,
        rule_words::set,
    )
    .lines(rule_words::lines)
    .words(),
    setting!("lease-time", "ms", lease_ms, integer(1..=MAX_DURATION), "The length of a lease without FOR.")
        .live(),
    setting!(
        "max-lease-time",
        "ms",
        max_lease_ms,
        integer(1..=MAX_DURATION),
        "The most that FOR, WAIT, BYPASS and PROTECT may ask for."
    )
    .live(),
    setting!(
        "default-delta",
        "ms",
        store.default_delta,
        integer(0..=MAX_DURATION),
        "The load time assumed until one is measured."
    )
    .live(),
    setting!(
        "max-leases",
        "count",
        store.max_leases,
        integer(1..=MAX),
        "The most open leases, and the most records of lapses, back-offs and bypasses."
    )
    .live(),
    setting!(
        "max-waiters",
        "count",
        store.max_waiters,
        integer(0..=MAX),
        "The most connections that may wait for a load."
    )
    .live(),
    setting!(
        "random-seed",
        "number",
        random_seed,
        |text| integer(0..=u64::MAX)(text).map(Some),
        |seed| seed.map_or_else(String::new, |seed| seed.to_string()),
        "Makes early-refresh and jitter draws repeatable, for tests. It serialises them."
    ),
    setting!("advice", "yes|no", advice, yes_no, name_in(&YES_NO), "Answer XADVISE. Misses and writes are watched, in at most 8 MB, unless both this and auto-protect are off.").live(),
];

fn set_auto_protect(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    const WORDS: [&str; 4] = ["WAIT", "EARLY", "GRACE", "BUDGET"];
    let (is_on, options) = (yes_no(words.first().map_or("", String::as_str))?, &words[1..]);
    let is_known = |word: &&String| {
        !word.starts_with(char::is_alphabetic) || WORDS.iter().any(|known| known.eq_ignore_ascii_case(word))
    };
    if let Some(word) = options.iter().find(|word| !is_on || !is_known(word)) {
        return Err(format!(
            "unknown option '{}': only 'yes' takes any, of {}",
            word.escape_default(),
            WORDS.join(", ")
        ));
    }
    let rule = rule_words::parse_rule(&[&["*", "PROTECT", "1"].map(String::from), options].concat())?;
    settings.auto_protect = is_on.then(|| AutoProtect {
        wait_ms: rule.options.wait.unwrap_or(AutoProtect::default().wait_ms),
        early: rule.options.early,
        grace: rule.terms.grace,
        budget: rule.terms.budget,
    });
    Ok(())
}
