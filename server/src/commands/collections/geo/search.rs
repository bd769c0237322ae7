//! Finding the places in an area.

use herdless_algorithms::geo::{Area, Point};
use herdless_collections::SortedSet;
use herdless_protocol::Output;

use super::query::{Form, Order, Query};
use super::{write_distance, write_point};
use crate::commands::collections::store;
use crate::exec::{Args, Context, Outcome};

struct Found<'s> {
    member: &'s [u8],
    score: f64,
    /// In metres.
    distance: f64,
    /// How many were found before it, which settles ties.
    turn: usize,
}

pub fn search(cx: &mut Context<'_>, args: Args<'_>, form: Form, may_store: bool) -> Outcome {
    let source = if form == Form::Search && may_store { args[2] } else { args[1] };
    let floats = cx.floats();
    let set = cx.keyspace.key(source).read_collection::<SortedSet>()?;
    let query = Query::parse(args, floats, form, may_store, set)?;
    let found = set.zip(query.area()).map(|(set, area)| find(set, &area, &query)).unwrap_or_default();
    let Some(destination) = query.destination else {
        cx.out.array(found.len());
        found.iter().for_each(|place| write_place(cx.out, place, &query));
        return Ok(());
    };
    let score =
        |place: &Found<'_>| if query.stores_distance { place.distance / query.unit } else { place.score };
    let result: SortedSet = found.iter().map(|place| (place.member, score(place))).collect();
    store(cx, destination, result, if form == Form::Search { "geosearchstore" } else { "georadiusstore" })
}

fn find<'s>(set: &'s SortedSet, area: &Area, query: &Query<'_>) -> Vec<Found<'s>> {
    let rank = |bound: f64| set.count_scores(|score| score < bound);
    let measure = |score| Some((score, area.distance_within(Point::from_score(score))?));
    let inside =
        area.scores().flat_map(|scores| set.range_where(rank(scores.start)..rank(scores.end), measure));
    let count = query.count.unwrap_or(usize::MAX);
    let mut found: Vec<_> = (inside.take(if query.takes_any { count } else { usize::MAX }).enumerate())
        .map(|(turn, (member, (score, distance)))| Found { member, score, distance, turn })
        .collect();
    if let Some(order) = query.order {
        // The bits of distances, which are never negative, are in their order.
        let flip = if order == Order::FarthestFirst { u64::MAX } else { 0 };
        let key = |place: &Found<'_>| (place.distance.to_bits() ^ flip, place.turn);
        if count < found.len() {
            found.select_nth_unstable_by_key(count, key);
            found.truncate(count);
        }
        found.sort_unstable_by_key(key);
    }
    found
}

fn write_place(out: &mut Output, place: &Found<'_>, query: &Query<'_>) {
    if query.details() > 0 {
        out.array(1 + query.details());
    }
    out.bulk(place.member);
    if query.with_distance {
        write_distance(out, place.distance / query.unit);
    }
    if query.with_score {
        out.int(place.score as i64);
    }
    if query.with_point {
        write_point(out, Point::from_score(place.score));
    }
}
