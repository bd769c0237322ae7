use std::collections::BTreeMap;

use herdless_store::Glob;
use herdless_store::key_shape::pattern_of;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::traffic::Traffic;

#[test]
fn numbers_ids_and_hashes_become_stars() {
    for (key, pattern) in [
        ("home", "home"),
        ("user:42:profile", "user:*:profile"),
        ("user42", "user*"),
        ("api:v2:item:7", "api:v2:item:*"),
        ("{cart:9}:lines", "{cart:*}:lines"),
        ("report:2026-01-31", "report:*"),
        ("geo:10.0.0.1:city", "geo:*:city"),
        ("order:123e4567-abcd-face-a456-426614174000:total", "order:*:total"),
        ("blob:deadbeef", "blob:*"),
        ("feed:1", "feed:*"),
        (":1:page:3", ":1:page:*"),
        (":1:template.cache.sidebar.d41d8cd98f00b204e9800998ecf8427e", ":1:template.cache.sidebar.*"),
        (
            "views/products/show:0cc175b9c0f1b6a8/products/12-20260131120000",
            "views/products/show:*/products/*",
        ),
        ("flask_cache_view//items/3", "flask_cache_view//items/*"),
        ("flask_cache_Zk9x+QpL/aB3dTyWm0Rq8e", "flask_cache_*"),
        ("shop.models:get_product|17", "shop.models:get_product|*"),
        ("UserProfileCard:1", "UserProfileCard:*"),
        ("a b'[c]*\"$`\\", "a?b??c??????"),
        ("-x", "?x"),
        ("città:1", "citt*:*"),
    ] {
        assert_eq!(pattern_of(key.as_bytes()), pattern);
    }
}

#[test]
fn nearly_all_random_ids_have_one_shape() {
    let (lower, upper, digits) = ("abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123456789");
    let base62 = [lower, upper, digits].concat();
    let mut random = SmallRng::seed_from_u64(1);
    for (alphabet, length, least) in [
        ("0123456789abcdef".into(), 8, 1000),
        ([lower, digits].concat(), 32, 1000),
        ([upper, digits].concat(), 26, 1000),
        (base62.clone(), 40, 1000),
        (base62.clone() + "+/", 22, 900),
        (base62 + "-_", 21, 900),
    ] {
        let mut shapes = BTreeMap::new();
        for _ in 0..1000 {
            let id = (0..length).map(|_| *alphabet.as_bytes().choose(&mut random).unwrap());
            *shapes.entry(pattern_of(&b"id:".iter().copied().chain(id).collect::<Vec<_>>())).or_insert(0) +=
                1;
        }
        assert!(shapes["id:*"] >= least, "{alphabet}: {shapes:?}");
    }
}

#[test]
fn many_names_in_one_place_are_one_shape() {
    let (mut random, mut traffic) = (SmallRng::seed_from_u64(1), Traffic::default());
    for _ in 0..200 {
        let name: String = (0..6).map(|_| random.random_range('g'..='z')).collect();
        traffic.herd(2, &format!("user:{name}:feed")).herd(2, &format!(":1:{name}"));
    }
    let advice = traffic.advice();
    assert_eq!((&*advice[0].pattern, advice[0].duplicate_loads, advice.len()), ("user:*:feed", 200, 201));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn a_pattern_matches_its_key_and_is_one_plain_word(
        key in prop_oneof![any::<Vec<u8>>(), "[-a-gA-C0-3:./_ *\\[]{0,400}".prop_map(String::into_bytes)],
    ) {
        let pattern = pattern_of(&key);
        prop_assert!(Glob::new(pattern.as_bytes()).unwrap().matches(&key), "{pattern}");
        prop_assert!(!pattern.is_empty() && pattern.bytes().all(|byte| byte.is_ascii_graphic() && !b"'\"\\".contains(&byte)));
    }
}
