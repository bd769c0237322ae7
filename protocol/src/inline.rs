//! The quoting of inline requests and of configuration lines.

/// Splits a line into words, or gives `None` if its quotes are unbalanced.
///
/// Double quotes understand `\n`, `\r`, `\t`, `\b`, `\a` and `\xHH`; single quotes only `\'`.
pub fn split_words(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        let bare =
            rest.iter().take_while(|byte| !byte.is_ascii_whitespace() && !b"\"'".contains(byte)).count();
        let mut word = rest[..bare].to_vec();
        rest = match &rest[bare..] {
            [quote @ (b'"' | b'\''), quoted @ ..] => unquote(*quote, quoted, &mut word)?,
            after => after,
        };
        words.push(word);
        rest = rest.trim_ascii_start();
    }
    Some(words)
}

/// Appends the quoted text to `word`, and returns what follows its closing quote.
fn unquote<'a>(quote: u8, mut rest: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, length) = match (quote, rest) {
            (_, []) => return None,
            (_, [first, after @ ..]) if *first == quote => {
                return after.first().is_none_or(u8::is_ascii_whitespace).then_some(after);
            }
            (b'"', [b'\\', b'x', high, low, ..]) if hex(high).is_some() && hex(low).is_some() => {
                (hex(high)? << 4 | hex(low)?, 4)
            }
            (b'"', [b'\\', b'n', ..]) => (b'\n', 2),
            (b'"', [b'\\', b'r', ..]) => (b'\r', 2),
            (b'"', [b'\\', b't', ..]) => (b'\t', 2),
            (b'"', [b'\\', b'b', ..]) => (8, 2),
            (b'"', [b'\\', b'a', ..]) => (7, 2),
            (b'"', [b'\\', other, ..]) => (*other, 2),
            (b'\'', [b'\\', b'\'', ..]) => (b'\'', 2),
            (_, [plain, ..]) => (*plain, 1),
        };
        word.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_escapes() {
        let words = split_words(br#"  set k"e y" "\x41\n\"\xzz" 'it\'s \n' "" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"ke y", b"A\n\"xzz", br"it's \n", b""]);
    }

    #[test]
    fn unbalanced_quotes_are_refused() {
        for line in [r#"a "b"#, "a 'b", r#""a"b"#, r#""a\"#] {
            assert_eq!(split_words(line.as_bytes()), None, "{line}");
        }
    }
}
