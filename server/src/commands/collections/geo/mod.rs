//! Places: the members of a sorted set whose scores say where they are.

mod query;
mod search;

use herdless_algorithms::geo::Point;
use herdless_collections::SortedSet;
use herdless_protocol::Output;
use smallvec::SmallVec;

use self::query::{Form, destination};
use self::search::search;
use super::sorted_sets::{Options, add_scored};
use super::{READS, UPDATES, one_of};
use crate::exec::{Args, Category, Command, Context, Error, Family, Floats, Outcome};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "geo", category: Category::GEO, commands: &[
    Command::new("geoadd", -5, geoadd, flags!(WRITE | DENY_OOM), UPDATES)
        .doc("key [NX | XX] [CH] longitude latitude member [longitude latitude member ...]", "Adds places, or moves them."),
    Command::new("geopos", -2, |cx, args| describe(cx, args, write_point, Output::nil_array), flags!(READONLY), READS)
        .doc("key [member ...]", "Gives the longitudes and latitudes of places."),
    Command::new("geohash", -2, |cx, args| describe(cx, args, |out, point| out.bulk(point.geohash()), Output::nil), flags!(READONLY), READS)
        .doc("key [member ...]", "Gives the standard geohashes of places."),
    Command::new("geodist", -4, geodist, flags!(READONLY), READS)
        .doc("key member member [M | KM | FT | MI]", "Gives the distance between two places."),
    Command::new("geosearch", -7, |cx, args| search(cx, args, Form::Search, false), flags!(READONLY), READS)
        .doc("key <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]", "Finds the places in a circle or a box."),
    Command::new("geosearchstore", -8, |cx, args| search(cx, args, Form::Search, true), flags!(WRITE | DENY_OOM), &[key!(1: OW | UPDATE), key!(2: RO | ACCESS)])
        .doc("destination source <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [ASC | DESC] [COUNT count [ANY]] [STOREDIST]", "Stores the places in a circle or a box, or their distances."),
    Command::new("georadius", -6, |cx, args| search(cx, args, Form::AroundPoint, true), flags!(WRITE | DENY_OOM), &[
            key!(1: RO | ACCESS),
            key!(after "STORE" from 6, |args| destination(args, 6, "STORE"); OW | UPDATE),
            key!(after "STOREDIST" from 6, |args| destination(args, 6, "STOREDIST"); OW | UPDATE),
        ])
        .doc("key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]", "An older GEOSEARCH, around a point."),
    Command::new("georadius_ro", -6, |cx, args| search(cx, args, Form::AroundPoint, false), flags!(READONLY), READS)
        .doc("key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]", "GEORADIUS that cannot store."),
    Command::new("georadiusbymember", -5, |cx, args| search(cx, args, Form::AroundMember, true), flags!(WRITE | DENY_OOM), &[
            key!(1: RO | ACCESS),
            key!(after "STORE" from 5, |args| destination(args, 5, "STORE"); OW | UPDATE),
            key!(after "STOREDIST" from 5, |args| destination(args, 5, "STOREDIST"); OW | UPDATE),
        ])
        .doc("key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]", "An older GEOSEARCH, around a place."),
    Command::new("georadiusbymember_ro", -5, |cx, args| search(cx, args, Form::AroundMember, false), flags!(READONLY), READS)
        .doc("key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]", "GEORADIUSBYMEMBER that cannot store."),
]};

fn point(floats: Floats, longitude: &[u8], latitude: &[u8]) -> Outcome<Point> {
    let (longitude, latitude) =
        floats.parse(longitude).zip(floats.parse(latitude)).ok_or(Error::NOT_FLOAT)?;
    Point::new(longitude, latitude)
        .ok_or_else(|| format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}").into())
}

fn place_of(set: &SortedSet, member: &[u8]) -> Option<Point> {
    set.score(member).map(Point::from_score)
}

/// A unit of length, in metres.
fn unit(arg: &[u8]) -> Outcome<f64> {
    one_of(arg, &[("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)])
        .map_err(|_| "ERR unsupported unit provided. please use M, KM, FT, MI".into())
}

fn write_point(out: &mut Output, point: Point) {
    out.array(2);
    out.double(point.longitude);
    out.double(point.latitude);
}

/// A string with four decimals, in both protocols.
fn write_distance(out: &mut Output, distance: f64) {
    let (parts, mut digits) = ((distance * 1e4).round_ties_even() as u64, itoa::Buffer::new());
    let mut text = SmallVec::<[u8; 24]>::from_slice(digits.format(parts / 10_000).as_bytes());
    text.push(b'.');
    text.extend_from_slice(&digits.format(10_000 + parts % 10_000).as_bytes()[1..]);
    out.bulk(text);
}

fn geoadd(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let is_allowed = |option: &Options| (Options::NX | Options::XX | Options::CH).contains(*option);
    let given = args[2..].iter().map_while(|word| Options::named(word).filter(is_allowed));
    let (options, rest): (Options, _) = (given.clone().collect(), &args[2 + given.count()..]);
    let ((places @ [_, ..], []), false) = (rest.as_chunks(), options.contains(Options::NX | Options::XX))
    else {
        return Err(Error::SYNTAX);
    };
    let scores = places
        .iter()
        .map(|[longitude, latitude, _]| point(cx.floats(), longitude, latitude).map(Point::score));
    let scores = scores.collect::<Outcome<SmallVec<[f64; 8]>>>()?;
    add_scored(cx, args[1], places.iter().map(|[_, _, member]| *member).zip(scores), options)
}

/// Replies with something for each of the members after the key.
fn describe(
    cx: &mut Context<'_>,
    args: Args<'_>,
    found: fn(&mut Output, Point),
    missing: fn(&mut Output),
) -> Outcome {
    let set = cx.keyspace.key(args[1]).read_collection::<SortedSet>()?;
    cx.out.array(args.len() - 2);
    for member in &args[2..] {
        match set.and_then(|set| place_of(set, member)) {
            Some(point) => found(cx.out, point),
            None => missing(cx.out),
        }
    }
    Ok(())
}

fn geodist(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let unit = match args[4..] {
        [] => 1.0,
        [name] => unit(name)?,
        _ => return Err(Error::SYNTAX),
    };
    let set = cx.keyspace.key(args[1]).read_collection::<SortedSet>()?;
    match set.and_then(|set| place_of(set, args[2]).zip(place_of(set, args[3]))) {
        Some((from, to)) => write_distance(cx.out, from.distance(to) / unit),
        None => cx.out.nil(),
    }
    Ok(())
}
