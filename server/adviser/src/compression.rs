//! Where `COMPRESS` would pay, as a herdless server estimates it.

use crate::connection::{Connection, field, parsed};
use crate::row::Row;

pub struct Saving {
    pattern: Vec<u8>,
    bytes: u64,
    saved: u64,
    /// What follows the pattern in `XRULE SET`.
    words: String,
}

pub fn ask(server: &mut Connection) -> Result<Vec<Saving>, String> {
    server.list(&["XADVISE", "COMPRESS"], |fields| {
        Some(Saving {
            pattern: field(fields, "pattern")?,
            bytes: parsed(fields, "bytes")?,
            saved: parsed(fields, "would-save")?,
            words: parsed(fields, "words")?,
        })
    })
}

/// Adds another node's to `savings`.
pub fn add(savings: &mut Vec<Saving>, more: Vec<Saving>) {
    for saving in more {
        match savings.iter_mut().find(|known| known.pattern == saving.pattern) {
            Some(known) => {
                known.bytes = known.bytes.saturating_add(saving.bytes);
                known.saved = known.saved.saturating_add(saving.saved);
            }
            None => savings.push(saving),
        }
    }
    savings.sort_by_key(|saving| std::cmp::Reverse(saving.saved));
}

/// Nothing if there is nothing to save. A pattern has one rule, so these keep the words that `rows` suggest.
pub fn render(savings: &[Saving], rows: &[Row]) -> String {
    if savings.is_empty() {
        return String::new();
    }
    let megabytes = |bytes: u64| format!("{:.1} MB", bytes as f64 / f64::from(1 << 20));
    let (mut table, mut rules) = (format!("{:>12}  {:>12}  keys\n", "values", "would save"), String::new());
    for Saving { pattern, bytes, saved, words } in savings {
        let shown = pattern.escape_ascii();
        table += &format!("{:>12}  {:>12}  {shown}\n", megabytes(*bytes), megabytes(*saved));
        let mut suggested = rows.iter().filter_map(|row| row.rule.as_ref().ok()?.split_once(' '));
        let same = suggested.find(|(other, _)| other.as_bytes() == pattern);
        let words = same.map_or_else(|| words.clone(), |(_, words)| format!("{words} COMPRESS"));
        // Only between double quotes does redis-cli read escapes.
        let quote = if shown.to_string().len() == pattern.len() { '\'' } else { '"' };
        rules += &format!("  XRULE SET {quote}{shown}{quote} {words}\n");
    }
    format!("\nCompression would save memory, by a sample of the keys:\n\n{table}\n{rules}")
}
