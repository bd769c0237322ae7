//! Dumps that stop the start.

use std::fs;

use herdless_rdb::Checksum;

use super::data::set_many;
use super::{Dir, assert_mentions};

const SOUND: &[u8] = include_bytes!("dumps/herdless-1.rdb");

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

#[test]
fn a_bad_dump_stops_the_start_or_is_kept_aside() {
    for (dump, cause) in [
        (Vec::new(), "truncated"),
        (SOUND[..SOUND.len() - 3].to_vec(), "truncated"),
        (replaced(SOUND, b"member", b"mamber"), "checksum"),
        ([SOUND, b"*1\r\n"].concat(), "goes on after its checksum"),
        ([SOUND, &[b'a'; 41]].concat(), "goes on after its checksum"),
        (replaced(SOUND, b"REDIS0011", b"REDIS0016"), "REDIS0016"),
        (replaced(SOUND, b"\x05\x04zset", b"\x63\x04zset"), "does not know: 99"),
        (b"this is something else".to_vec(), "not an RDB file"),
    ] {
        let dir = Dir::holding(&dump);
        let refusal = dir.refusal(&["--skip-unloadable-keys", "yes", "--save", "1 0"]);
        assert_mentions(&refusal, &["dump.rdb", cause, "--skip-bad-dump yes"]);

        let (server, mut client) = dir.herdless(&["--skip-bad-dump", "yes"]);
        assert_mentions(&server.log(), &[cause, "starting empty"]);
        client.check("KEYS *", "[]");
        client.check("XRULE LIST", "[]");
        client.check("SAVE", "+OK");
        client.check("SAVE", "+OK");
        let kept: Vec<_> = dir.others().iter().map(|file| fs::read(file).unwrap()).collect();
        assert_eq!(kept, [dump]);
        assert_mentions(&server.log(), &["dump.rdb.skipped-"]);
    }
}

#[test]
fn the_fields_of_a_newer_herdless_are_not_guessed_at() {
    let body = replaced(&SOUND[..SOUND.len() - 8], b"herdless-format\x011", b"herdless-format\x019");
    let dir = Dir::holding(&[&body[..], &Checksum::default().finish(&body)].concat());
    assert_mentions(&dir.refusal(&[]), &["a newer herdless ('9')", "--skip-unloadable-keys yes"]);
    let server = dir.simulated("--skip-unloadable-keys yes");
    let mut client = server.connect();
    client.check("GET fresh", "'value'");
    client.check("XRULE LIST", "[]");
}

#[test]
fn a_modules_own_record_is_passed_over_but_its_keys_are_not() {
    const MODULE_ID: &[u8] = b"\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03";
    let record = [b"\xf7", MODULE_ID, b"\x02\x02\x02\x00\x00"].concat();
    let dump = |more: &[u8]| [b"REDIS0011", &record[..], b"\0\x01k\x01v", more, b"\xff", &[0; 8]].concat();
    let dir = Dir::holding(&dump(b""));
    let (server, mut client) = dir.herdless(&[]);
    client.check("GET k", "'v'");
    assert_mentions(&server.log(), &["a module's own record", "ReJSON-RL"]);
    let with_key = Dir::holding(&dump(&[b"\x07\x01j", MODULE_ID, b"\0"].concat()));
    assert_mentions(&with_key.refusal(&[]), &["data of the module type ReJSON-RL ('j')"]);
}

#[test]
fn a_dump_of_redis_2_loads() {
    let dir = Dir::holding(
        b"REDIS0002\xfe\x00\x09\x01h\x07\x01\x01a\x01\x00b\xff\xfd\xff\xff\xff\x7f\0\x01k\x01v\xff",
    );
    let (_server, mut client) = dir.herdless(&[]);
    client.check("HGETALL h", "['a' 'b']");
    client.check("EXPIRETIME k", "2147483647");
}

#[test]
fn a_dump_over_maxmemory_is_evicted_from_or_refused() {
    let dir = Dir::new();
    let (_first, mut client) = dir.herdless(&[]);
    set_many(&mut client, 4000, &"v".repeat(1000), &[]);
    client.check("SAVE", "+OK");
    assert_mentions(
        &dir.refusal(&["--maxmemory", "1mb"]),
        &["does not fit in maxmemory", "--skip-unloadable-keys yes"],
    );
    for way_out in [["--skip-unloadable-keys", "yes"], ["--maxmemory-policy", "allkeys-lru"]] {
        let (server, mut client) =
            dir.herdless(&[["--maxmemory", "1mb"], ["--save", "3600 1"], way_out].concat());
        assert!((500..1100).contains(&client.run("DBSIZE").int()));
        assert!(server.log().lines().any(|line| line.contains("WARN") && line.contains("maxmemory")));
    }
}

#[test]
fn bad_places_are_named() {
    let dir = Dir::new();
    assert_mentions(&dir.refusal(&["--dir", "no/such/place"]), &["no/such/place", "not a directory"]);
    assert_mentions(&dir.refusal(&["--dbfilename", "../dump.rdb"]), &["can't be a path"]);
    fs::create_dir(dir.dump()).unwrap();
    assert_mentions(&dir.refusal(&[]), &["dump.rdb", "directory", "--skip-bad-dump yes"]);
}
