//! However a stream of requests is split into reads, it parses as it does whole.
#![no_main]

use herdless_protocol::{Limits, Parsed, Parser, ProtocolError};
use libfuzzer_sys::fuzz_target;

/// Each request's arguments and the offset after it, and the error that ended the stream.
type Outcome = (Vec<(Vec<Vec<u8>>, usize)>, Option<ProtocolError>);

/// Parses `stream` as it grows to each of `lengths`.
fn parse(stream: &[u8], lengths: impl Iterator<Item = usize>, limits: Limits) -> Outcome {
    let (mut parser, mut requests, mut used) = (Parser::default(), Vec::new(), 0);
    for arrived in lengths {
        loop {
            let mut arguments: Vec<&[u8]> = Vec::new();
            let (length, words) = match parser.parse(&stream[used..arrived], limits, &mut arguments) {
                Ok(Parsed::Array { length }) => {
                    assert!(arguments.iter().all(|argument| argument.len() <= limits.max_bulk_bytes));
                    (length, arguments.into_iter().map(Vec::from).collect())
                }
                Ok(Parsed::Inline { length, words }) => (length, words),
                Ok(Parsed::Incomplete) => break,
                Err(error) => return (requests, Some(error)),
            };
            assert!(length > 0, "a request of no bytes would be parsed forever");
            used += length;
            requests.push((words, used));
        }
    }
    (requests, None)
}

// The first byte chooses the limits, and the second the size of a read.
fuzz_target!(|input: &[u8]| {
    let [choice, read_bytes, stream @ ..] = input else { return };
    let max_bulk_bytes = if choice & 2 == 0 { 512 << 20 } else { 64 };
    let limits = Limits { max_bulk_bytes, authenticated: choice & 1 == 0 };
    let whole = parse(stream, [stream.len()].into_iter(), limits);
    for step in [1, 1 + usize::from(*read_bytes)] {
        let lengths = (0..stream.len()).step_by(step).chain([stream.len()]);
        assert_eq!(parse(stream, lengths, limits), whole, "in reads of {step} bytes");
    }
});
