//! Damaged input is an error: never a panic, and never an allocation of a length that it merely claims.

use std::iter::once;

use herdless_collections::stream::{Delivery, Group, StreamId};
use herdless_collections::{Collection, Hash, Stream};
use herdless_rdb::write::{self, Source};
use herdless_rdb::{Dialect, Error, Foreign, Item, Reader, Value, check};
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
    (b"\x09\x01k\x13\x02\x01a\x01\x02bxx\xfe\x01\0\0\0c\x02\0de\xff", "a b c de"),
    (b"\x0b\x01k\x0c\x02\0\0\0\x02\0\0\0\xfe\xff\x07\0", "-2 7"),
    (b"\x10\x01k\x0d\x0d\0\0\0\x02\0\x81a\x02\xdf\xff\x02\xff", "a -1"),
    (b"\x11\x01k\x0c\x0c\0\0\0\xff\xff\x81a\x02\x05\x01\xff", "a 5"),
    (b"\x12\x01k\x02\x01\x05plain\x02\x09\x09\0\0\0\x01\0\x07\x01\xff", "plain 7"),
    (
        b"\x07\x01k\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x02\x05\x03abcd\x05\x01x\0",
        "data of the module type ReJSON-RL",
    ),
    (b"\x0f\x01k\0\0\0\0\0", ""),
    (
        b"\x15\x01k\x01\x10\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\0\
          \x1d\x1d\0\0\0\x0a\0\x01\x01\0\x01\x01\x01\x81a\x02\0\x01\x02\x01\0\x01\x03\x01\x81b\x02\x04\x01\xff\
          \x01\x05\x03\x05\x03\0\0\x01\x01\x01g\x05\x03\x01\
          \x01\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\x03\x09\0\0\0\0\0\0\0\x01\
          \x01\x01c\x09\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\x03",
        "5-3 a b",
    ),
    (b"\x18\x01k\x09\0\0\0\0\0\0\0\x02\x01\x01a\x01b\0\x01c\x01d", "a b c d"),
    // Redis 8.10's hash templates: inline, with packed or plain names and values, and then by number.
    (b"\x1d\x01k\0\x0a\x0a\0\0\0\x01\0\x81a\x02\xff\x0c\x0c\0\0\0\x02\0\x07\x01\x81b\x02\xff", "a b"),
    (b"\x1f\x01k\x01\x02\x01a\x02bb\x01x\xc0\x05", "a x bb 5"),
    (b"\xf2\x07\x01\x01a\x1e\x01k\x0c\x0c\0\0\0\x02\0\x07\x01\x81b\x02\xff", "a b"),
    (b"\xf2\x08\x02\x01a\x02bb\x20\x01k\x08\x01x\x01y", "a x bb y"),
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
        Value::Collection(Collection::Stream(stream)) => {
            let entries = stream.log().ascending(StreamId::MIN);
            entries
                .flat_map(|entry| {
                    once(text(entry.id.text().as_ref())).chain(entry.fields.flatten().map(text))
                })
                .collect()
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
        let bytes = file("REDIS0015", body);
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
fn only_versions_from_5_on_end_in_a_checksum() {
    for version in 1..=6 {
        let summed = file(&format!("REDIS{version:04}"), SAMPLES[0].0);
        let [with, without] = [&summed[..], &summed[..summed.len() - 8]].map(|bytes| check(bytes).ok());
        assert_eq!([with, without], if version < 5 { [None, Some(1)] } else { [Some(1), None] });
    }
    assert!(matches!(check(&b"REDIS0000\xff"[..]), Err(Error::Version(_))));
}

#[test]
fn every_truncation_is_noticed() {
    let bytes = file("REDIS0015", &SAMPLES.iter().flat_map(|(body, _)| body.to_vec()).collect::<Vec<_>>());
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
            body[at] = [rng.random(), rng.random_range(0..33), 0x80, 0x81, 0xff][rng.random_range(0..5)];
        }
        let header = if rng.random() { "REDIS0015" } else { "VALKEY080" };
        match check(&file(header, &body)[..]) {
            Ok(keys) => assert!(keys * 3 <= body.len() as u64),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 15_000, "{refused}");
}

fn hash(fields: u32, expires: bool) -> Collection {
    let mut hash = Hash::default();
    (0..fields).for_each(|field| assert!(hash.insert(&field.to_be_bytes(), b"value")));
    hash.set_expiry(0, expires.then_some(5));
    hash.into()
}

/// Every entry has one field of this name, and is pending in two groups.
fn stream(entries: u64, name: &[u8]) -> Collection {
    let (mut stream, mut group) = (Stream::default(), Group::default());
    for ms in 1..=entries {
        let (id, consumer) = (StreamId { ms, sequence: 0 }, [ms as u8 % 3]);
        assert!(stream.push(id, &[[name, b"value"]]));
        group.see(&consumer, 1);
        group.assign(id, &consumer, Delivery { at: 1, count: ms });
    }
    assert!(stream.add_group(b"a", group.clone()) && stream.add_group(b"b", group));
    stream.into()
}

#[test]
fn a_collection_written_in_parts_is_the_same_as_in_one() {
    let hashes = [1, 300, 2000].into_iter().flat_map(|fields| [hash(fields, false), hash(fields, true)]);
    let all = hashes.chain([stream(0, b"name"), stream(450, b"name")]);
    for (collection, dialect) in all.flat_map(|one| [(one.clone(), Dialect::Redis), (one, Dialect::Valkey)]) {
        let (mut parts, mut next) = (Vec::new(), Some(0));
        while let Some(from) = next {
            let enough = parts.len() + 50;
            next = write::items(&mut parts, &collection, from, enough, dialect);
            assert!(parts.len() < enough + 4096);
        }
        let payload = herdless_rdb::dump_in(dialect, Source::Collection(&collection));
        assert_eq!(payload[1..payload.len() - 10], parts);
        let Ok(Value::Collection(back)) = herdless_rdb::restore(&payload, 0) else { panic!("not restored") };
        assert_eq!(herdless_rdb::dump_in(dialect, Source::Collection(&back)), payload);
    }
}

#[test]
fn long_names_that_a_streams_entries_share_count_as_decompressed() {
    let payload = herdless_rdb::dump(Source::Collection(&stream(51, &[b'n'; 2000])));
    assert!(herdless_rdb::restore(&payload, 100_000).is_ok());
    assert!(matches!(herdless_rdb::restore(&payload, 99_999), Err(Error::TooLarge)));
}
