//! Damaged input is an error: never a panic, and never an allocation of a length that it merely claims.

use herdless_collections::{Collection, Hash};
use herdless_rdb::write::{self, Source};
use herdless_rdb::{Error, Foreign, Item, Reader, Value, check};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// A file without a checksum, so that damage reaches the decoders.
fn file(header: &str, body: &[u8]) -> Vec<u8> {
    [header.as_bytes(), body, &[write::END], &[0; 8]].concat()
}

/// A key of each encoding, with what it decodes to.
const SAMPLES: &[(&[u8], &str)] = &[
    (b"\0\x01k\xc1\x00\x80", "-32768"),
    (b"\0\x01k\xc3\x06\x0c\x01ab\xe0\x01\x01", "abababababab"),
    (b"\xfd\xff\xff\xff\x7f\xf8\x05\xf9\x05\0\x01k\x01v", "v"),
    (b"\x03\x01k\x02\x01a\x031.5\x01b\xfe", "a 1.5 b inf"),
    (b"\x0a\x01k\x11\x11\0\0\0\x0d\0\0\0\x02\0\0\x01a\x03\xfe\xff\xff", "a -1"),
    (b"\x0b\x01k\x0c\x02\0\0\0\x02\0\0\0\xfe\xff\x07\0", "-2 7"),
    (b"\x10\x01k\x0d\x0d\0\0\0\x02\0\x81a\x02\xdf\xff\x02\xff", "a -1"),
    (b"\x11\x01k\x0c\x0c\0\0\0\xff\xff\x81a\x02\x05\x01\xff", "a 5"),
    (b"\x12\x01k\x02\x01\x05plain\x02\x09\x09\0\0\0\x01\0\x07\x01\xff", "plain 7"),
    (
        b"\x07\x01k\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x02\x05\x03abcd\x05\x01x\0",
        "data of the module type ReJSON-RL",
    ),
    (b"\x0f\x01k\0\0\0\0\0", "a stream"),
];

fn show(value: Value<'_>) -> String {
    let text = |bytes: &[u8]| bytes.escape_ascii().to_string();
    let words: Vec<String> = match value {
        Value::String(bytes) => vec![text(&bytes)],
        Value::Foreign(foreign) => vec![foreign.to_string()],
        Value::Collection(Collection::List(list)) => list.iter().map(text).collect(),
        Value::Collection(Collection::Set(set)) => set.iter().map(|member| text(&member)).collect(),
        Value::Collection(Collection::Hash(hash)) => {
            hash.iter().flat_map(|(field, value)| [text(field), text(value)]).collect()
        }
        Value::Collection(Collection::SortedSet(set)) => {
            set.iter().flat_map(|(member, score)| [text(member), score.to_string()]).collect()
        }
    };
    words.join(" ")
}

#[test]
fn the_samples_decode() {
    for (body, expected) in SAMPLES {
        let bytes = file("REDIS0011", body);
        let mut reader = Reader::new(&bytes[..]).unwrap();
        let Some(Item::Key(key)) = reader.next_item().unwrap() else { panic!("no key") };
        assert_eq!(show(key.value), *expected);
        assert!(reader.next_item().unwrap().is_none());
    }
}

#[test]
fn the_header_decides_what_an_opcode_means() {
    for (header, body, expected) in [
        ("REDIS0014", &b"\xf3\x01meta\x02\x05\0"[..], Foreign::KeyMetadata),
        ("VALKEY080", b"\xf3\x03job\x01\x05\x06", Foreign::SlotImport),
    ] {
        let bytes = file(header, body);
        let mut reader = Reader::new(&bytes[..]).unwrap();
        assert!(matches!(reader.next_item(), Ok(Some(Item::Foreign(found))) if found == expected));
        assert!(reader.next_item().unwrap().is_none());
    }
}

#[test]
fn every_truncation_is_noticed() {
    let bytes = file("REDIS0011", &SAMPLES.iter().flat_map(|(body, _)| body.to_vec()).collect::<Vec<_>>());
    assert_eq!(check(&bytes[..]).unwrap(), SAMPLES.len() as u64);
    (0..bytes.len()).for_each(|end| assert!(matches!(check(&bytes[..end]), Err(Error::Truncated)), "{end}"));
}

#[test]
fn random_damage_yields_at_most_the_keys_that_fit() {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut refused = 0;
    for (body, _) in SAMPLES.iter().cycle().take(30_000) {
        let mut body = body.to_vec();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..body.len());
            body[at] = [rng.random(), rng.random_range(0..29), 0x80, 0x81, 0xff][rng.random_range(0..5)];
        }
        let header = if rng.random() { "REDIS0014" } else { "VALKEY080" };
        match check(&file(header, &body)[..]) {
            Ok(keys) => assert!(keys * 3 <= body.len() as u64),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 15_000, "{refused}");
}

#[test]
fn a_collection_written_in_parts_is_the_same_as_in_one() {
    for fields in [1, 300, 2000] {
        let mut hash = Hash::default();
        (0..fields).for_each(|field: u32| assert!(hash.insert(&field.to_be_bytes(), b"value")));
        let (hash, mut parts, mut next) = (Collection::Hash(hash), Vec::new(), Some(0));
        while let Some(from) = next {
            let enough = parts.len() + 50;
            next = write::items(&mut parts, &hash, from, enough);
        }
        let payload = herdless_rdb::dump(Source::Collection(&hash));
        assert_eq!(payload[1..payload.len() - 10], parts);
        assert!(
            matches!(herdless_rdb::restore(&payload, 0), Ok(Value::Collection(back)) if back.len() == hash.len())
        );
    }
}
