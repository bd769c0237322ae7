//! As much of Lua's lexer as tells words and brackets from strings and comments.

use std::ops::Range;

/// The places of the tokens in a source, without blanks and comments. Any bytes give some tokens.
#[derive(Clone)]
pub struct Tokens<'a> {
    source: &'a [u8],
    at: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(source: &'a [u8]) -> Tokens<'a> {
        Tokens { source, at: 0 }
    }

    pub fn peek(&self) -> &'a [u8] {
        self.clone().next().map_or(b"", |place| &self.source[place])
    }
}

impl Iterator for Tokens<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        loop {
            let (start, rest) = (self.at, &self.source[self.at..]);
            self.at += match rest {
                [] => return None,
                [b'-', b'-', comment @ ..] => {
                    2 + long_string(comment).unwrap_or_else(|| run(comment, |byte| !b"\r\n".contains(byte)))
                }
                [b'[', ..] => long_string(rest).unwrap_or(1),
                [b'"' | b'\'', ..] => short_string(rest),
                [b'.', b'.', b'.', ..] => 3,
                [b'.', b'.', ..] | [b'=' | b'~' | b'<' | b'>', b'=', ..] => 2,
                _ => run(rest, |byte| byte.is_ascii_alphanumeric() || *byte == b'_').max(1),
            };
            if !matches!(rest, [b'-', b'-', ..] | [b' ' | b'\t'..=b'\r', ..]) {
                return Some(start..self.at);
            }
        }
    }
}

fn run(text: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| belongs(byte)).count()
}

fn short_string(text: &[u8]) -> usize {
    let mut at = 1;
    while text.get(at).is_some_and(|byte| *byte != text[0]) {
        at += 1 + usize::from(text[at] == b'\\');
    }
    text.len().min(at + 1)
}

/// The length of a `[==[ string ]==]`, if one starts here.
fn long_string(text: &[u8]) -> Option<usize> {
    let level_after = |at: usize| run(&text[at + 1..], |byte| *byte == b'=');
    let level = text.starts_with(b"[").then(|| level_after(0))?;
    let closes = |at: &usize| {
        text[*at] == b']' && level_after(*at) == level && text.get(at + level + 1) == Some(&b']')
    };
    (text.get(level + 1) == Some(&b'['))
        .then(|| (level + 2..text.len()).find(closes).map_or(text.len(), |at| at + level + 2))
}
