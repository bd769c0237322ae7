//! One shape of keys, from either source.

use std::cmp::Reverse;

use herdless_advice::{Advice, Objection, Obstacle};

use crate::connection::{Connection, parsed};

#[derive(Clone)]
pub struct Row {
    pub pattern: String,
    pub misses: u64,
    pub loads: u64,
    pub unfilled: u64,
    pub duplicate_loads: u64,
    pub peak_loads: u64,
    pub load_ms: u64,
    pub raced_deletes: u64,
    pub loads_saved: u64,
    pub peak_herd: u64,
    /// The words for `XRULE SET`, or why there are none.
    pub rule: Result<String, String>,
    pub is_protected: bool,
    /// What lets herds through, and the value of `auto-protect` that helps.
    pub cause: Option<String>,
    pub remedy: Option<String>,
}

impl From<Advice> for Row {
    fn from(advice: Advice) -> Row {
        Row {
            pattern: advice.pattern,
            misses: advice.misses,
            loads: advice.loads,
            unfilled: advice.unfilled,
            duplicate_loads: advice.duplicate_loads,
            peak_loads: advice.peak_loads,
            load_ms: advice.load_ms,
            raced_deletes: advice.raced_deletes,
            loads_saved: advice.loads_saved,
            peak_herd: advice.peak_herd,
            rule: advice.rule.map(|rule| rule.to_string()).map_err(|objection| objection.to_string()),
            is_protected: advice.is_protected,
            cause: advice.obstacle.map(|obstacle| obstacle.to_string()),
            remedy: advice.remedy.map(|setting| setting.to_string()),
        }
    }
}

impl Row {
    pub fn has_cause(&self, obstacle: Obstacle) -> bool {
        self.cause.as_ref().is_some_and(|cause| *cause == obstacle.to_string())
    }

    /// The origin's time that its duplicates took.
    pub fn wasted_ms(&self) -> u64 {
        self.duplicate_loads.saturating_mul(self.load_ms)
    }

    /// Its rule, if that is sure to do more than `auto-protect` does.
    pub fn useful_rule(&self) -> Option<&str> {
        let is_left_out =
            [Obstacle::TurnedOff, Obstacle::FewLoads, Obstacle::Exempt].map(|cause| self.has_cause(cause));
        self.rule
            .as_deref()
            .ok()
            .filter(|rule| is_left_out.contains(&true) || self.cause.is_none() && rule.contains(" FENCE"))
    }

    /// Which node's verdict holds: a harm that any has seen, or else the rule of the one with the most duplicates.
    fn weight(&self) -> (u8, u64) {
        let is_mild = |why: &String| {
            [Objection::NoDuplicates, Objection::FewDuplicates].iter().any(|mild| mild.to_string() == *why)
        };
        (self.rule.as_ref().map_or_else(|why| if is_mild(why) { 0 } else { 2 }, |_| 1), self.duplicate_loads)
    }

    /// The sum of one or more nodes' rows for the same pattern.
    fn sum(rows: &[Row]) -> Option<Row> {
        let weightiest = rows.iter().max_by_key(|row| row.weight())?;
        let most_harmed = rows.iter().max_by_key(|row| (row.duplicate_loads, row.loads))?;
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
            loads_saved: total(|row| row.loads_saved),
            peak_herd: rows.iter().map(|row| row.peak_herd).max()?,
            rule: weightiest.rule.clone(),
            is_protected: most_harmed.is_protected,
            cause: most_harmed.cause.clone(),
            remedy: most_harmed.remedy.clone(),
        })
    }
}

/// Adds up the rows of each pattern, and puts the most duplicates first.
pub fn merge(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by(|one, other| one.pattern.cmp(&other.pattern));
    let mut rows: Vec<Row> =
        rows.chunk_by(|one, other| one.pattern == other.pattern).filter_map(Row::sum).collect();
    rows.sort_by_key(|row| Reverse((row.duplicate_loads, row.misses)));
    rows
}

/// Asks a herdless server.
pub fn ask(server: &mut Connection, count: u32) -> Result<Vec<Row>, String> {
    server.list(&["XADVISE", &count.to_string(), "WHY"], |fields| {
        Some(Row {
            pattern: parsed(fields, "pattern")?,
            misses: parsed(fields, "misses")?,
            loads: parsed(fields, "loads")?,
            unfilled: parsed(fields, "unfilled")?,
            duplicate_loads: parsed(fields, "duplicate-loads")?,
            peak_loads: parsed(fields, "peak-loads")?,
            load_ms: parsed(fields, "load-ms")?,
            raced_deletes: parsed(fields, "raced-deletes")?,
            loads_saved: parsed(fields, "loads-saved").unwrap_or(0),
            peak_herd: parsed(fields, "peak-herd").or(parsed(fields, "peak-loads"))?,
            rule: parsed(fields, "rule").ok_or_else(|| parsed(fields, "why").unwrap_or_default()),
            is_protected: parsed(fields, "protected") == Some(1),
            // A node that predates these fields protects nothing by itself.
            cause: parsed(fields, "cause")
                .or(parsed::<u8>(fields, "protected").is_none().then(|| Obstacle::TurnedOff.to_string())),
            remedy: parsed(fields, "auto-protect"),
        })
    })
}
