//! The advice, for a person to read.

use std::collections::HashSet;

use crate::row::Row;

const HEADINGS: [&str; 8] =
    ["duplicates", "loads", "peak", "load time", "misses", "unfilled", "raced", "would save"];
const NOTHING: &str =
    "No miss was seen. Let the application run until some keys have expired, and ask again.\n";
const FENCE: &str = "FENCE drops the first write after a delete that overtakes a load. Leave it out if the application\n\
                     deletes these keys and then writes their new values itself.\n";

/// The pattern comes last, since it may be very long. `paste` writes the rules.
pub fn render(rows: &[Row], paste: fn(&[&str]) -> String) -> String {
    if rows.is_empty() {
        return NOTHING.into();
    }
    let cells: Vec<[String; 8]> =
        [HEADINGS.map(String::from)].into_iter().chain(rows.iter().map(cells)).collect();
    let widths: [usize; 8] =
        std::array::from_fn(|column| cells.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let mut text = String::new();
    for (cells, pattern) in cells.iter().zip(["keys"].into_iter().chain(rows.iter().map(|row| &*row.pattern)))
    {
        text.extend(cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}  ")));
        text += &format!("{pattern}\n");
    }
    let refused = rows.iter().filter(|row| row.duplicate_loads > 0);
    let refused: String = refused
        .filter_map(|row| Some(format!("  {}  {}\n", row.pattern, row.rule.as_ref().err()?)))
        .collect();
    if !refused.is_empty() {
        text += &format!("\nNo rule for:\n{refused}");
    }
    let (rules, saved_ms) = (distinct_rules(rows), rows.iter().filter_map(saved_ms).sum());
    if rules.is_empty() {
        return text + "\nThere is no rule to suggest.\n";
    }
    text += &format!("\nRules would have saved the origin {}. {}", duration(saved_ms), paste(&rules));
    if rules.iter().any(|rule| rule.contains(" FENCE")) {
        text += &format!("\n{FENCE}");
    }
    text
}

/// Shapes may share a rule's pattern, and a second rule for it would replace the first.
fn distinct_rules(rows: &[Row]) -> Vec<&str> {
    let mut patterns = HashSet::new();
    let rules = rows.iter().filter_map(|row| row.rule.as_deref().ok());
    rules.filter(|rule| patterns.insert(split(rule).0)).collect()
}

/// A rule's pattern, and its other words.
fn split(rule: &str) -> (&str, &str) {
    rule.split_once(' ').unwrap_or((rule, ""))
}

/// For a running server.
pub fn as_commands(rules: &[&str]) -> String {
    let lines = rules
        .iter()
        .map(|rule| split(rule))
        .map(|(pattern, words)| format!("  XRULE SET '{pattern}' {words}\n"));
    format!(
        "Paste into redis-cli:\n\n{}\nTo keep a rule over a restart, put it in the configuration file, with `rule` for `XRULE SET`.\n",
        lines.collect::<String>()
    )
}

/// For a server that is yet to be started.
pub fn as_flags(rules: &[&str]) -> String {
    let flags: Vec<String> = rules.iter().map(|rule| format!("--rule '{rule}'")).collect();
    format!("In place of this server, run:\n\n  herdless {}\n", flags.join(" \\\n           "))
}

fn saved_ms(row: &Row) -> Option<u64> {
    row.rule.is_ok().then(|| row.duplicate_loads.saturating_mul(row.load_ms))
}

fn cells(row: &Row) -> [String; 8] {
    let time = |ms: Option<u64>| ms.map_or_else(|| "-".into(), duration);
    [
        row.duplicate_loads.to_string(),
        row.loads.to_string(),
        row.peak_loads.to_string(),
        time((row.loads > 0).then_some(row.load_ms)),
        row.misses.to_string(),
        row.unfilled.to_string(),
        row.raced_deletes.to_string(),
        time(saved_ms(row)),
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
