//! The reply buffer.
//!
//! ```text
//! bytes:   +OK\r\n $100000\r\n \r\n :1\r\n
//!                             ^
//! shared:                     (offset, a large value that the store still owns)
//! ```

use std::collections::VecDeque;
use std::io::IoSlice;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;

use crate::format_double;

/// Below this, copying a value is cheaper than pointing at it.
const MIN_SHARED_BYTES: usize = 16 * 1024;
/// With more than this unsent, memory counts for more than time.
const BACKLOG_BYTES: usize = 256 * 1024;
/// About as much as a socket's buffer holds.
const MAX_WRITE_BYTES: usize = 4 << 20;

/// The protocol that a connection has chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// A place in an [`Output`], valid until the next [`Output::consume`].
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    bytes: usize,
    shared: usize,
}

/// Encoded replies that have not been sent yet.
#[derive(Debug, Default)]
pub struct Output {
    pub protocol: Protocol,
    bytes: Vec<u8>,
    bytes_sent: usize,
    shared: VecDeque<(usize, Piece)>,
    shared_bytes: usize,
    first_shared_sent: usize,
}

/// A value that lies outside the buffer.
#[derive(Debug)]
enum Piece {
    Shared(Bytes),
    /// Its length, and what makes it when it is about to be sent.
    Deferred(usize, LazyLock<Vec<u8>, Box<dyn FnOnce() -> Vec<u8> + Send>>),
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Piece::Shared(bytes) => bytes.len(),
            Piece::Deferred(len, _) => *len,
        }
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Piece::Shared(bytes) => bytes,
            Piece::Deferred(_, bytes) => bytes,
        }
    }
}

/// A stored value, as [`Bytes`] can hold it.
struct Owner(Arc<Vec<u8>>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Encoding.
impl Output {
    pub fn new(protocol: Protocol) -> Output {
        Output { protocol, ..Output::default() }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    /// Appends bytes that are already encoded.
    #[inline]
    pub fn raw(&mut self, encoded: &[u8]) {
        self.bytes.extend_from_slice(encoded);
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    /// `text` starts with its code, such as `ERR`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'-', text.as_ref());
    }

    #[inline]
    pub fn int(&mut self, number: i64) {
        self.header(b':', number);
    }

    /// A count or a length, as an integer.
    #[inline]
    pub fn count(&mut self, count: usize) {
        self.int(count as i64);
    }

    /// 1 or 0 in both protocols.
    #[inline]
    pub fn flag(&mut self, flag: bool) {
        self.int(i64::from(flag));
    }

    /// RESP3's boolean; 1 or 0 in RESP2.
    pub fn boolean(&mut self, value: bool) {
        if self.is_resp3() { self.line(b'#', if value { b"t" } else { b"f" }) } else { self.flag(value) }
    }

    #[inline]
    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.header(b'$', value.len() as i64);
        self.bytes.reserve(value.len() + 2);
        self.raw(value);
        self.raw(b"\r\n");
    }

    /// A bulk string that is sent from where it lies if it is large.
    pub fn bulk_shared(&mut self, value: &Arc<Vec<u8>>) {
        if value.len() < MIN_SHARED_BYTES {
            return self.bulk(&**value);
        }
        self.header(b'$', value.len() as i64);
        self.share_line(Piece::Shared(Bytes::from_owner(Owner(value.clone()))));
    }

    /// A bulk string of `len` bytes, which is not made until the client has read nearly all that comes before it.
    pub fn bulk_deferred(&mut self, len: usize, make: impl FnOnce() -> Vec<u8> + Send + 'static) {
        self.header(b'$', len as i64);
        self.share_line(Piece::Deferred(len, LazyLock::new(Box::new(make))));
    }

    /// Like [`Output::raw`], but input that is large, or far from being sent, stays where it lies.
    pub fn raw_shared(&mut self, encoded: Bytes) {
        let least =
            if self.len() > BACKLOG_BYTES { 2 * size_of::<(usize, Piece)>() } else { MIN_SHARED_BYTES };
        match encoded.strip_suffix(b"\r\n").filter(|line| line.len() >= least) {
            Some(line) => self.share_line(Piece::Shared(encoded.slice(..line.len()))),
            None => self.raw(&encoded),
        }
    }

    fn share_line(&mut self, line: Piece) {
        self.shared_bytes += line.len();
        self.shared.push_back((self.bytes.len(), line));
        self.raw(b"\r\n");
    }

    /// A number as a bulk string, as cursors and tokens are sent.
    pub fn bulk_number(&mut self, number: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(number));
    }

    #[inline]
    pub fn bulk_or_nil(&mut self, value: Option<impl AsRef<[u8]>>) {
        match value {
            Some(value) => self.bulk(value),
            None => self.nil(),
        }
    }

    /// An array of bulk strings.
    pub fn bulks(&mut self, values: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>) {
        let values = values.into_iter();
        self.array(values.len());
        values.for_each(|value| self.bulk(value));
    }

    /// An array whose length is known only once `items` ends. Returns that length.
    #[inline]
    pub fn array_of<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Output, T),
    ) -> usize {
        let mark = self.mark();
        let count = items.into_iter().map(|item| write(self, item)).count();
        self.insert_header(mark, |out| out.array(count));
        count
    }

    /// Starts a map's next value.
    pub fn named(&mut self, name: impl AsRef<[u8]>) -> &mut Output {
        self.bulk(name);
        self
    }

    pub fn int_or_nil(&mut self, number: Option<i64>) {
        match number {
            Some(number) => self.int(number),
            None => self.nil(),
        }
    }

    /// Fields of a map whose values are integers.
    pub fn named_ints<'a>(&mut self, fields: impl IntoIterator<Item = (&'a str, i64)>) {
        for (name, number) in fields {
            self.named(name).int(number);
        }
    }

    #[inline]
    pub fn nil(&mut self) {
        if self.is_resp3() { self.raw(b"_\r\n") } else { self.raw(b"$-1\r\n") }
    }

    pub fn nil_array(&mut self) {
        if self.is_resp3() { self.raw(b"_\r\n") } else { self.raw(b"*-1\r\n") }
    }

    pub fn double(&mut self, number: f64) {
        let text = format_double(number);
        if self.is_resp3() { self.line(b',', text.as_bytes()) } else { self.bulk(text) }
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        if self.is_resp3() { self.line(b'(', digits) } else { self.bulk(digits) }
    }

    /// Text for people, which a RESP3 client prints without escapes. `format` is usually `txt`.
    pub fn verbatim(&mut self, format: &[u8; 3], text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.header(b'=', text.len() as i64 + 4);
        [format, &b":"[..], text, b"\r\n"].iter().for_each(|part| self.raw(part));
    }

    #[inline]
    pub fn array(&mut self, items: usize) {
        self.header(b'*', items as i64);
    }

    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.header(b'%', pairs as i64) } else { self.array(pairs * 2) }
    }

    pub fn set(&mut self, items: usize) {
        self.header(if self.is_resp3() { b'~' } else { b'*' }, items as i64);
    }

    pub fn push(&mut self, items: usize) {
        self.header(if self.is_resp3() { b'>' } else { b'*' }, items as i64);
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len(), shared: self.shared.len() }
    }

    /// Puts the header that `write` encodes at `mark`, for replies whose length is known last.
    pub fn insert_header(&mut self, mark: Mark, write: impl FnOnce(&mut Output)) {
        let before = self.bytes.len();
        write(self);
        let added = self.bytes.len() - before;
        self.bytes[mark.bytes..].rotate_right(added);
        self.shared.range_mut(mark.shared..).for_each(|(offset, _)| *offset += added);
    }

    /// Takes back everything written since `mark`.
    pub fn truncate(&mut self, mark: Mark) {
        self.bytes.truncate(mark.bytes);
        self.shared_bytes -= self.shared.drain(mark.shared..).map(|(_, value)| value.len()).sum::<usize>();
    }

    #[inline]
    fn header(&mut self, kind: u8, number: i64) {
        match number {
            0..10 => self.raw(&[kind, b'0' + number as u8, b'\r', b'\n']),
            10..100 => self.raw(&[kind, b'0' + number as u8 / 10, b'0' + number as u8 % 10, b'\r', b'\n']),
            _ => {
                self.bytes.push(kind);
                self.raw(itoa::Buffer::new().format(number).as_bytes());
                self.raw(b"\r\n");
            }
        }
    }

    /// Line ends become spaces, so that a user's text cannot pose as another reply.
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.bytes.push(kind);
        self.bytes.extend(text.iter().map(|byte| if b"\r\n".contains(byte) { b' ' } else { *byte }));
        self.raw(b"\r\n");
    }
}

/// Sending.
impl Output {
    /// Bytes not yet sent.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.bytes_sent + self.shared_bytes - self.first_shared_sent
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        // A shared value is always followed by its line end.
        self.bytes.len() == self.bytes_sent
    }

    /// What is not yet sent, if it lies in one piece.
    #[inline]
    pub fn contiguous(&self) -> Option<&[u8]> {
        self.shared.is_empty().then(|| &self.bytes[self.bytes_sent..])
    }

    /// What is not yet sent, in order.
    pub fn slices(&self) -> impl Iterator<Item = IoSlice<'_>> {
        let tail = self.shared.back().map_or(self.bytes_sent, |(offset, _)| *offset);
        let (mut from, mut sent) = (self.bytes_sent, self.first_shared_sent);
        let pairs = self.shared.iter().flat_map(move |(offset, value)| {
            [
                &self.bytes[std::mem::replace(&mut from, *offset)..*offset],
                &value.bytes()[std::mem::take(&mut sent)..],
            ]
        });
        pairs.chain([&self.bytes[tail..]]).filter(|slice| !slice.is_empty()).map(IoSlice::new)
    }

    /// The first of those, for one write. Deferred values that lie far behind are not made.
    pub fn next_slices(&self) -> impl Iterator<Item = IoSlice<'_>> {
        let (mut slices, mut bytes) = (self.slices(), 0);
        std::iter::from_fn(move || {
            (bytes < MAX_WRITE_BYTES).then(|| slices.next())?.inspect(|slice| bytes += slice.len())
        })
    }

    /// A copy of what is not yet sent.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut copy = Vec::with_capacity(self.len());
        self.slices().for_each(|slice| copy.extend_from_slice(&slice));
        copy
    }

    /// Forgets the first `sent` bytes.
    pub fn consume(&mut self, mut sent: usize) {
        while let Some((offset, value)) = self.shared.front() {
            let before = sent.min(offset - self.bytes_sent);
            let inside = (sent - before).min(value.len() - self.first_shared_sent);
            self.bytes_sent += before;
            self.first_shared_sent += inside;
            sent -= before + inside;
            if self.first_shared_sent < value.len() {
                break;
            }
            self.shared_bytes -= std::mem::take(&mut self.first_shared_sent);
            self.shared.pop_front();
        }
        self.bytes_sent += sent;
        // Moving the rest only once it is the smaller part keeps the cost linear.
        if self.bytes_sent > self.bytes.len() / 2 {
            let gone = std::mem::take(&mut self.bytes_sent);
            self.bytes.drain(..gone);
            self.shared.iter_mut().for_each(|(offset, _)| *offset -= gone);
        }
    }

    /// Moves a long tail into a piece of its own size, so that a backlog's buffer does not keep doubling. Marks end here.
    pub fn set_tail_aside(&mut self) {
        let from = self.shared.back().map_or(0, |(offset, _)| *offset).max(self.bytes_sent);
        if self.bytes.len() - from > BACKLOG_BYTES {
            // Something must follow a piece.
            let tail = Bytes::copy_from_slice(&self.bytes[from..self.bytes.len() - 1]);
            self.bytes.drain(from..self.bytes.len() - 1);
            self.shared_bytes += tail.len();
            self.shared.push_back((from, Piece::Shared(tail)));
        }
    }

    /// Keeps what is unsent in a buffer of its own size, and gives the one that it had to `spare`.
    #[inline]
    pub fn return_buffer(&mut self, spare: &mut Vec<u8>) {
        if self.bytes.capacity() > spare.capacity() {
            let own = self.bytes.clone();
            *spare = std::mem::replace(&mut self.bytes, own);
            spare.clear();
        }
    }

    /// Trades buffers with `spare` if nothing is waiting, so that idle connections hold none.
    #[inline]
    pub fn swap_buffer(&mut self, spare: &mut Vec<u8>) {
        if self.bytes.is_empty() {
            std::mem::swap(&mut self.bytes, spare);
        }
    }
}
