//! One shape of keys, from either source.

use std::collections::HashMap;

use herdless_advice::{Advice, Objection};

use crate::target::Target;

pub struct Row {
    pub pattern: String,
    pub misses: u64,
    pub loads: u64,
    pub unfilled: u64,
    pub duplicate_loads: u64,
    pub peak_loads: u64,
    pub load_ms: u64,
    pub raced_deletes: u64,
    /// The words for `XRULE SET`, or why there are none.
    pub rule: Result<String, String>,
}

impl From<Advice> for Row {
    fn from(advice: Advice) -> Row {
        let Advice {
            pattern,
            misses,
            loads,
            unfilled,
            duplicate_loads,
            peak_loads,
            load_ms,
            raced_deletes,
            ..
        } = advice;
        let rule = advice.rule.map(|rule| rule.to_string()).map_err(|objection| objection.to_string());
        Row { pattern, misses, loads, unfilled, duplicate_loads, peak_loads, load_ms, raced_deletes, rule }
    }
}

impl Row {
    /// Which node's verdict holds: a harm that any has seen, or else the rule of the one with the most duplicates.
    fn weight(&self) -> (u8, u64) {
        let is_mild = |why: &String| {
            [Objection::NoDuplicates, Objection::FewDuplicates].iter().any(|mild| mild.to_string() == *why)
        };
        (self.rule.as_ref().map_or_else(|why| if is_mild(why) { 0 } else { 2 }, |_| 1), self.duplicate_loads)
    }

    /// The sum of one or more nodes' rows for the same pattern.
    pub fn sum(rows: &[Row]) -> Option<Row> {
        let weightiest = rows.iter().max_by_key(|row| row.weight())?;
        let total = |figure: fn(&Row) -> u64| rows.iter().map(figure).fold(0, u64::saturating_add);
        Some(Row {
            pattern: weightiest.pattern.clone(),
            misses: total(|row| row.misses),
            loads: total(|row| row.loads),
            unfilled: total(|row| row.unfilled),
            duplicate_loads: total(|row| row.duplicate_loads),
            peak_loads: total(|row| row.peak_loads),
            load_ms: total(|row| row.load_ms.saturating_mul(row.loads))
                .div_ceil(total(|row| row.loads).max(1)),
            raced_deletes: total(|row| row.raced_deletes),
            rule: weightiest.rule.clone(),
        })
    }
}

type Fields = HashMap<String, Option<String>>;

/// Asks a herdless server.
pub fn ask(target: &Target, count: u32) -> Result<Vec<Row>, String> {
    let reply = redis::cmd("XADVISE").arg(count).arg("WHY").query::<Vec<Fields>>(&mut target.connect()?);
    let reply = reply.map_err(|error| match error.detail() {
        Some(detail) if detail.starts_with("unknown command") => {
            format!("{target} does not know XADVISE; for Redis or Valkey, use --monitor")
        }
        _ => target.failure("XADVISE", &error),
    })?;
    reply
        .iter()
        .map(read)
        .collect::<Option<_>>()
        .ok_or_else(|| format!("{target} gave a reply that is not XADVISE's"))
}

fn read(fields: &Fields) -> Option<Row> {
    let text = |name: &str| fields.get(name).cloned().flatten();
    let number = |name| text(name)?.parse().ok();
    Some(Row {
        pattern: text("pattern")?,
        misses: number("misses")?,
        loads: number("loads")?,
        unfilled: number("unfilled")?,
        duplicate_loads: number("duplicate-loads")?,
        peak_loads: number("peak-loads")?,
        load_ms: number("load-ms")?,
        raced_deletes: number("raced-deletes")?,
        rule: text("rule").ok_or_else(|| text("why").unwrap_or_default()),
    })
}
