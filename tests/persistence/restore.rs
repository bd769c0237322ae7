//! `DUMP` and `RESTORE`.

use herdless_rdb::Checksum;
use herdless_testkit::Client;

use super::Dir;
use crate::harness::{START_MS, transcript};

fn payload(body: &[u8], version: u8) -> Vec<u8> {
    let summed = [body, &[version, 0]].concat();
    [&summed[..], &Checksum::default().finish(&summed)].concat()
}

fn restore(client: &mut Client, payload: &[u8], ttl_and_options: &str) -> String {
    let words: Vec<&[u8]> = ttl_and_options.split(' ').map(str::as_bytes).collect();
    client.call(&[&[&b"RESTORE"[..], b"key", words[0], payload], &words[1..]].concat()).to_string()
}

#[test]
fn options_work_as_in_redis() {
    let dir = Dir::new();
    let server = dir.simulated("");
    let (mut client, value) = (server.connect(), payload(b"\0\x01v", 11));
    let later = format!("{} absttl replace", START_MS + 70);
    for (options, reply, then) in [
        ("-1", "-ERR Invalid TTL value, must be >= 0", "DUMP key => nil"),
        ("9223372036854775807", "-ERR invalid expire time in 'restore' command", "EXISTS key => 0"),
        ("0 IDLETIME -1", "-ERR Invalid IDLETIME value, must be >= 0", ""),
        ("0 FREQ 256", "-ERR Invalid FREQ value, must be >= 0 and <= 255", ""),
        ("0 FREQ 1 IDLETIME 1", "-ERR syntax error", ""),
        ("0 FREQ", "-ERR syntax error", ""),
        ("500", "+OK", "PTTL key => 500"),
        ("0", "-BUSYKEY Target key name already exists.", "PTTL key => 500"),
        (&later, "+OK", "PTTL key => 70"),
        ("1 ABSTTL REPLACE", "+OK", "EXISTS key => 0"),
        (
            "0 IDLETIME 1000",
            "+OK",
            "OBJECT IDLETIME key => 1000 \n CONFIG SET maxmemory-policy allkeys-lfu => +OK",
        ),
        ("0 REPLACE FREQ 100", "+OK", "OBJECT FREQ key => 100"),
    ] {
        assert_eq!(restore(&mut client, &value, options), reply, "{options}");
        transcript(&mut client, then);
    }
    assert_eq!(client.run("DUMP key").bytes(), value);
}

#[test]
fn a_bad_payload_is_refused_and_replaces_nothing() {
    let dir = Dir::new();
    let server = dir.simulated("");
    let mut client = server.connect();
    client.check("SET key old", "+OK");
    let (footer, format) = ("-ERR DUMP payload version or checksum are wrong", "-ERR Bad data format");
    let too_large = "-ERR DUMP payload exceeds maximum allowed size (proto-max-bulk-len)";
    for (payload, reply) in [
        (Vec::new(), footer),
        (b"\0\x01v\x0b\0-wrong--".to_vec(), footer),
        (payload(b"\0\x01v", 16), footer),
        (payload(b"", 11), format),
        (payload(b"\x01\x00", 11), format),
        (payload(b"\x02\x02\x01a\x01a", 11), format),
        (payload(b"\x01\x81\xff\xff\xff\xff\xff\xff\xff\xff\x01a", 11), format),
        (payload(b"\0\x80\xff\xff\xff\xffv", 11), format),
        (payload(b"\0\xc3\x02\x80\x7f\xff\xff\xff\0v", 11), too_large),
    ] {
        assert_eq!(restore(&mut client, &payload, "0 REPLACE"), reply, "{}", payload.escape_ascii());
    }
    client.check("GET key", "'old'");
}
