//! The arguments that templates draw from. Pools are small, so that commands meet each other's data.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::{catalog, computed, grammar, streams};

pub type Args = Vec<Vec<u8>>;

/// Absolute expiries lie here, in seconds, and no relative one does. They compare exactly.
pub const DEADLINES: std::ops::Range<i64> = 3_000_000_000..3_000_000_004;
/// Relative expiries lie here: none passes during a test, and no two are close.
pub const LIFETIMES: std::ops::Range<i64> = 10_000_000..100_000_000;

const EDGE_INTEGERS: &str = "0 1 -1 127 128 -129 255 256 32767 -32769 2147483647 2147483648 -2147483649 \
    4294967295 4294967296 4611686018427387904 -4611686018427387904 9223372036854775806 \
    9223372036854775807 -9223372036854775807 -9223372036854775808";
const NOT_INTEGERS: &str = "'' ' ' ' 1' '1 ' +1 01 -0 1.0 1e2 - 9223372036854775808 -9223372036854775809 \
    18446744073709551616 nan inf -inf 1e400 abc ( (1 [a + * NX XX GT COUNT LIMIT WITHSCORES 'a\r\nb'";

/// Splits at spaces. Single quotes keep a word together.
pub fn split(text: &str) -> Args {
    let parts = text.split('\'').enumerate();
    let words =
        parts.flat_map(|(i, part)| if i % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
    words.map(Vec::from).collect()
}

pub fn one_of(words: &str, rng: &mut StdRng) -> Vec<u8> {
    split(words).choose(rng).unwrap().clone()
}

pub fn draw(pool: &str, rng: &mut StdRng) -> Args {
    match pool {
        "command" => grammar::expand(catalog::DATA.concat().choose(rng).unwrap(), rng),
        _ => vec![word(pool, rng)],
    }
}

fn word(pool: &str, rng: &mut StdRng) -> Vec<u8> {
    let rarely = rng.random_ratio(1, 10);
    let number = |number: i64| number.to_string().into_bytes();
    match pool {
        "key" => {
            let kind = one_of("string number hash set zset lex list stream none", rng);
            [kind, one_of("1 2", rng)].concat()
        }
        "string" | "number" | "hash" | "set" | "zset" | "lex" | "list" | "stream" if rarely => {
            word("key", rng)
        }
        "string" | "number" | "hash" | "set" | "zset" | "lex" | "list" | "stream" => {
            [pool.into(), one_of("1 1 2 2 3", rng)].concat()
        }
        "member" if rarely => match rng.random_range(0..6) {
            0 => vec![b'x'; rng.random_range(63..67)],
            1 => b"\0\xff\r\n".to_vec(),
            2 => word("integer", rng),
            _ => word("many", rng),
        },
        "member" => one_of("a b c d e ab '' 1 2 3 -7", rng),
        "many" => format!("m{}", rng.random_range(0..3000)).into(),
        "many-integers" => number(rng.random_range(-9000..9000)),
        "padded" => format!("{:-<40}", rng.random_range(0..100)).into(),
        "value" if rarely => vec![b'v'; *[44, 45, 300, 9000].choose(rng).unwrap()],
        "value" => word(["member", "member", "integer", "float"].choose(rng).unwrap(), rng),
        "integer" if rarely => one_of(EDGE_INTEGERS, rng),
        "integer" => number(rng.random_range(-10..100)),
        "index" | "count" if rarely => word(["edge", "far"].choose(rng).unwrap(), rng),
        "index" => number(rng.random_range(-6..7)),
        "count" => number(rng.random_range(0..5)),
        "far" => number(rng.random_range(-600..600)),
        "edge" => one_of(EDGE_INTEGERS, rng),
        "float" => one_of("0 1 -1 0.5 -2.25 10.125 3.0e3 .5 5. +4 1e10 0.1 1e-17 1e30 inf", rng),
        "score" if rarely => {
            one_of("inf -inf +inf -0 0.1 1e-7 1e17 1e21 1.7e308 5e-324 123456789.123456789", rng)
        }
        "score" => one_of("0 1 1 2 3 4 -1 1.5 -2.5 100", rng),
        "score-bound" => [one_of("'' '' (", rng), word("score", rng)].concat(),
        "lex-bound" if rng.random_ratio(1, 3) => one_of("- +", rng),
        "lex-bound" => [one_of("[ (", rng), word("member", rng)].concat(),
        "lifetime" | "deadline" | "deadline-ms" if rarely => {
            one_of("0 -1 1 -9999999999 9223372036854775807", rng)
        }
        "lifetime" => number(rng.random_range(LIFETIMES)),
        "deadline" => number(rng.random_range(DEADLINES)),
        "deadline-ms" => number(rng.random_range(DEADLINES.start * 1000..DEADLINES.end * 1000 - 500)),
        "timeout" if rarely => one_of("0 -1 x 1e30 inf", rng),
        "timeout" => b"0.001".to_vec(),
        "offset" if rarely => one_of("-1 4294967296 9223372036854775807 1000 #-1 #4294967296", rng),
        "offset" => number(rng.random_range(0..80)),
        "field-type" => one_of("i1 u1 i4 u4 i5 u8 i8 i16 u31 i32 u63 i63 i64 i64 u64 i0 I8", rng),
        "field-offset" => [one_of("'' '' #", rng), word("offset", rng)].concat(),
        "pattern" => one_of(r"* * a* *1 ? ?? [a-c]* [^a]* *[12] m1* s*t? \a [ ''", rng),
        // Those of "a" and of the empty string.
        "digest" => one_of("e6c632b61e964e1f E6C632B61E964E1F 2d06800538d394c2", rng),
        "channel" => one_of("a b ab m1", rng),
        "database" => one_of("0 0 0 1 1 15 16 -1", rng),
        "junk" => one_of([EDGE_INTEGERS, NOT_INTEGERS].choose(rng).unwrap(), rng),
        _ => streams::word(pool, rng)
            .or_else(|| computed::word(pool, rng))
            .unwrap_or_else(|| panic!("no pool named {pool}")),
    }
}
