use std::sync::Arc;

use herdless_protocol::{Limits, Output, Parsed, Parser, Protocol, ProtocolError, Token, Tokens};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const LIMITS: Limits = Limits { max_bulk_bytes: 512 << 20, authenticated: true };

/// Every request in `input`, when it arrives `step` bytes at a time.
fn parse_all(input: &[u8], step: usize, limits: Limits) -> Result<Vec<Vec<Vec<u8>>>, ProtocolError> {
    let (mut parser, mut requests, mut start, mut end) = (Parser::default(), Vec::new(), 0, 0);
    loop {
        let mut arguments = Vec::new();
        let (length, words) = match parser.parse(&input[start..end], limits, &mut arguments)? {
            Parsed::Array { length } => (length, arguments.iter().map(|word| word.to_vec()).collect()),
            Parsed::Inline { length, words } => (length, words),
            Parsed::Incomplete if end == input.len() => return Ok(requests),
            Parsed::Incomplete => {
                end = input.len().min(end + step);
                continue;
            }
        };
        start += length;
        requests.push(words);
    }
}

#[test]
fn an_incomplete_argument_says_how_much_is_missing() {
    let cases = [
        ("", 0),
        ("PING", 0),
        ("*2", 0),
        ("*2\r\n", 0),
        ("*2\r\n$3\r\nG", 4),
        ("*2\r\n$3\r\nGET\r\n$1000", 0),
        ("*2\r\n$3\r\nGET\r\n$1000\r\n", 1002),
        ("*2\r\n$3\r\nGET\r\n$1000\r\nabc", 999),
    ];
    for (input, missing) in cases {
        let mut parser = Parser::default();
        assert_eq!(parser.parse(input.as_bytes(), LIMITS, &mut Vec::new()), Ok(Parsed::Incomplete));
        assert_eq!(parser.bytes_claimed(input.as_bytes()), missing, "{input:?}");
    }
}

#[test]
fn malformed_input_names_its_fault() {
    let cases: [(&[u8], &str); 10] = [
        (b"*x\r\n", "invalid multibulk length"),
        (b"*2147483648\r\n", "invalid multibulk length"),
        (b"*1\r\n:1\r\n", "expected '$', got ':'"),
        (b"*1\r\n$-1\r\n", "invalid bulk length"),
        (b"*1\r\n$536870913\r\n", "invalid bulk length"),
        (b"*1\r\n$1\r\nab\r\n", "invalid CRLF in request"),
        (b"get \"a\r\n", "unbalanced quotes in request"),
        (&[b'a'; 65537], "too big inline request"),
        (&[b"*", &[b'1'; 40][..]].concat(), "too big mbulk count string"),
        (&[b"*1\r\n$", &[b'1'; 40][..]].concat(), "too big bulk count string"),
    ];
    for (input, message) in cases {
        for step in [1, input.len()] {
            assert_eq!(parse_all(input, step, LIMITS).unwrap_err().to_string(), message);
        }
    }
}

#[test]
fn strangers_may_send_little() {
    let limits = Limits { authenticated: false, ..LIMITS };
    assert_eq!(parse_all(b"*11\r\n", 9, limits), Err(ProtocolError::UnauthenticatedCount));
    assert_eq!(parse_all(b"*1\r\n$16385\r\n", 99, limits), Err(ProtocolError::UnauthenticatedLength));
    assert_eq!(parse_all(b"*10\r\n$16384\r\n", 99, limits), Ok(vec![]));
}

#[test]
fn empty_requests_and_inline_ones() {
    let requests = parse_all(b"*0\r\n*-1\r\n\r\nget a\n", 1, LIMITS).unwrap();
    assert_eq!(requests, [vec![], vec![], vec![], vec![b"get".to_vec(), b"a".to_vec()]]);
}

#[test]
fn a_line_cannot_pose_as_two_replies() {
    let mut out = Output::default();
    out.error("ERR a\r\n+OK");
    assert_eq!(out.to_vec(), b"-ERR a  +OK\r\n");
}

#[test]
fn resp3_types_read_back_and_fall_back() {
    let write = |protocol| {
        let mut out = Output::new(protocol);
        let mark = out.mark();
        out.double(1.5);
        out.verbatim(b"txt", "hi");
        out.boolean(true);
        out.nil();
        out.insert_header(mark, |out| out.map(2));
        out.to_vec()
    };
    assert_eq!(write(Protocol::Resp2), b"*4\r\n$3\r\n1.5\r\n$2\r\nhi\r\n:1\r\n$-1\r\n");
    let verbatim = Token::Verbatim { format: b"txt", text: b"hi" };
    let expected = [Token::Map(2), Token::Double(b"1.5"), verbatim, Token::Boolean(true), Token::Null];
    assert_eq!(Tokens(&write(Protocol::Resp3)).collect::<Vec<_>>(), expected);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn requests_survive_any_split(requests in vec(vec(vec(any::<u8>(), 0..120), 0..12), 1..5), step in 1..40usize) {
        let mut out = Output::default();
        requests.iter().for_each(|request| out.bulks(request));
        prop_assert_eq!(parse_all(&out.to_vec(), step, LIMITS), Ok(requests));
    }

    #[test]
    fn junk_parses_alike_however_it_is_split(junk in "[*$0-3\r\n\"a -]{0,40}") {
        prop_assert_eq!(parse_all(junk.as_bytes(), 1, LIMITS), parse_all(junk.as_bytes(), 99, LIMITS));
    }

    #[test]
    fn partial_sends_lose_nothing(steps in vec((0..40_000usize, 0..50_000usize), 1..12)) {
        let (mut out, mut copied, mut sent) = (Output::default(), Output::default(), Vec::new());
        for (index, (size, send)) in steps.into_iter().enumerate() {
            let value = Arc::new(vec![index as u8; size]);
            let mark = out.mark();
            out.bulk_shared(&value);
            out.truncate(mark);
            out.bulk_shared(&value);
            out.insert_header(mark, |out| out.array(1));
            copied.bulks([&*value]);
            let waiting = out.to_vec();
            prop_assert_eq!(waiting.len(), out.len());
            let send = send.min(waiting.len());
            sent.extend_from_slice(&waiting[..send]);
            out.consume(send);
        }
        sent.extend(out.to_vec());
        prop_assert!(sent == copied.to_vec());
    }
}
