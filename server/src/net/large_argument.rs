//! A large argument that arrives in pieces is read into a buffer of its own, which the store can keep as the value.
//!
//! ```text
//! input:   *3 $3 SET $3 key $0 <offset> \r\n ...
//! bytes:   the argument
//! ```

use std::sync::Arc;

use herdless_protocol::Parser;

/// Below this, a copy is cheaper than the extra read.
const MIN_BYTES: usize = 32 * 1024;
/// How many times the bytes received a connection may reserve for an argument.
pub const MAX_RESERVE_FACTOR: usize = 8;
const EMPTY_HEADER: &[u8] = b"$0\r\n";

pub struct LargeArgument {
    /// Of its stand-in, in the request.
    offset: usize,
    length: usize,
    bytes: Arc<Vec<u8>>,
}

impl LargeArgument {
    /// Splits an incomplete `request` that ends in such an argument. The second part is the request with the stand-in.
    pub fn split_off(parser: &Parser, request: &[u8], most_bytes: usize) -> Option<(LargeArgument, Vec<u8>)> {
        let (header, length) = parser.argument_under_way(request)?;
        let received = &request[header.end..];
        if !(MIN_BYTES..=most_bytes).contains(&length)
            || received.len() >= length
            || received.len() * MAX_RESERVE_FACTOR < length
        {
            return None;
        }
        let (mut bytes, head) =
            (Vec::with_capacity(length), [&request[..header.start], EMPTY_HEADER].concat());
        bytes.extend_from_slice(received);
        Some((LargeArgument { offset: head.len(), length, bytes: bytes.into() }, head))
    }

    /// The buffer, while more is to come. Its spare capacity is just that much.
    pub fn unfilled(&mut self) -> Option<&mut Vec<u8>> {
        Arc::get_mut(&mut self.bytes).filter(|bytes| bytes.len() < self.length)
    }

    pub fn parts(&self) -> (usize, &Arc<Vec<u8>>) {
        (self.offset, &self.bytes)
    }
}
