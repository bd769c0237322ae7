//! Slots, and the shares of a fixed list.

use herdless_cluster::{Address, Layout, SlotSet, key_slot};

#[test]
fn a_fixed_list_gives_one_map_in_any_order() {
    let map = |list: [&str; 3]| Layout::fixed(&list.map(|entry| entry.parse().unwrap()));
    assert_eq!(map(["b:1", "A:2", "[::1]:3"]), map(["0::1:3", "a:2", "b:1"]));
    for text in ["a", "a:0", "a:65536", ":1", "a b:1", "a\r\n:1", "0.0.0.0:1"] {
        assert!(text.parse::<Address>().is_err(), "{text}");
    }
}

#[test]
fn hash_tags_are_those_of_redis() {
    assert_eq!(key_slot(b"123456789"), 0x31c3);
    for (key, hashed) in [("{a}b", "a"), ("x{a}{b}", "a"), ("x{{a}}", "{a"), ("}{a}", "a")] {
        assert_eq!(key_slot(key.as_bytes()), key_slot(hashed.as_bytes()), "{key}");
    }
    assert_ne!(key_slot(b"{}{a}"), key_slot(b"a"));
}

#[test]
fn a_stored_range_outside_the_slots_is_refused() {
    for json in ["[[0,16384]]", "[[2,1]]"] {
        assert!(
            serde_json::from_str::<SlotSet>(json).unwrap_err().to_string().contains("not a range of slots")
        );
    }
}
