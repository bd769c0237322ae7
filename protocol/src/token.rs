//! Reads back replies that an [`Output`](crate::Output) wrote, for callers inside the server.

use memchr::memchr;

use crate::parse_integer;

/// A scalar, or the header of an aggregate whose items follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Status(&'a [u8]),
    Error(&'a [u8]),
    Int(i64),
    Bulk(&'a [u8]),
    /// Either of RESP2's nils.
    Nil,
    /// RESP3's nil.
    Null,
    Boolean(bool),
    Double(&'a [u8]),
    BigNumber(&'a [u8]),
    Verbatim {
        format: &'a [u8],
        text: &'a [u8],
    },
    Array(usize),
    Set(usize),
    /// With the number of pairs.
    Map(usize),
}

/// The tokens of whole replies. It ends at the first thing that is not one.
#[derive(Debug)]
pub struct Tokens<'a>(pub &'a [u8]);

impl<'a> Tokens<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(length)?;
        self.0 = rest.get(2..)?;
        Some(taken)
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let (kind, line) = self.take(memchr(b'\r', self.0)?)?.split_first()?;
        let length = || usize::try_from(parse_integer(line)?).ok();
        Some(match kind {
            b'+' => Token::Status(line),
            b'-' => Token::Error(line),
            b':' => Token::Int(parse_integer(line)?),
            b'$' | b'*' if line == b"-1" => Token::Nil,
            b'$' => Token::Bulk(self.take(length()?)?),
            b'_' => Token::Null,
            b'#' => Token::Boolean(line == b"t"),
            b',' => Token::Double(line),
            b'(' => Token::BigNumber(line),
            b'=' => {
                let payload = self.take(length()?)?;
                Token::Verbatim { format: payload.get(..3)?, text: payload.get(4..)? }
            }
            b'*' | b'>' => Token::Array(length()?),
            b'~' => Token::Set(length()?),
            b'%' => Token::Map(length()?),
            _ => return None,
        })
    }
}
