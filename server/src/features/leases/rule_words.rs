//! Rules, as `XRULE SET`, `--rule` and the configuration file spell them.

use std::sync::Arc;

use herdless_protocol::parse_integer;
use herdless_store::{Glob, Rule, RuleTerms};

use crate::config::Settings;
use crate::platform::text::quoted;

/// Each write of a string with an expiry may try every rule.
const MAX_RULES: usize = 1000;

/// Reads `pattern [GRACE ms] [BUDGET n] [PROTECT ms]`.
pub fn parse_rule(words: &[impl AsRef<[u8]>]) -> Result<Rule, String> {
    let (pattern, options) = words.split_first().ok_or("a rule starts with its pattern")?;
    let mut terms = RuleTerms::default();
    for option in options.chunks(2) {
        let name = option[0].as_ref();
        let name = name[..name.len().min(128)].to_ascii_uppercase();
        let (field, least) = match &*name {
            b"GRACE" => (&mut terms.grace, 0),
            b"BUDGET" => (&mut terms.budget, 1),
            b"PROTECT" => (&mut terms.protect, 1),
            _ => {
                return Err(format!(
                    "unknown option '{}': a rule takes GRACE, BUDGET and PROTECT",
                    name.escape_ascii()
                ));
            }
        };
        let number =
            option.get(1).and_then(|number| parse_integer(number.as_ref())).filter(|number| *number >= least);
        let number = number
            .ok_or_else(|| format!("{} must be a whole number, {least} or more", name.escape_ascii()))?;
        if field.replace(number as u64).is_some() {
            return Err(format!("{} is given twice", name.escape_ascii()));
        }
    }
    Ok(Rule::new(Glob::new(pattern.as_ref()).map_err(|error| error.to_string())?, terms))
}

impl Settings {
    /// Adds a rule last, or in place of the one with its pattern, whose counts it carries on.
    pub(crate) fn set_rule(&mut self, rule: Rule) -> Result<(), String> {
        let rules = &mut self.store.rules;
        match rules.iter().position(|old| old.pattern == rule.pattern) {
            Some(index) => rules[index] = Arc::new(Rule { counts: rules[index].counts.clone(), ..rule }),
            None if rules.len() == MAX_RULES => return Err(format!("there are already {MAX_RULES} rules")),
            None => rules.push(Arc::new(rule)),
        }
        Ok(())
    }
}

pub fn set(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    settings.set_rule(parse_rule(words)?)
}

pub fn get(settings: &Settings) -> String {
    let show = |rule: &Arc<Rule>| {
        let terms =
            [("grace", rule.terms.grace), ("budget", rule.terms.budget), ("protect", rule.terms.protect)];
        let terms = terms.into_iter().filter_map(|(name, number)| Some(format!(" {name} {}", number?)));
        quoted(rule.pattern.as_bytes()) + &terms.collect::<String>()
    };
    settings.store.rules.iter().map(show).collect::<Vec<_>>().join(", ")
}
