//! `cjson.decode`.

use std::borrow::Cow;

use super::{ARRAY_MARK, JsonOptions, MAX_DEPTH, ON, start};
use crate::stack::{Results, Stack};

pub fn decode(stack: Stack) -> Results {
    let (options, json) = (start(stack), stack.text_argument(1));
    if matches!(json, [0, _, ..] | [_, 0, ..]) {
        stack.fail("JSON parser does not support UTF-16 or UTF-32");
    }
    let mut decoder = Decoder { stack, options, json, at: 0, token_start: 0 };
    let first = decoder.token();
    decoder.value(first, 1);
    match decoder.token() {
        Token::End => 1,
        other => decoder.unexpected("the end", &other),
    }
}

enum Token<'a> {
    /// One of `{}[]:,`.
    Mark(u8),
    String(Cow<'a, [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token<'_> {
    fn name(&self) -> &'static str {
        match self {
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::String(_) => "T_STRING",
            Token::Number(_) => "T_NUMBER",
            Token::Boolean(_) => "T_BOOLEAN",
            Token::Null => "T_NULL",
            Token::End => "T_END",
            Token::Invalid(problem) => problem,
        }
    }
}

struct Decoder<'a> {
    stack: Stack<'a>,
    options: JsonOptions,
    json: &'a [u8],
    at: usize,
    /// Or, for an invalid token, where it went wrong.
    token_start: usize,
}

/// Structure.
impl<'a> Decoder<'a> {
    fn unexpected(&self, expected: &str, found: &Token<'_>) -> ! {
        let character = self.token_start + 1;
        self.stack.fail(format!("Expected {expected} but found {} at character {character}", found.name()))
    }

    /// Pushes the value that starts with `token`.
    fn value(&mut self, token: Token<'a>, depth: u32) {
        let stack = self.stack;
        stack.runtime().step(stack);
        match token {
            Token::String(text) => stack.push_text(text),
            Token::Number(number) => stack.push_number(number),
            Token::Boolean(value) => stack.push_boolean(value),
            Token::Null => stack.push_null(),
            Token::Mark(b'{') => self.table(b'}', depth),
            Token::Mark(b'[') => self.table(b']', depth),
            other => self.unexpected("value", &other),
        }
    }

    fn table(&mut self, close: u8, depth: u32) {
        let (stack, is_array) = (self.stack, close == b']');
        if depth > self.options.decode_depth.min(MAX_DEPTH) {
            stack.fail(format!("Found too many nested data structures ({depth}) at character {}", self.at));
        }
        stack.reserve(4);
        stack.push_table(0, 0);
        if is_array && self.options.mark_arrays == ON {
            stack.push_boolean(true);
            stack.wrap_in_table(ARRAY_MARK);
            stack.set_metatable(-2);
        }
        let mut token = self.token();
        if matches!(token, Token::Mark(mark) if mark == close) {
            return;
        }
        for position in 1.. {
            if is_array {
                self.value(token, depth + 1);
                stack.set_item(-2, position);
            } else {
                self.pair(token, depth);
            }
            token = match self.token() {
                Token::Mark(b',') => self.token(),
                Token::Mark(mark) if mark == close => return,
                other if is_array => self.unexpected("comma or array end", &other),
                other => self.unexpected("comma or object end", &other),
            };
        }
    }

    fn pair(&mut self, key: Token<'a>, depth: u32) {
        let Token::String(name) = key else { self.unexpected("object key string", &key) };
        self.stack.push_text(name);
        let first = match self.token() {
            Token::Mark(b':') => self.token(),
            other => self.unexpected("colon", &other),
        };
        self.value(first, depth + 1);
        self.stack.set_pair(-3);
    }
}

/// Tokens.
impl<'a> Decoder<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.json[self.at..]
    }

    fn skip(&mut self, word: &[u8]) -> bool {
        let is_next = self.rest().starts_with(word);
        self.at += if is_next { word.len() } else { 0 };
        is_next
    }

    fn token(&mut self) -> Token<'a> {
        self.at += self.rest().iter().take_while(|byte| b" \t\r\n".contains(byte)).count();
        self.token_start = self.at;
        let lenient = self.options.decode_invalid_numbers == ON;
        match self.rest().first().copied().unwrap_or(0) {
            0 => Token::End,
            mark @ (b'{' | b'}' | b'[' | b']' | b':' | b',') => {
                self.at += 1;
                Token::Mark(mark)
            }
            b'"' => self.string().map(Token::String).unwrap_or_else(|problem| {
                self.token_start = self.at;
                Token::Invalid(problem)
            }),
            b't' if self.skip(b"true") => Token::Boolean(true),
            b'f' if self.skip(b"false") => Token::Boolean(false),
            b'n' if self.skip(b"null") => Token::Null,
            b'-' | b'0'..=b'9' => {
                self.number(lenient).map_or(Token::Invalid("invalid number"), Token::Number)
            }
            b'+' if lenient => self.number(lenient).map_or(Token::Invalid("invalid number"), Token::Number),
            _ if lenient => self.named_number().map_or(Token::Invalid("invalid token"), Token::Number),
            _ => Token::Invalid("invalid token"),
        }
    }

    /// If `lenient`, also hexadecimal, leading zeros, infinity and NaN.
    fn number(&mut self, lenient: bool) -> Option<f64> {
        let sign = if !self.skip(b"+") && self.skip(b"-") { -1.0 } else { 1.0 };
        let rest = self.rest();
        let digits_end =
            |from: usize| from + rest[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let magnitude = match rest {
            [b'0', b'x' | b'X' | b'0'..=b'9', ..] if !lenient => return None,
            [b'0', b'x' | b'X', hex @ ..] if hex.first().is_some_and(u8::is_ascii_hexdigit) => {
                let digits = hex.iter().map_while(|byte| char::from(*byte).to_digit(16));
                self.at += 2 + digits.clone().count();
                digits.fold(0.0, |sum, digit| sum * 16.0 + f64::from(digit))
            }
            [b'0'..=b'9' | b'.', ..] => {
                let mut end = digits_end(0);
                if rest.get(end) == Some(&b'.') {
                    end = digits_end(end + 1);
                }
                if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
                    rest[end..]
                {
                    end = digits_end(end + 2);
                }
                self.at += end;
                str::from_utf8(&rest[..end]).ok()?.parse().ok()?
            }
            _ => self.named_number().filter(|_| lenient)?,
        };
        Some(magnitude.copysign(sign))
    }

    fn named_number(&mut self) -> Option<f64> {
        let is_next = |name: &str| {
            self.rest().get(..name.len()).is_some_and(|word| word.eq_ignore_ascii_case(name.as_bytes()))
        };
        let name = ["infinity", "inf", "nan"].into_iter().find(|name| is_next(name))?;
        self.at += name.len();
        name.parse().ok()
    }

    fn string(&mut self) -> Result<Cow<'a, [u8]>, &'static str> {
        let mut unescaped = Vec::new();
        self.at += 1;
        loop {
            let rest = self.rest();
            let plain = &rest[..rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | 0)).count()];
            self.at += plain.len();
            if self.skip(b"\"") {
                return Ok(if unescaped.is_empty() {
                    plain.into()
                } else {
                    [&unescaped, plain].concat().into()
                });
            }
            let character = match self.rest() {
                [b'\\', b'u', ..] => self.unicode_escape().ok_or("invalid unicode escape code")?,
                [b'\\', rest @ ..] => {
                    let known = b"\"\\/bfnrt".iter().position(|letter| Some(letter) == rest.first());
                    let byte = b"\"\\/\x08\x0c\n\r\t"[known.ok_or("invalid escape code")?];
                    self.at += 2;
                    byte.into()
                }
                _ => return Err("unexpected end of string"),
            };
            unescaped.extend(plain);
            unescaped.extend(character.encode_utf8(&mut [0; 4]).bytes());
        }
    }

    fn unicode_escape(&mut self) -> Option<char> {
        let units = self.rest().chunks_exact(6).map_while(|escape| {
            let mut digits = escape.strip_prefix(b"\\u")?.iter().map(|byte| char::from(*byte).to_digit(16));
            digits.try_fold(0, |unit: u16, digit| Some(unit << 4 | digit? as u16))
        });
        let character = char::decode_utf16(units).next()?.ok()?;
        self.at += 6 * character.len_utf16();
        Some(character)
    }
}
