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

#[cfg(target_os = "linux")]
#[test]
fn a_claimed_length_takes_no_memory() {
    let server = Process::herdless(&[]);
    let mut liars: Vec<_> = (0..20).map(|_| server.connect()).collect();
    liars.iter_mut().for_each(|liar| liar.check("PING", "+PONG"));
    // Address space, since memory that is reserved but untouched is not resident.
    let reserved = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")?.strip_suffix("kB"));
        size.unwrap().trim().parse::<u64>().unwrap() << 10
    };
    let before = reserved();
    liars.iter_mut().for_each(|liar| liar.send_bytes(b"*2147483647\r\n$536870912\r\nabc"));
    let mut c = server.connect();
    herdless_testkit::eventually("all have been read", || {
        c.run("CLIENT LIST").text().matches("qbuf=28 ").count() == 20
    });
    assert!(reserved().saturating_sub(before) < 512 << 20, "it has made room for a claim");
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

#[test]
fn large_arguments_that_arrive_in_pieces_stay_whole_and_in_their_places() {
    let server = Process::herdless(&[]);
    let (mut c, mut observer) = (server.connect(), server.connect());
    let [one, two] = [7, 11]
        .map(|step| (0..100_000).map(|at| char::from(b'a' + (at / step % 26) as u8)).collect::<String>());
    let (both, quoted) = (format!("['{one}' '{two}']"), |text: &str| format!("'{text}'"));
    let exchanges: [(&[&str], &str); 12] = [
        (&["SET", "a", &one, "EX", "100"], "+OK"),
        (&["APPEND", "a", "!"], "100001"),
        (&["GET", "a"], &quoted(&format!("{one}!"))),
        (&["MSET", "", "empty", "a", &one, "b", &two], "+OK"),
        (&["MGET", "a", "b"], &both),
        (&["GET", &one], "nil"),
        (&["XSET", &two, &one], "1"),
        (&["GET", &two], &quoted(&one)),
        (&["MULTI"], "+OK"),
        (&["ECHO", &two], "+QUEUED"),
        (&["EXEC"], &format!("['{two}']")),
        (&["DEL", &two], "1"),
    ];
    let requests: Vec<u8> = exchanges.iter().flat_map(|(request, _)| encode(request)).collect();
    let mut received = || observer.info("total_net_input_bytes").parse::<usize>().unwrap();
    for step in [9_000, 20_000, 70_001, 100_020] {
        for piece in requests.chunks(step) {
            let before = received();
            c.send_bytes(piece);
            herdless_testkit::eventually("the piece has been read", || received() >= before + piece.len());
        }
        exchanges.iter().for_each(|(_, reply)| c.expect(reply));
    }
}

#[test]
fn a_run_of_hits_is_counted_and_ends_at_whatever_is_no_plain_hit() {
    let server = crate::harness::Simulated::start("");
    let mut c = server.connect();
    for write in [
        "SET a 1",
        "SET due 2 PX 5",
        "RPUSH list x",
        "XSET tagged 3 TAGS 1 t",
        "XSETNIL absent",
        "CONFIG RESETSTAT",
    ] {
        c.prepare(write);
    }
    server.advance(6);
    let wrong_type = "-WRONGTYPE Operation against a key holding the wrong kind of value";
    #[rustfmt::skip]
    let exchanges = [
        ("GET a", "'1'"), ("GET tagged", "'3'"), ("GET due", "nil"), ("GET a", "'1'"), ("GET list", wrong_type), ("GET absent", "nil"),
        ("GET a", "'1'"), ("XGET a", "['1' 'use' 'fresh' nil -1]"), ("XTAG DEL t", "+OK"), ("GET tagged", "nil"),
        ("SELECT 1", "+OK"), ("GET a", "nil"), ("SELECT 0", "+OK"), ("MULTI", "+OK"), ("GET a", "+QUEUED"), ("EXEC", "['1']"),
    ];
    let requests = exchanges.map(|(request, _)| encode(&request.split(' ').collect::<Vec<_>>()));
    c.send_bytes(&requests.concat());
    exchanges.iter().for_each(|(_, reply)| c.expect(reply));
    assert!(c.info_in("commandstats", "cmdstat_get").starts_with("calls=10,"));
    assert_eq!([c.info("keyspace_hits"), c.info("keyspace_misses")], ["7", "4"]);
}
