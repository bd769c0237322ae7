//! `XADVISE COMPRESS`: the keys for which that word would pay.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use herdless_store::key_shape::pattern_of;
use herdless_store::{Config, compressed_share};

use crate::config::rule_words::spell;
use crate::exec::Context;

/// Each takes up to a millisecond.
const MAX_TRIED_SHAPES: usize = 16;
const MIN_SAMPLES: usize = 4;
/// A rule is suggested if it saves both of these.
const MIN_SAVED_BYTES: u64 = 1 << 20;
const MIN_SAVED_SHARE: f64 = 0.25;

#[derive(Default)]
struct Shape<'a> {
    samples: Vec<&'a [u8]>,
    bytes: f64,
}

pub fn advise(cx: &mut Context<'_>) {
    let (drawn, config) = (herdless_store::survey(cx.keyspace), &cx.worker.settings.store);
    let mut shapes = BTreeMap::<Vec<u8>, Shape<'_>>::new();
    for string in &drawn {
        // A key has one rule, so one that it has already must take the word.
        let by_rule = config.rule_for(&string.key).map(|rule| rule.pattern.as_bytes().to_vec());
        let shape = shapes.entry(by_rule.unwrap_or_else(|| pattern_of(&string.key).into())).or_default();
        shape.samples.push(&string.sample);
        shape.bytes += string.stands_for;
    }
    let mut shapes: Vec<_> =
        shapes.into_iter().filter(|(_, shape)| shape.samples.len() >= MIN_SAMPLES).collect();
    shapes.sort_by_key(|(_, shape)| Reverse(shape.bytes as u64));
    let weigh = |(pattern, shape): (Vec<u8>, Shape<'_>)| {
        let share = 1.0 - compressed_share(&shape.samples);
        let saved = (shape.bytes * share) as u64;
        (share >= MIN_SAVED_SHARE && saved >= MIN_SAVED_BYTES).then_some((pattern, shape.bytes as u64, saved))
    };
    let mut rows: Vec<_> = shapes.into_iter().take(MAX_TRIED_SHAPES).filter_map(weigh).collect();
    rows.sort_by_key(|(.., saved)| Reverse(*saved));
    cx.out.array(rows.len());
    for (pattern, bytes, saved) in rows {
        cx.out.map(4);
        cx.out.named("pattern").bulk(&pattern);
        cx.out.named_ints([("bytes", bytes as i64), ("would-save", saved as i64)]);
        cx.out.named("words").bulk(words_for(&pattern, config));
    }
}

/// Those of the pattern's rule, which keeps its place without `FIRST`.
fn words_for(pattern: &[u8], config: &Config) -> String {
    let rule = config.rules.iter().find(|rule| rule.pattern.as_bytes() == pattern);
    let kept =
        rule.into_iter().flat_map(|rule| spell(rule)).filter(|word| word != "first" && word != "compress");
    kept.chain(["compress".into()]).collect::<Vec<_>>().join(" ").to_uppercase()
}
