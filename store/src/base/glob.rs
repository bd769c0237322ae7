//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\`.

/// The longest stretch after a `*`. A failed match retries that stretch at each byte of the text, so this
/// bounds the cost of a match at a constant times the text's length.
const MAX_RETRIED_BYTES: usize = 256;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("pattern too complex: at most {MAX_RETRIED_BYTES} bytes may follow a '*' before the next one")]
pub struct PatternTooComplex;

/// A pattern that is known to match in linear time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Glob(Box<[u8]>);

impl Glob {
    pub fn new(pattern: &[u8]) -> Result<Glob, PatternTooComplex> {
        let (mut rest, mut since_star) = (pattern, None);
        while let Some(first) = rest.first() {
            let length = element(rest, 0).1;
            since_star = if *first == b'*' { Some(0) } else { since_star.map(|bytes| bytes + length) };
            if since_star > Some(MAX_RETRIED_BYTES) {
                return Err(PatternTooComplex);
            }
            rest = &rest[length..];
        }
        Ok(Glob(pattern.into()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The stretches that any match has in it as they are.
    pub(crate) fn literals(&self) -> impl Iterator<Item = &[u8]> {
        let (mut rest, is_special) = (&*self.0, |byte: &u8| b"*?[\\".contains(byte));
        std::iter::from_fn(move || {
            while is_special(rest.first()?) {
                rest = &rest[element(rest, 0).1..];
            }
            rest.split_off(..rest.iter().position(is_special).unwrap_or(rest.len()))
        })
    }

    #[inline]
    pub fn matches(&self, mut text: &[u8]) -> bool {
        let mut pattern = &*self.0;
        // Only the latest star ever needs to take more.
        let mut retry = None;
        while let Some(byte) = text.first() {
            match pattern {
                b"*" => return true,
                [b'*', after @ ..] => {
                    pattern = after;
                    retry = Some((after, text));
                    continue;
                }
                [] => {}
                _ => {
                    if let (true, length) = element(pattern, *byte) {
                        (pattern, text) = (&pattern[length..], &text[1..]);
                        continue;
                    }
                }
            }
            let Some((after_star, taken_to)) = retry else { return false };
            (pattern, text) = (after_star, &taken_to[1..]);
            retry = Some((pattern, text));
        }
        pattern.iter().all(|byte| *byte == b'*')
    }
}

/// Whether the element that `pattern` starts with matches `byte`, and that element's length.
#[inline(always)]
fn element(pattern: &[u8], byte: u8) -> (bool, usize) {
    match pattern {
        [b'?', ..] => (true, 1),
        [b'\\', escaped, ..] => (*escaped == byte, 2),
        [b'[', class @ ..] => {
            let mut rest = class.strip_prefix(b"^").unwrap_or(class);
            let (negated, mut found) = (rest.len() < class.len(), false);
            loop {
                let (low, high, after) = match rest {
                    [] => return (found != negated, pattern.len()),
                    [b']', after @ ..] => return (found != negated, pattern.len() - after.len()),
                    [b'\\', escaped, after @ ..] => (escaped, escaped, after),
                    [from, b'-', to, after @ ..] => (from.min(to), from.max(to), after),
                    [single, after @ ..] => (single, single, after),
                };
                found |= (low..=high).contains(&&byte);
                rest = after;
            }
        }
        _ => (pattern[0] == byte, 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_redis_does() {
        let cases = [
            ("*", "", true),
            ("a*c", "abcbc", true),
            ("a*c", "abcb", false),
            ("h?llo", "hallo", true),
            ("h?llo", "hllo", false),
            ("h[ae]llo", "hello", true),
            ("h[^e]llo", "hello", false),
            ("[z-a]", "m", true),
            (r"[\]]", "]", true),
            ("[ab", "b", true),
            ("[]", "a", false),
            (r"a\*", "a*", true),
            (r"a\*", "ab", false),
            ("a\\", "a\\", true),
            ("a**", "a", true),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(
                Glob::new(pattern.as_bytes()).unwrap().matches(text.as_bytes()),
                expected,
                "{pattern} {text}"
            );
        }
    }

    #[test]
    fn many_stars_do_not_explode() {
        let glob = Glob::new(format!("{}b", "a*".repeat(10_000)).as_bytes()).unwrap();
        assert!(!glob.matches(&[b'a'; 100_000]));
    }

    #[test]
    fn a_long_stretch_after_a_star_is_refused() {
        assert_eq!(Glob::new(format!("*{}", "a".repeat(257)).as_bytes()), Err(PatternTooComplex));
        assert_eq!(Glob::new(format!("*[{}]", "*".repeat(300)).as_bytes()), Err(PatternTooComplex));
        assert!(Glob::new(format!("{}*", "a".repeat(5000)).as_bytes()).is_ok());
    }
}
