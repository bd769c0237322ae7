//! Counts replies by comparing them with the one that is due, so that no error or miss passes as work.

use anyhow::{Error, Result, anyhow};

/// `text` as a RESP bulk string.
pub fn bulk(text: &str) -> String {
    format!("${}\r\n{text}\r\n", text.len())
}

fn without_digits(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().filter(|byte| !byte.is_ascii_digit()).collect()
}

/// The reply that a request must get.
#[derive(Clone, PartialEq)]
pub struct Expect {
    bytes: Vec<u8>,
    then_number: bool,
    ignores_digits: bool,
}

impl Expect {
    pub fn exactly(reply: impl Into<Vec<u8>>) -> Expect {
        Expect { bytes: reply.into(), then_number: false, ignores_digits: false }
    }

    /// `start`, then any digits and a line end.
    pub fn ending_in_number(start: impl Into<Vec<u8>>) -> Expect {
        Expect { then_number: true, ..Expect::exactly(start) }
    }

    /// Like `sample`, whatever its numbers are.
    pub fn but_for_digits(sample: impl AsRef<[u8]>) -> Expect {
        Expect { ignores_digits: true, ..Expect::exactly(without_digits(sample.as_ref())) }
    }

    #[cold]
    fn refuse(&self, matched: usize, got: &[u8]) -> Error {
        let excerpt = |bytes: &[u8]| bytes[..bytes.len().min(120)].escape_ascii().to_string();
        let got = [&self.bytes[..matched], got].concat();
        anyhow!("expected the reply \"{}\", got \"{}\"", excerpt(&self.bytes), excerpt(&got))
    }
}

/// One connection's place in the reply being received.
#[derive(Default)]
pub(super) struct Scanner {
    matched: usize,
}

impl Scanner {
    /// Takes the next bytes received, and gives the number of replies that they complete.
    pub fn feed(&mut self, expect: &Expect, input: &[u8]) -> Result<usize> {
        let filtered = expect.ignores_digits.then(|| without_digits(input));
        let (mut input, mut replies) = (filtered.as_deref().unwrap_or(input), 0);
        while !input.is_empty() {
            let due = &expect.bytes[self.matched..];
            let length = due.len().min(input.len());
            if input[..length] != due[..length] {
                return Err(expect.refuse(self.matched, input));
            }
            self.matched += length;
            input = &input[length..];
            if length < due.len() {
                break;
            }
            if expect.then_number {
                match input.iter().position(|&byte| !byte.is_ascii_digit() && byte != b'\r') {
                    None => break,
                    Some(end) if input[end] == b'\n' => input = &input[end + 1..],
                    Some(_) => return Err(expect.refuse(self.matched, input)),
                }
            }
            self.matched = 0;
            replies += 1;
        }
        Ok(replies)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(expect: &Expect, input: &str, chunk: usize) -> Result<usize> {
        let mut scanner = Scanner::default();
        input.as_bytes().chunks(chunk).map(|bytes| scanner.feed(expect, bytes)).sum()
    }

    #[test]
    fn counts_whole_replies_however_they_are_split() {
        let (hit, number) = (Expect::exactly(bulk("abc")), Expect::ending_in_number("*1\r\n:"));
        for chunk in 1..40 {
            assert_eq!(count(&hit, "$3\r\nabc\r\n$3\r\nabc\r\n$3\r\nabc\r", chunk).unwrap(), 2);
            assert_eq!(count(&number, "*1\r\n:7\r\n*1\r\n:86400\r\n*1\r\n:12\r", chunk).unwrap(), 2);
        }
    }

    #[test]
    fn refuses_misses_errors_and_wrong_values() {
        for chunk in 1..30 {
            for wrong in ["$-1\r\n", "-ERR no\r\n", "$3\r\nabd\r\n", "$4\r\nabcd\r\n"] {
                assert!(count(&Expect::exactly(bulk("abc")), &(bulk("abc") + wrong), chunk).is_err());
            }
            let id = Expect::but_for_digits(bulk("1-0"));
            assert_eq!(count(&id, &(bulk("1234567890-12") + &bulk("7-0")), chunk).unwrap(), 2);
            assert!(count(&id, "$-1\r\n", chunk).is_err());
            assert!(count(&Expect::ending_in_number(":"), ":1\r\n:-1\r\n", chunk).is_err());
        }
    }

    #[test]
    fn the_error_shows_what_came() {
        let error = count(&Expect::exactly("+OK\r\n"), "-OOM\r\n", 99).unwrap_err();
        assert_eq!(error.to_string(), r#"expected the reply "+OK\r\n", got "-OOM\r\n""#);
    }
}
