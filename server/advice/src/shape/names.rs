//! What a shape's words give away.

use crate::Objection;

const SESSIONS: [&str; 11] = [
    "session",
    "sessions",
    "sess",
    "sessionid",
    "sessid",
    "phpsessid",
    "sid",
    "nonce",
    "otp",
    "csrf",
    "xsrf",
];
const LOCKS: [&str; 7] = ["lock", "locks", "locked", "mutex", "redlock", "semaphore", "lease"];
const COUNTERS: [&str; 8] =
    ["counter", "counters", "ratelimit", "limiter", "throttle", "rl", "attempts", "quota"];

/// How Django's `cache_page` starts both of its keys.
const DJANGO_PAGES: &str = "views.decorators.cache.cache_";

/// Its words, parted by punctuation or a capital.
fn words(pattern: &str) -> impl Iterator<Item = &[u8]> {
    let words = pattern.as_bytes().chunk_by(|a, b| {
        a.is_ascii_alphabetic()
            && b.is_ascii_alphabetic()
            && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    });
    words.filter(|word| word[0].is_ascii_alphabetic())
}

pub fn has_a_word(pattern: &str) -> bool {
    words(pattern).next().is_some()
}

/// What the keys are by their name, if not cached values.
pub fn named_role(pattern: &str) -> Option<Objection> {
    let roles =
        [(&SESSIONS[..], Objection::Session), (&LOCKS, Objection::Lock), (&COUNTERS, Objection::Counter)];
    words(pattern).find_map(|word| {
        let is_it = |name: &&str| word.eq_ignore_ascii_case(name.as_bytes());
        roles.iter().find(|(names, _)| names.iter().any(is_it)).map(|(_, role)| *role)
    })
}

/// The pattern for a framework's keys that are only protected together. `cache_page` looks for a page only if
/// it has found the page's header key, and writes the page either way.
pub fn with_companions(pattern: &str) -> Option<String> {
    pattern.find(DJANGO_PAGES).map(|start| format!("{}{DJANGO_PAGES}*", &pattern[..start]))
}

/// The patterns that have a `*` for one of this one's parts, which may be a name or a slug. The first word
/// stays, as does a part after a `*`: those say what kind of key it is.
pub fn wider(pattern: &str) -> impl Iterator<Item = String> {
    const MOST: usize = 4;
    let (mut end, mut follows_word) = (0, false);
    let parts = pattern.split([':', '/', '|']).filter_map(move |part| {
        let start = end;
        end += part.len() + 1;
        let may_vary = std::mem::replace(&mut follows_word, has_a_word(part)) && follows_word;
        may_vary.then(|| format!("{}*{}", &pattern[..start], &pattern[start + part.len()..]))
    });
    parts.take(if named_role(pattern).is_some() { 0 } else { MOST })
}
