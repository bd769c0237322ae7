//! The changes that commands have made to a cluster's rules. Each node lays them over those of its settings.

use serde::{Deserialize, Serialize};

/// The word of a rule that puts it ahead of all others.
const FIRST: &str = "first";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RuleEdit {
    /// As a configuration file has it.
    pub pattern: String,
    /// The words after the pattern, in lower case; `None` to remove the rule.
    pub words: Option<Vec<String>>,
}

impl RuleEdit {
    fn goes_first(&self) -> bool {
        self.words.iter().flatten().any(|word| word == FIRST)
    }
}

/// Of two books, the greater one holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RuleBook {
    pub version: u64,
    /// To be made in this order. A pattern has at most one removal, and after it at most one rule.
    pub edits: Vec<RuleEdit>,
}

impl RuleBook {
    /// The next version, unless this one says the same. The removal of a rule is kept only if it
    /// `is_configured`, so that the book does not grow, and does not hide a rule that is configured later.
    pub fn with(&self, mut edit: RuleEdit, is_configured: bool) -> Option<RuleBook> {
        let mut edits = self.edits.clone();
        let earlier = edits.iter().position(|old| old.pattern == edit.pattern && old.words.is_some());
        match (earlier, edit.goes_first(), &mut edit.words) {
            (_, _, None) => {
                let is_removed = edits.contains(&edit);
                edits.retain(|old| old.pattern != edit.pattern || old.words.is_none());
                edits.extend((is_configured && !is_removed).then_some(edit));
            }
            (Some(at), false, Some(words)) => {
                words.extend(edits[at].goes_first().then(|| FIRST.into()));
                edits[at] = edit;
            }
            _ => {
                earlier.into_iter().for_each(|at| drop(edits.remove(at)));
                edits.push(edit);
            }
        }
        (edits != self.edits).then(|| RuleBook { version: self.version.saturating_add(1), edits })
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a book has only strings for keys")
    }

    pub fn from_json(json: &[u8]) -> Result<RuleBook, String> {
        serde_json::from_slice(json).map_err(|error| error.to_string())
    }
}
