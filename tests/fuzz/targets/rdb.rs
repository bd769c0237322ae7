//! Any bytes are read as a dump, and as a payload of `RESTORE`. What is accepted can be written and read back.
#![no_main]

use herdless_rdb::write::Source;
use herdless_rdb::{Checksum, Item, Reader, Value, dump, restore};
use libfuzzer_sys::fuzz_target;

const MAX_INFLATED_BYTES: u64 = 1 << 20;
const CHECKSUM_BYTES: usize = 8;

fn with_checksum(body: &[u8]) -> Vec<u8> {
    [body, &Checksum::default().finish(body)].concat()
}

fn check_round_trip(value: &Value<'_>) {
    let source = match value {
        Value::String(bytes) => Source::String(bytes),
        Value::Collection(collection) if !collection.is_vacant() => Source::Collection(collection),
        _ => return,
    };
    match (value, restore(&dump(source), u64::MAX).expect("our own payload")) {
        (Value::String(before), Value::String(after)) => assert_eq!(*before, after),
        (Value::Collection(before), Value::Collection(after)) => {
            assert_eq!((before.type_name(), before.len()), (after.type_name(), after.len()));
        }
        (before, after) => panic!("{before:?} came back as {after:?}"),
    }
}

// The last eight bytes are replaced by the right checksum, so that real dumps and payloads serve as seeds.
fuzz_target!(|input: &[u8]| {
    let bytes = with_checksum(&input[..input.len().saturating_sub(CHECKSUM_BYTES)]);
    if let Ok(mut reader) = Reader::new(&bytes[..]) {
        while let Ok(Some(item)) = reader.next_item() {
            if let Item::Key(key) = item {
                check_round_trip(&key.value);
            }
        }
    } else if let Ok(value) = restore(&bytes, MAX_INFLATED_BYTES) {
        check_round_trip(&value);
    }
});
