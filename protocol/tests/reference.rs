//! The encoder and the parser agree with another implementation, the redis-protocol crate.

use herdless_protocol::{Limits, Output, Parsed, Parser, Protocol, format_double};
use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redis_protocol::resp2::types::{OwnedFrame as Frame2, Resp2Frame};
use redis_protocol::resp3::types::{OwnedFrame as Frame3, VerbatimStringFormat};
use redis_protocol::{resp2, resp3};

/// One of each thing that an [`Output`] can write.
#[derive(Clone, Debug)]
enum Reply {
    Status(String),
    Error(String),
    Int(i64),
    Bulk(Vec<u8>),
    Nil,
    NilArray,
    Boolean(bool),
    Double(f64),
    BigNumber(i128),
    Verbatim(Vec<u8>),
    Array(Vec<Reply>),
    /// An array whose header is written after its items.
    Deferred(Vec<Reply>),
    Push(Vec<Reply>),
    Set(Vec<Reply>),
    Map(Vec<(Reply, Reply)>),
}

/// Line ends are likely, and lengths have one, two and three digits.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    let byte = || prop_oneof![any::<u8>(), Just(b'\r'), Just(b'\n')];
    prop_oneof![3 => vec(byte(), 0..12), 1 => vec(byte(), 97..103)]
}

fn reply() -> impl Strategy<Value = Reply> {
    let line =
        || vec(prop::sample::select(&['a', ' ', '\r', '\n', '$', 'é']), 0..8).prop_map(String::from_iter);
    let scalar = prop_oneof![
        line().prop_map(Reply::Status),
        line().prop_map(Reply::Error),
        prop_oneof![-2..102i64, any::<i64>(), Just(i64::MIN)].prop_map(Reply::Int),
        bytes().prop_map(Reply::Bulk),
        prop_oneof![Just(Reply::Nil), Just(Reply::NilArray)],
        any::<bool>().prop_map(Reply::Boolean),
        prop_oneof![any::<f64>(), -1e9..1e9, prop::num::f64::INFINITE].prop_map(Reply::Double),
        any::<i128>().prop_map(Reply::BigNumber),
        bytes().prop_map(Reply::Verbatim),
    ];
    scalar.prop_recursive(3, 32, 11, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..12).prop_map(Reply::Array),
            vec(inner.clone(), 0..12).prop_map(Reply::Deferred),
            vec(inner.clone(), 0..4).prop_map(Reply::Push),
            btree_set(bytes(), 0..4).prop_map(|set| Reply::Set(set.into_iter().map(Reply::Bulk).collect())),
            btree_map(bytes(), inner, 0..6).prop_map(|map| Reply::Map(
                map.into_iter().map(|(key, value)| (Reply::Bulk(key), value)).collect()
            )),
        ]
    })
}

fn one_line(text: &str) -> String {
    text.replace(['\r', '\n'], " ")
}

impl Reply {
    fn write(&self, out: &mut Output) {
        let mut aggregate = |header: fn(&mut Output, usize), items: &[Reply]| {
            header(out, items.len());
            items.iter().for_each(|item| item.write(out));
        };
        match self {
            Reply::Array(items) => aggregate(Output::array, items),
            Reply::Push(items) => aggregate(Output::push, items),
            Reply::Set(items) => aggregate(Output::set, items),
            Reply::Status(text) => out.status(text),
            Reply::Error(text) => out.error(text),
            Reply::Int(number) => out.int(*number),
            Reply::Bulk(bytes) => out.bulk(bytes),
            Reply::Nil => out.nil(),
            Reply::NilArray => out.nil_array(),
            Reply::Boolean(value) => out.boolean(*value),
            Reply::Double(number) => out.double(*number),
            Reply::BigNumber(number) => out.big_number(number.to_string().as_bytes()),
            Reply::Verbatim(text) => out.verbatim(b"txt", text),
            Reply::Deferred(items) => {
                let mark = out.mark();
                items.iter().for_each(|item| item.write(out));
                out.insert_header(mark, |out| out.array(items.len()));
            }
            Reply::Map(pairs) => {
                out.map(pairs.len());
                pairs.iter().flat_map(|(key, value)| [key, value]).for_each(|item| item.write(out));
            }
        }
    }

    fn in_resp2(&self) -> Frame2 {
        match self {
            Reply::Status(text) => Frame2::SimpleString(one_line(text).into()),
            Reply::Error(text) => Frame2::Error(one_line(text)),
            Reply::Int(number) => Frame2::Integer(*number),
            Reply::Boolean(value) => Frame2::Integer((*value).into()),
            Reply::Bulk(bytes) | Reply::Verbatim(bytes) => Frame2::BulkString(bytes.clone()),
            Reply::Nil | Reply::NilArray => Frame2::Null,
            Reply::Double(number) => Frame2::BulkString(format_double(*number).into()),
            Reply::BigNumber(number) => Frame2::BulkString(number.to_string().into()),
            Reply::Array(items) | Reply::Deferred(items) | Reply::Push(items) | Reply::Set(items) => {
                Frame2::Array(items.iter().map(Reply::in_resp2).collect())
            }
            Reply::Map(pairs) => Frame2::Array(
                pairs.iter().flat_map(|(key, value)| [key, value]).map(Reply::in_resp2).collect(),
            ),
        }
    }

    fn in_resp3(&self) -> Frame3 {
        let attributes = None;
        match self.clone() {
            Reply::Status(text) => Frame3::SimpleString { data: one_line(&text).into(), attributes },
            Reply::Error(text) => Frame3::SimpleError { data: one_line(&text), attributes },
            Reply::Int(data) => Frame3::Number { data, attributes },
            Reply::Bulk(data) => Frame3::BlobString { data, attributes },
            Reply::Nil | Reply::NilArray => Frame3::Null,
            Reply::Boolean(data) => Frame3::Boolean { data, attributes },
            Reply::Double(data) => Frame3::Double { data, attributes },
            Reply::BigNumber(number) => Frame3::BigNumber { data: number.to_string().into(), attributes },
            Reply::Verbatim(data) => {
                Frame3::VerbatimString { data, format: VerbatimStringFormat::Text, attributes }
            }
            Reply::Array(items) | Reply::Deferred(items) => {
                Frame3::Array { data: items.iter().map(Reply::in_resp3).collect(), attributes }
            }
            Reply::Push(items) => {
                Frame3::Push { data: items.iter().map(Reply::in_resp3).collect(), attributes }
            }
            Reply::Set(items) => {
                Frame3::Set { data: items.iter().map(Reply::in_resp3).collect(), attributes }
            }
            Reply::Map(pairs) => {
                let data = pairs.iter().map(|(key, value)| (key.in_resp3(), value.in_resp3())).collect();
                Frame3::Map { data, attributes }
            }
        }
    }

    fn encoded(&self, protocol: Protocol) -> Vec<u8> {
        let mut out = Output::new(protocol);
        self.write(&mut out);
        out.to_vec()
    }
}

fn request_frame<'a>(words: impl IntoIterator<Item = &'a [u8]>) -> Frame2 {
    Frame2::Array(words.into_iter().map(|word| Frame2::BulkString(word.into())).collect())
}

fn their_request(words: &[Vec<u8>]) -> Vec<u8> {
    let frame = request_frame(words.iter().map(Vec::as_slice));
    let mut bytes = vec![0; frame.encode_len(false)];
    resp2::encode::encode(&mut bytes, &frame, false).unwrap();
    bytes
}

/// The request at the start of `input` and its length, if there is a whole and valid one.
fn our_reading(parser: &mut Parser, input: &[u8]) -> Option<(Frame2, usize)> {
    let mut words = Vec::new();
    match parser.parse(input, Limits { max_bulk_bytes: 1 << 20, authenticated: true }, &mut words) {
        Ok(Parsed::Array { length }) => Some((request_frame(words), length)),
        _ => None,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn they_read_our_replies(reply in reply()) {
        let bytes = reply.encoded(Protocol::Resp2);
        prop_assert_eq!(resp2::decode::decode(&bytes).unwrap(), Some((reply.in_resp2(), bytes.len())));
        let bytes = reply.encoded(Protocol::Resp3);
        prop_assert_eq!(resp3::decode::complete::decode(&bytes).unwrap(), Some((reply.in_resp3(), bytes.len())));
    }

    #[test]
    fn a_request_is_whole_for_both_at_the_same_byte(words in vec(bytes(), 0..12), next in bytes(), step in 1..20usize) {
        let request = their_request(&words);
        let mut parser = Parser::default();
        for arrived in (0..request.len()).step_by(step) {
            prop_assert_eq!(resp2::decode::decode(&request[..arrived]).unwrap(), None);
            prop_assert_eq!(our_reading(&mut parser, &request[..arrived]), None);
        }
        let expected = (request_frame(words.iter().map(Vec::as_slice)), request.len());
        prop_assert_eq!(our_reading(&mut parser, &[request, next].concat()), Some(expected));
    }

    /// They accept more, such as `+1` for a length.
    #[test]
    fn a_damaged_request_that_we_accept_is_the_same_to_them(words in vec(bytes(), 1..4), byte in prop::sample::select(b"012*$\r\nx")) {
        let request = their_request(&words);
        for at in 0..request.len() {
            let mut damaged = request.clone();
            damaged[at] = byte;
            if let Some(ours) = our_reading(&mut Parser::default(), &damaged) {
                prop_assert_eq!(resp2::decode::decode(&damaged).unwrap(), Some(ours));
            }
        }
    }
}
