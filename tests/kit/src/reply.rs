//! Replies, decoded with no help from the server's code and with every wire distinction kept.

use std::fmt;
use std::io::{self, BufRead};

/// One RESP2 or RESP3 reply.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Status(String),
    Error(String),
    Int(i64),
    Bulk(Vec<u8>),
    /// RESP2's `$-1`.
    NilBulk,
    /// RESP2's `*-1`.
    NilArray,
    /// RESP3's `_`.
    Null,
    Bool(bool),
    /// As spelled on the wire.
    Double(String),
    BigNumber(String),
    /// With its three-letter format and colon.
    Verbatim(Vec<u8>),
    Array(Vec<Reply>),
    Set(Vec<Reply>),
    Push(Vec<Reply>),
    /// Keys and values, alternating.
    Map(Vec<Reply>),
}

impl Reply {
    /// Reads one whole reply.
    pub fn read(from: &mut impl BufRead) -> io::Result<Reply> {
        let mut line = Vec::new();
        from.read_until(b'\n', &mut line)?;
        let Some([kind, text @ ..]) = line.strip_suffix(b"\r\n") else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let text = String::from_utf8_lossy(text).into_owned();
        let number = text.parse::<i64>().map_err(io::Error::other);
        let mut items =
            |count: i64| -> io::Result<Vec<Reply>> { (0..count).map(|_| Reply::read(from)).collect() };
        Ok(match kind {
            b'+' => Reply::Status(text),
            b'-' => Reply::Error(text),
            b':' => Reply::Int(number?),
            b'_' => Reply::Null,
            b'#' => Reply::Bool(text == "t"),
            b',' => Reply::Double(text),
            b'(' => Reply::BigNumber(text),
            b'$' if text == "-1" => Reply::NilBulk,
            b'*' if text == "-1" => Reply::NilArray,
            b'*' => Reply::Array(items(number?)?),
            b'~' => Reply::Set(items(number?)?),
            b'>' => Reply::Push(items(number?)?),
            b'%' => Reply::Map(items(number? * 2)?),
            b'$' => Reply::Bulk(read_payload(from, number?)?),
            b'=' => Reply::Verbatim(read_payload(from, number?)?),
            _ => return Err(io::Error::other(format!("not a reply: {line:?}"))),
        })
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Reply::NilBulk | Reply::NilArray | Reply::Null)
    }

    #[track_caller]
    pub fn int(&self) -> i64 {
        match self {
            Reply::Int(number) => *number,
            other => panic!("expected an integer, got {other}"),
        }
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Reply::Bulk(bytes) => bytes,
            Reply::Verbatim(bytes) => &bytes[4..],
            Reply::Status(text) | Reply::Double(text) => text.as_bytes(),
            other => panic!("expected a string, got {other}"),
        }
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes()).into_owned()
    }

    #[track_caller]
    pub fn items(&self) -> &[Reply] {
        match self {
            Reply::Array(items) | Reply::Set(items) | Reply::Push(items) | Reply::Map(items) => items,
            other => panic!("expected a list, got {other}"),
        }
    }

    /// One field of a text like `INFO`'s.
    #[track_caller]
    pub fn info_field(&self, name: &str) -> String {
        let info = self.text();
        let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or_else(|| panic!("no {name} in {info}")).to_owned()
    }

    /// The value of `name` in a map, or in RESP2's flat form of one.
    #[track_caller]
    pub fn field(&self, name: &str) -> &Reply {
        match self.items().chunks(2).find(|pair| pair[0].bytes() == name.as_bytes()) {
            Some(pair) => &pair[1],
            None => panic!("no field {name} in {self}"),
        }
    }
}

fn read_payload(from: &mut impl BufRead, length: i64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize + 2];
    from.read_exact(&mut bytes)?;
    if bytes.split_off(length as usize) != b"\r\n" {
        return Err(io::Error::other("a bulk string without its line end"));
    }
    Ok(bytes)
}

/// The short form that tests compare: `+OK`, `-ERR ...`, `7`, `'text'`, `nil`, `['a' 1]`, `{'k' 'v'}`.
impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |items: &[Reply]| items.iter().map(Reply::to_string).collect::<Vec<_>>().join(" ");
        match self {
            Reply::Status(text) => write!(f, "+{text}"),
            Reply::Error(text) => write!(f, "-{text}"),
            Reply::Int(number) => write!(f, "{number}"),
            Reply::Bulk(bytes) => write!(f, "'{}'", bytes.escape_ascii()),
            Reply::NilBulk | Reply::Null => write!(f, "nil"),
            Reply::NilArray => write!(f, "*nil"),
            Reply::Bool(value) => write!(f, "{value}"),
            Reply::Double(text) => write!(f, ",{text}"),
            Reply::BigNumber(text) => write!(f, "({text}"),
            Reply::Verbatim(bytes) => write!(f, "='{}'", bytes.escape_ascii()),
            Reply::Array(items) => write!(f, "[{}]", joined(items)),
            Reply::Set(items) => write!(f, "~[{}]", joined(items)),
            Reply::Push(items) => write!(f, ">[{}]", joined(items)),
            Reply::Map(items) => write!(f, "{{{}}}", joined(items)),
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
