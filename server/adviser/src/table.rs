//! The advice, for a person to read.

use std::collections::HashSet;

use herdless_advice::Obstacle;

use crate::row::Row;

const COLUMNS: usize = 9;
const HEADINGS: [&str; COLUMNS] =
    ["duplicates", "loads", "peak", "load time", "misses", "unfilled", "raced", "would save", "protected"];
const NOTHING: &str =
    "No miss was seen. Let the application run until some keys have expired, and ask again.\n";
const FENCE: &str = "FENCE drops the first write after a delete that overtakes a load. Leave it out if the application\n\
                     deletes these keys and then writes their new values itself.\n";

/// Which server the advice is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Running,
    /// A herdless that is yet to take the watched server's place.
    Future,
}

/// The pattern comes last, since it may be very long.
pub fn render(rows: &[Row], audience: Audience) -> String {
    if rows.is_empty() {
        return NOTHING.into();
    }
    let cells: Vec<[String; COLUMNS]> =
        [HEADINGS.map(String::from)].into_iter().chain(rows.iter().map(|row| cells(row, audience))).collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| cells.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let mut text = String::new();
    for (cells, pattern) in cells.iter().zip(["keys"].into_iter().chain(rows.iter().map(|row| &*row.pattern)))
    {
        text.extend(cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}  ")));
        text += &format!("{pattern}\n");
    }
    let causes: String = rows.iter().filter_map(|row| cause(row, audience)).collect();
    if !causes.is_empty() {
        text += &format!("\nHerds get through:\n{causes}");
    }
    let saved_ms = |is_protected| {
        rows.iter()
            .filter(|row| row.is_protected == is_protected)
            .filter_map(|row| saved_ms(row, audience))
            .sum()
    };
    if let ms @ 1.. = saved_ms(true) {
        text += &format!("\nWith its defaults, herdless would have saved the origin {}.\n", duration(ms));
    }
    let rules = distinct_rules(rows);
    if rules.is_empty() {
        return text + "\nThere is no rule to suggest.\n";
    }
    text += &match saved_ms(false) {
        0 => "\nDeletes overtook some loads, whose outdated values a rule can keep out. ".into(),
        ms => format!("\nRules would have saved the origin {}. ", duration(ms)),
    };
    text += &if audience == Audience::Running { as_commands(&rules) } else { as_flags(&rules) };
    if rows.iter().any(|row| row.has_cause(Obstacle::TurnedOff)) {
        text += "\nOr let the server protect such keys by itself: CONFIG SET auto-protect yes\n";
    }
    if rules.iter().any(|rule| rule.contains(" FENCE")) {
        text += &format!("\n{FENCE}");
    }
    text
}

/// Why a shape's duplicates go on, and the one change that helps.
fn cause(row: &Row, audience: Audience) -> Option<String> {
    let cause = row.cause.as_ref().filter(|_| row.duplicate_loads > 0 && row.useful_rule().is_none())?;
    let is_undecided = row.has_cause(Obstacle::TurnedOff) || row.has_cause(Obstacle::FewLoads);
    if let Some(objection) = row.rule.as_ref().err().filter(|_| is_undecided) {
        return Some(format!("  {}  {objection}\n", row.pattern));
    }
    let set = |value| setting(value, audience);
    let help = match row.remedy.as_deref() {
        Some(longer) if needs_longer_wait(row) => format!(
            "    If your clients' read time-out is longer than this wait: {}\n    If not, add `early` in its place.\n",
            set(longer)
        ),
        Some(remedy) => format!("    This ends those at an expiry: {}\n", set(remedy)),
        None if row.is_protected => {
            "    Only after a delete or a flush, since hot keys are refreshed in time.\n".into()
        }
        None => String::new(),
    };
    Some(format!("  {}  {cause}\n{help}", row.pattern))
}

fn setting(value: &str, audience: Audience) -> String {
    match audience {
        Audience::Running => format!("CONFIG SET auto-protect '{value}'"),
        Audience::Future => format!("herdless --auto-protect '{value}'"),
    }
}

fn needs_longer_wait(row: &Row) -> bool {
    row.has_cause(Obstacle::SlowLoads) && row.remedy.as_ref().is_some_and(|remedy| remedy.contains("wait"))
}

/// The one line that would help a shape, and what to know before it is used.
pub fn line_to_copy(row: &Row, audience: Audience) -> Option<(String, Option<&'static str>)> {
    const TIME_OUT: &str = "Keep the wait below your clients' read time-out.";
    if let Some(rule) = row.useful_rule() {
        let line = if audience == Audience::Running {
            as_command(rule)
        } else {
            format!("herdless --rule '{rule}'")
        };
        return Some((line, Some(if rule.contains(" FENCE") { FENCE } else { TIME_OUT })));
    }
    let remedy = row.remedy.as_deref().filter(|_| row.duplicate_loads > 0)?;
    let is_for_expiries = !row.has_cause(Obstacle::TurnedOff);
    let condition = if needs_longer_wait(row) {
        Some(TIME_OUT)
    } else {
        is_for_expiries.then_some("This ends the herds at an expiry:")
    };
    Some((setting(remedy, audience), condition))
}

/// Shapes may share a rule's pattern, and a second rule for it would replace the first.
fn distinct_rules(rows: &[Row]) -> Vec<&str> {
    let mut patterns = HashSet::new();
    let rules = rows.iter().filter_map(Row::useful_rule);
    rules.filter(|rule| patterns.insert(split(rule).0)).collect()
}

/// A rule's pattern, and its other words.
fn split(rule: &str) -> (&str, &str) {
    rule.split_once(' ').unwrap_or((rule, ""))
}

fn as_command(rule: &str) -> String {
    let (pattern, words) = split(rule);
    format!("XRULE SET '{pattern}' {words}")
}

fn as_commands(rules: &[&str]) -> String {
    let lines = rules.iter().map(|rule| format!("  {}\n", as_command(rule)));
    format!(
        "Paste into redis-cli:\n\n{}\nTo keep a rule over a restart, put it in the configuration file, with `rule` for `XRULE SET`.\n",
        lines.collect::<String>()
    )
}

fn as_flags(rules: &[&str]) -> String {
    let flags: Vec<String> = rules.iter().map(|rule| format!("--rule '{rule}'")).collect();
    format!("In place of this server, run:\n\n  herdless {}\n", flags.join(" \\\n           "))
}

fn saved_ms(row: &Row, audience: Audience) -> Option<u64> {
    let is_saved = if row.is_protected { audience == Audience::Future } else { row.useful_rule().is_some() };
    is_saved.then(|| row.wasted_ms())
}

fn cells(row: &Row, audience: Audience) -> [String; COLUMNS] {
    let time = |ms: Option<u64>| ms.map_or_else(|| "-".into(), duration);
    [
        row.duplicate_loads.to_string(),
        row.loads.to_string(),
        row.peak_loads.to_string(),
        time((row.loads > 0).then_some(row.load_ms)),
        row.misses.to_string(),
        row.unfilled.to_string(),
        row.raced_deletes.to_string(),
        time(saved_ms(row, audience)),
        if row.is_protected { "yes" } else { "no" }.into(),
    ]
}

fn duration(ms: u64) -> String {
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..120_000 => format!("{:.1} s", ms as f64 / 1e3),
        120_000..7_200_000 => format!("{:.1} min", ms as f64 / 6e4),
        _ => format!("{:.1} h", ms as f64 / 3.6e6),
    }
}
