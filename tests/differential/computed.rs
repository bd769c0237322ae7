//! Templates and words for HyperLogLog, geo, `SORT` and `LCS`.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::words::one_of;

/// Sketches are read as strings all along, since they must be Redis's byte for byte.
pub const HYPERLOGLOGS: &[&str] = &[
    "PFADD $sketch [ { $member } ]",
    "PFADD $sketch { $fresh }",
    "PFADD $sketch < $fresh >",
    "PFADD $sketch < $many $fresh $fresh >",
    "PFCOUNT $sketch",
    "PFCOUNT { $sketch }",
    "PFMERGE $sketch [ { $sketch } ]",
    "GET $sketch",
    "GET $sketch",
    "DEL $sketch",
    "DEL { $sketch }",
    "EXPIRE $sketch $lifetime",
];

pub const PLACES: &[&str] = &[
    "GEOADD $places [ NX | XX ] [ CH ] { $longitude $latitude $member }",
    "GEOADD $places < $longitude $latitude $many >",
    "GEOPOS $places [ { $member } ]",
    "GEOHASH $places [ { $member } ]",
    "GEODIST $places $member $member [ $unit ]",
    "GEOSEARCH $places ( FROMMEMBER $member | FROMLONLAT $longitude $latitude ) \
     ( BYRADIUS $distance $unit | BYBOX $distance $distance $unit ) \
     [ ASC | DESC ] [ COUNT $count [ ANY ] ] [ WITHCOORD ] [ WITHDIST ] [ WITHHASH ]",
    "GEOSEARCH $places FROMLONLAT $longitude $latitude ( BYRADIUS $distance km | BYBOX $distance $distance km )",
    "GEOSEARCHSTORE $places $places ( FROMMEMBER $member | FROMLONLAT $longitude $latitude ) \
     ( BYRADIUS $distance $unit | BYBOX $distance $distance $unit ) [ ASC | DESC ] [ COUNT $count [ ANY ] ]",
    "GEOSEARCHSTORE distances $places FROMLONLAT $longitude $latitude BYRADIUS $distance $unit COUNT 3 STOREDIST",
    "GEORADIUS $places $longitude $latitude $distance $unit [ ASC | DESC ] [ COUNT $count [ ANY ] ] \
     [ WITHCOORD | WITHDIST WITHHASH | STORE $places | STOREDIST distances | WITHDIST STORE $places ]",
    "GEORADIUS_RO $places $longitude $latitude $distance $unit [ WITHDIST ] [ COUNT $count ] [ DESC | STORE $places ]",
    "GEORADIUSBYMEMBER $places $member $distance $unit [ DESC ] [ WITHDIST | STORE $places | STOREDIST distances ]",
    "GEORADIUSBYMEMBER_RO $places $member $distance $unit [ WITHCOORD ] [ COUNT $count [ ANY ] ]",
];

/// Redis leaves to chance the order of an unsorted set, and under `ALPHA` that of equal weights in a set or a
/// `LIMIT`. Unless it stores the result, it also compares only up to a zero byte.
pub const SORTING: &[&str] = &[
    "RPUSH ( numbers | list1 ) { $integer } { $float }",
    "MSET { ( w1 | w2 | w3 | w-7 | wa | wb | wab | w ) ( $integer | $float ) }",
    "HSET ( h1 | h2 | ha | hb ) f $integer",
    "SORT ( numbers | $key ) [ LIMIT $index $index ] [ ASC | DESC ] [ STORE $list ]",
    "RPUSH words { a | b | ab | B | '' | 1 | 10 | 2 | $padded | $many }",
    "SORT ( words | numbers ) ALPHA [ LIMIT $index $index ] [ DESC ] [ { GET $look-up } ]",
    "SORT $key ALPHA [ LIMIT $index $index ] [ DESC ] [ { GET $look-up } ] STORE $list",
    "SORT $key BY ( w* | h*->f | string* | number* ) [ DESC ] [ LIMIT $count $count ] [ { GET $look-up } ] [ STORE $key ]",
    "SORT ( list1 | list2 | zset1 | zset2 ) BY nothing [ DESC ] [ LIMIT $index $index ] [ GET $look-up ]",
    "SORT $set BY nothing [ DESC ] [ LIMIT $index $index ] STORE $list",
    "SORT words BY ( w* | h*->f ) ALPHA [ DESC ]",
    "SORT_RO ( $key [ BY w* ] | words ALPHA ) [ LIMIT $index $index ] [ GET $look-up ] [ DESC | STORE $list ]",
];

pub const SUBSEQUENCES: &[&str] = &[
    "MSET string1 $letters string2 $letters",
    "LCS $string $string [ LEN ] [ IDX ] [ MINMATCHLEN $index ] [ WITHMATCHLEN ]",
];

pub fn word(pool: &str, rng: &mut StdRng) -> Option<Vec<u8>> {
    // Most places are in one town. The others are anywhere, or near an edge of the map.
    let degrees = |town: f64, limit: f64, rng: &mut StdRng| match rng.random_range(0..10) {
        0 => (limit - rng.random_range(0.0..1.0)) * [-1.0, 1.0].choose(rng).unwrap(),
        1 | 2 => rng.random_range(-limit..limit),
        _ => town + rng.random_range(0.0..0.3),
    };
    Some(match pool {
        "sketch" | "places" if rng.random_ratio(1, 20) => one_of("string1 hash1 list1 none1", rng),
        "sketch" | "places" => format!("{pool}{}", rng.random_range(1..4)).into(),
        "fresh" => format!("{:x}", rng.random::<u128>() >> rng.random_range(0..100)).into(),
        "longitude" => degrees(13.0, 180.0, rng).to_string().into(),
        "latitude" => degrees(52.0, 85.051, rng).to_string().into(),
        "distance" => one_of("0 1 5 20.5 100 700 3000 9000 50000 1e9", rng),
        "unit" => one_of("m km km KM mi ft", rng),
        "look-up" => one_of("# w* h*->f hash*->a h*-> *1 string* nothing", rng),
        "letters" => (0..rng.random_range(0..150)).map(|_| rng.random_range(b'a'..b'e')).collect(),
        _ => return None,
    })
}
