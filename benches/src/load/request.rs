//! Requests encoded once, in which only the keys' digits change.

use herdless_testkit::encode;
use memchr::memmem;

use super::{Expect, bulk};
use crate::servers::Kind;

/// In a command, stands for the next number drawn.
pub const NUMBER: &str = "########";
/// In a command, stands for the 16-byte key of the next number drawn.
pub const KEY: &str = "key:0000########";
/// In a command, stands for the key before it.
pub const SAME_KEY: &str = "key:0000========";
/// Every key's lifetime in seconds: longer than any run.
pub const TTL: &str = "86400";

const WIDTH: usize = NUMBER.len();
const REPEAT: &str = SAME_KEY.split_at(SAME_KEY.len() - WIDTH).1;
/// Numbers start here, so that memtier_benchmark, which does not pad them, can name the same keys.
const FIRST_NUMBER: u32 = 10_000_000;

/// The key with this index.
pub fn key(index: u32) -> String {
    format!("{}{}", &KEY[..KEY.len() - WIDTH], FIRST_NUMBER + index)
}

/// The same key, quickly enough for the in-process benchmark.
#[inline]
pub fn key_bytes(index: u32) -> [u8; KEY.len()] {
    let mut key = [0; KEY.len()];
    key.copy_from_slice(KEY.as_bytes());
    key[KEY.len() - WIDTH..].copy_from_slice(&digits(index));
    key
}

/// The value of this size that every key holds.
pub fn value(size: usize) -> String {
    "x".repeat(size)
}

#[inline]
fn digits(index: u32) -> [u8; WIDTH] {
    static QUADS: [[u8; 4]; 10_000] = {
        let mut quads = [[b'0'; 4]; 10_000];
        let mut n = 0;
        while n < quads.len() {
            let quad = [(n / 1000) as u8, (n / 100 % 10) as u8, (n / 10 % 10) as u8, (n % 10) as u8];
            quads[n] = (u32::from_ne_bytes(quad) | u32::from_ne_bytes(*b"0000")).to_ne_bytes();
            n += 1;
        }
        quads
    };
    let number = (FIRST_NUMBER + index) as usize;
    let ([a, b, c, d], [e, f, g, h]) = (QUADS[number / 10_000], QUADS[number % 10_000]);
    [a, b, c, d, e, f, g, h]
}

/// One or more commands that are sent together, and the reply that they must get.
#[derive(Clone)]
pub struct Request {
    pub bytes: Vec<u8>,
    pub commands: usize,
    pub expect: Expect,
}

impl Request {
    pub fn new(commands: &[&[&str]], expect: Expect) -> Request {
        let bytes = commands.iter().flat_map(|args| encode(args)).collect();
        Request { bytes, commands: commands.len(), expect }
    }

    /// One command, and its exact reply.
    pub fn one(command: &[&str], reply: &str) -> Request {
        Request::new(&[command], Expect::exactly(reply))
    }

    /// A read that must find the value.
    pub fn get(kind: Kind, size: usize) -> Request {
        let value = value(size);
        match kind {
            Kind::Memcached => Request::text(format!("mg {KEY} v\r\n"), format!("VA {size}\r\n{value}\r\n")),
            _ => Request::new(&[&["GET", KEY]], Expect::exactly(bulk(&value))),
        }
    }

    /// A write with a TTL.
    pub fn set(kind: Kind, size: usize) -> Request {
        let value = value(size);
        match kind {
            Kind::Memcached => {
                Request::text(format!("set {KEY} 0 {TTL} {size}\r\n{value}\r\n"), "STORED\r\n".into())
            }
            _ => Request::new(&[&["SET", KEY, &value, "EX", TTL]], Expect::exactly("+OK\r\n")),
        }
    }

    /// An `XGET` that must find a fresh value.
    pub fn xget(size: usize) -> Request {
        let fresh = format!("*5\r\n{}{}{}$-1\r\n:", bulk(&value(size)), bulk("use"), bulk("fresh"));
        Request::new(&[&["XGET", KEY]], Expect::ending_in_number(fresh))
    }

    /// A write as a lease's holder makes it, which stores the data for early refresh too.
    pub fn xset(size: usize) -> Request {
        Request::one(&["XSET", KEY, &value(size), "EX", TTL, "GRACE", "60000"], ":1\r\n")
    }

    fn text(request: String, reply: String) -> Request {
        Request { bytes: request.into_bytes(), commands: 1, expect: Expect::exactly(reply) }
    }
}

/// A request repeated to fill a pipeline.
pub(super) struct Batch {
    bytes: Vec<u8>,
    request_size: usize,
    /// Where each number goes within one request, and whether it is a new draw.
    slots: Vec<(usize, bool)>,
}

impl Batch {
    pub fn new(request: &Request, depth: usize) -> Batch {
        let find =
            |mark: &'static str, is_new| memmem::find_iter(&request.bytes, mark).map(move |at| (at, is_new));
        let mut slots: Vec<_> = find(NUMBER, true).chain(find(REPEAT, false)).collect();
        slots.sort_unstable();
        Batch { bytes: request.bytes.repeat(depth), request_size: request.bytes.len(), slots }
    }

    /// The bytes of `count` requests, with new numbers.
    pub fn stamp(&mut self, count: usize, draw: &mut impl FnMut() -> u32) -> &[u8] {
        let bytes = &mut self.bytes[..count * self.request_size];
        let mut number = [0; WIDTH];
        for request in bytes.chunks_exact_mut(self.request_size) {
            for &(at, is_new) in &self.slots {
                if is_new {
                    number = digits(draw());
                }
                request[at..at + WIDTH].copy_from_slice(&number);
            }
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::ascending;

    #[test]
    fn keys_are_16_bytes_and_match_the_stamped_digits() {
        for index in [0, 7, 9_999, 10_000, 1_234_567, 89_999_999] {
            assert_eq!(key(index).len(), 16);
            assert_eq!(key(index).as_bytes(), key_bytes(index));
        }
    }

    #[test]
    fn each_slot_gets_a_new_key_unless_it_repeats_one() {
        let request = Request::new(&[&["MGET", KEY, KEY], &["DEL", SAME_KEY]], Expect::exactly("+"));
        let sent =
            |first| [encode(&["MGET", &key(first), &key(first + 1)]), encode(&["DEL", &key(first + 1)])];
        let (mut batch, mut draw) = (Batch::new(&request, 2), ascending(5));
        assert_eq!(batch.stamp(2, &mut draw), [sent(5), sent(7)].concat().concat());
        assert_eq!(batch.stamp(1, &mut draw), sent(9).concat());
    }
}
