//! Bytes on the socket.

use std::net::Shutdown;

use herdless_testkit::{Process, encode};

#[test]
fn requests_may_be_split_at_any_byte_and_mix_with_inline_ones() {
    let server = Process::herdless(&[]);
    let mut c = server.connect();
    let requests = [
        &encode(&[&b"SET"[..], b"\0\r\n", b"\xff$"])[..],
        b"\r\n*0\r\nget \"\\x00\\r\\n\"\n",
        &encode(&["PING"]),
    ]
    .concat();
    for step in [1, 2, 7, requests.len()] {
        requests.chunks(step).for_each(|chunk| c.send_bytes(chunk));
        ["+OK", r"'\xff$'", "+PONG"].iter().for_each(|reply| c.expect(reply));
    }
}

#[test]
fn malformed_input_closes_only_its_own_connection() {
    let server = Process::herdless(&[]);
    let mut bystander = server.connect();
    let cases: [(&[u8], &str); 4] = [
        (b"*1\r\n$536870913\r\n", "invalid bulk length"),
        (b"*1\r\n*1\r\n", "expected '$', got '*'"),
        (b"GET \"a\r\n", "unbalanced quotes in request"),
        (&[b'a'; 65537], "too big inline request"),
    ];
    for (input, error) in cases {
        let mut c = server.connect();
        c.send_bytes(&[b"PING\r\n", input].concat());
        c.expect("+PONG");
        c.expect(&format!("-ERR Protocol error: {error}"));
        c.expect_closed();
        bystander.check("PING", "+PONG");
    }
}

#[test]
fn a_claimed_length_takes_no_memory() {
    let server = Process::herdless(&[]);
    let mut liars: Vec<_> = (0..20).map(|_| server.connect()).collect();
    liars.iter_mut().for_each(|liar| liar.send_bytes(b"*2147483647\r\n$536870912\r\nabc"));
    let mut c = server.connect();
    herdless_testkit::eventually("all have been read", || {
        c.run("CLIENT LIST").text().matches("qbuf=28 ").count() == 20
    });
    assert!(c.info("used_memory_rss").parse::<u64>().unwrap() < 256 << 20);
}

#[test]
fn large_values_and_long_pipelines_arrive_whole() {
    let server = Process::herdless(&[]);
    let mut c = server.connect();
    let value: Vec<u8> = (0..3_000_000u32).map(|index| (index % 251) as u8).collect();
    assert_eq!(c.call(&[b"SET", b"big", &value[..]]).to_string(), "+OK");
    // Far more is asked for than the server will hold unsent, before anything is read.
    c.send_bytes(
        &[b"GET big\r\nSETRANGE big 0 \"\\x00\"\r\n".repeat(30), b"INCR n\r\n".repeat(50_000)].concat(),
    );
    c.socket().shutdown(Shutdown::Write).unwrap();
    for _ in 0..30 {
        assert!(c.read().bytes() == value);
        c.expect("3000000");
    }
    (1..=50_000).for_each(|count| assert_eq!(c.read().int(), count));
    c.expect_closed();
}

#[test]
fn a_user_s_text_cannot_forge_a_reply() {
    let server = Process::herdless(&[]);
    let mut c = server.connect();
    assert_eq!(
        c.call(&["a\r\n+OK", "b\n"]).to_string(),
        "-ERR unknown command 'a  +OK', with args beginning with: 'b ' "
    );
    c.check("PING", "+PONG");
}
