//! What a shape's words give away.

/// What keys may be, other than cached values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Session,
    Lock,
    Counter,
}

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
const DJANGO_HEADERS: &[u8] = b"views.decorators.cache.cache_header.";
/// Flask-Caching's `memoize` puts 22 letters of base 64 after this.
const FLASK: &str = "flask_cache_";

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
pub fn named_role(pattern: &str) -> Option<Role> {
    let roles = [(&SESSIONS[..], Role::Session), (&LOCKS, Role::Lock), (&COUNTERS, Role::Counter)];
    words(pattern).find_map(|word| {
        let is_it = |name: &&str| word.eq_ignore_ascii_case(name.as_bytes());
        roles.iter().find(|(names, _)| names.iter().any(is_it)).map(|(_, role)| *role)
    })
}

/// The shape of a framework's key, or else `pattern`.
pub(super) fn framework_pattern(key: &[u8], pattern: String) -> String {
    let is_digest = |id: &[u8]| {
        id.len() == 22 && id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte))
    };
    if let Some((prefix, _)) = pattern.split_once(DJANGO_PAGES) {
        format!("{prefix}{DJANGO_PAGES}*")
    } else if key.strip_prefix(FLASK.as_bytes()).is_some_and(is_digest) {
        format!("{FLASK}*")
    } else {
        pattern
    }
}

/// Whether a framework writes these keys without a miss, though they are part of a load. `cache_page` looks for a
/// page only if it has found the page's header key, and writes both either way.
pub fn is_written_along(pattern: &str) -> bool {
    pattern.contains(DJANGO_PAGES) || is_version(pattern)
}

/// Whether it is such a header key. While it can be served it needs no load, since the page's writes it too.
pub(crate) fn is_page_index(key: &[u8]) -> bool {
    key.windows(DJANGO_HEADERS.len()).any(|part| part == DJANGO_HEADERS)
}

/// Whether it is the key in which `memoize` keeps a function's version. A caller who misses it makes up a new one,
/// and so has all the function's other keys to itself.
pub fn is_version(pattern: &str) -> bool {
    pattern.ends_with("_memver")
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
