//! Rules, as `XRULE SET`, `--rule` and the configuration file spell them.

use std::mem::replace;
use std::sync::Arc;

use herdless_protocol::parse_integer;
use herdless_store::{Glob, Rule, RuleOptions, RuleTerms};

use super::Settings;
use crate::platform::text::quoted;

/// Each change of a rule copies and indexes them all.
const MAX_RULES: usize = 1000;

/// A word of a rule, with what it is set to.
#[derive(Clone, Copy)]
pub enum Word {
    Number(Option<u64>),
    Flag(bool),
}

/// Each word that a rule can have, in lower case.
pub fn words(rule: &Rule) -> [(&'static str, Word); 10] {
    let (terms, options) = (rule.terms, rule.options);
    [
        ("grace", Word::Number(terms.grace)),
        ("budget", Word::Number(terms.budget)),
        ("protect", Word::Number(terms.protect)),
        ("wait", Word::Number(options.wait)),
        ("fence", Word::Flag(options.fence)),
        ("recheck", Word::Flag(options.recheck)),
        ("mget", Word::Flag(options.mget)),
        ("early", Word::Flag(options.early)),
        ("compress", Word::Flag(options.compress)),
        ("first", Word::Flag(options.first)),
    ]
}

/// What [`parse_rule`] reads after the pattern to make this rule.
pub fn spell(rule: &Rule) -> Vec<String> {
    let spell = |(name, word): (&str, Word)| match word {
        Word::Number(Some(number)) => vec![name.into(), number.to_string()],
        Word::Flag(true) => vec![name.into()],
        Word::Number(None) | Word::Flag(false) => Vec::new(),
    };
    words(rule).into_iter().flat_map(spell).collect()
}

/// Reads `pattern [GRACE ms] [BUDGET n] [PROTECT ms [WAIT ms] [FENCE] [RECHECK] [MGET] [EARLY]] [COMPRESS] [FIRST]`, in any order.
pub fn parse_rule(words: &[impl AsRef<[u8]>]) -> Result<Rule, String> {
    let mut words = words.iter().map(AsRef::as_ref);
    let pattern = words.next().ok_or("a rule starts with its pattern")?;
    let (mut terms, mut options) = (RuleTerms::default(), RuleOptions::default());
    while let Some(word) = words.next() {
        let word = word[..word.len().min(128)].to_ascii_uppercase();
        let name = word.escape_ascii();
        let mut number = |least: i64| {
            let number = words.next().and_then(parse_integer).filter(|number| *number >= least);
            number
                .map(|number| number as u64)
                .ok_or_else(|| format!("{name} must be a whole number, {least} or more"))
        };
        let was_given = match &*word {
            b"GRACE" => terms.grace.replace(number(0)?).is_some(),
            b"BUDGET" => terms.budget.replace(number(1)?).is_some(),
            b"PROTECT" => terms.protect.replace(number(1)?).is_some(),
            b"WAIT" => options.wait.replace(number(1)?).is_some(),
            b"FENCE" => replace(&mut options.fence, true),
            b"RECHECK" => replace(&mut options.recheck, true),
            b"MGET" => replace(&mut options.mget, true),
            b"EARLY" => replace(&mut options.early, true),
            b"COMPRESS" => replace(&mut options.compress, true),
            b"FIRST" => replace(&mut options.first, true),
            _ => {
                let known = "GRACE, BUDGET, PROTECT, WAIT, FENCE, RECHECK, MGET, EARLY, COMPRESS and FIRST";
                return Err(format!("unknown option '{name}': a rule takes {known}"));
            }
        };
        if was_given {
            return Err(format!("{name} is given twice"));
        }
    }
    let refinements = [
        ("WAIT", options.wait.is_some()),
        ("FENCE", options.fence),
        ("RECHECK", options.recheck),
        ("MGET", options.mget),
        ("EARLY", options.early),
    ];
    if let Some((name, _)) =
        refinements.into_iter().find(|(_, is_given)| *is_given && terms.protect.is_none())
    {
        return Err(format!("{name} needs PROTECT"));
    }
    Ok(Rule { options, ..Rule::new(Glob::new(pattern).map_err(|error| error.to_string())?, terms) })
}

impl Settings {
    /// Adds a rule last, or in place of the one with its pattern, whose counts it carries on; or ahead of all if it
    /// says `FIRST`. A rule that keeps a place at the front keeps that word, so that a dump keeps the place.
    pub(crate) fn set_rule(&mut self, mut rule: Rule) -> Result<(), String> {
        let (rules, goes_first) = (&mut self.store.rules, rule.options.first);
        let place = rules.iter().position(|old| old.pattern == rule.pattern).unwrap_or(rules.len());
        if place < rules.len() {
            let old = rules.remove(place);
            rule.counts = old.counts.clone();
            rule.options.first |= old.options.first;
        } else if place == MAX_RULES {
            return Err(format!("there are already {MAX_RULES} rules"));
        }
        rules.insert(if goes_first { 0 } else { place }, Arc::new(rule));
        Ok(())
    }
}

pub fn set(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    settings.set_rule(parse_rule(words)?)
}

pub fn show(rule: &Arc<Rule>) -> String {
    [vec![quoted(rule.pattern.as_bytes())], spell(rule)].concat().join(" ")
}

pub fn get(settings: &Settings) -> String {
    settings.store.rules.iter().map(show).collect::<Vec<_>>().join(", ")
}

/// In the order that gives the rules their present one, since each `FIRST` goes ahead of those before it.
pub fn lines(settings: &Settings) -> Vec<String> {
    let (first, others): (Vec<_>, Vec<_>) = settings.store.rules.iter().partition(|rule| rule.options.first);
    others.into_iter().chain(first.into_iter().rev()).map(show).collect()
}
