//! The arguments of the six commands that search.

use std::ops::Range;

use herdless_algorithms::geo::{Area, Point, Shape};
use herdless_collections::SortedSet;
use herdless_protocol::parse_double;

use super::{is, place_of, point, unit};
use crate::exec::args::{integer, keyword};
use crate::exec::{Args, Error, Outcome};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// The centre and the shape are options.
    Search,
    AroundPoint,
    AroundMember,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    NearestFirst,
    FarthestFirst,
}

#[derive(Default)]
pub struct Query<'a> {
    centre: Option<Point>,
    centre_is_member: bool,
    shape: Option<Shape>,
    /// In metres.
    pub unit: f64,
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// Whether the first `count` that are found will do.
    pub takes_any: bool,
    pub with_distance: bool,
    pub with_score: bool,
    pub with_point: bool,
    pub destination: Option<&'a [u8]>,
    pub stores_distance: bool,
}

/// The key after the last `word` among the options of `GEORADIUS`, which start at `first`.
pub fn destination(args: Args<'_>, first: usize, word: &str) -> Range<usize> {
    let (mut at, mut key) = (first, 0..0);
    while at + 1 < args.len() {
        if is(args[at], word) {
            key = at + 1..at + 2;
        }
        at += if is(args[at], "STORE") || is(args[at], "STOREDIST") { 2 } else { 1 };
    }
    key
}

impl<'a> Query<'a> {
    pub fn parse(args: Args<'a>, form: Form, may_store: bool, set: Option<&SortedSet>) -> Outcome<Query<'a>> {
        let mut query = Query::default();
        let mut options = match form {
            Form::Search => {
                query.destination = may_store.then_some(args[1]);
                &args[2 + usize::from(may_store)..]
            }
            Form::AroundPoint => {
                query.centre = Some(point(args[2], args[3])?);
                query.circle(args[4], args[5])?;
                &args[6..]
            }
            Form::AroundMember => {
                query.around_member(set, args[2])?;
                if set.is_some() {
                    query.circle(args[3], args[4])?;
                }
                &args[5..]
            }
        };
        while let [word, rest @ ..] = options {
            options = &rest[query.option(&keyword(word), rest, form, may_store, set)?..];
        }
        query.check(args[0], form)?;
        if query.count.is_some() && !query.takes_any {
            query.order.get_or_insert(Order::NearestFirst);
        }
        Ok(query)
    }

    /// Returns how many of the words in `rest` belong to the option.
    fn option(
        &mut self,
        word: &[u8],
        rest: Args<'a>,
        form: Form,
        may_store: bool,
        set: Option<&SortedSet>,
    ) -> Outcome<usize> {
        let is_search = form == Form::Search;
        match (word, rest) {
            (b"WITHDIST", _) => self.with_distance = true,
            (b"WITHHASH", _) => self.with_score = true,
            (b"WITHCOORD", _) => self.with_point = true,
            (b"ANY", _) => self.takes_any = true,
            (b"ASC", _) => self.order = Some(Order::NearestFirst),
            (b"DESC", _) => self.order = Some(Order::FarthestFirst),
            (b"COUNT", [count, ..]) => {
                let count = usize::try_from(integer(count)?).ok().filter(|count| *count > 0);
                self.count = Some(count.ok_or("ERR COUNT must be > 0")?);
                return Ok(1);
            }
            (b"STOREDIST", _) if may_store && is_search => self.stores_distance = true,
            (b"STORE" | b"STOREDIST", [key, ..]) if may_store && !is_search => {
                (self.destination, self.stores_distance) = (Some(*key), word == b"STOREDIST");
                return Ok(1);
            }
            _ if is_search => return self.area_option(word, rest, set),
            _ => return Err(Error::SYNTAX),
        }
        Ok(0)
    }

    /// An option may be repeated, but not mixed with its alternative.
    fn area_option(&mut self, word: &[u8], rest: Args<'_>, set: Option<&SortedSet>) -> Outcome<usize> {
        match (word, rest, self.shape) {
            (b"FROMMEMBER", [member, ..], _) if self.centre.is_none() || self.centre_is_member => {
                self.around_member(set, member).map(|()| 1)
            }
            (b"FROMLONLAT", [longitude, latitude, ..], _) if !self.centre_is_member => {
                self.centre = Some(point(longitude, latitude)?);
                Ok(2)
            }
            (b"BYRADIUS", [radius, unit, ..], None | Some(Shape::Circle { .. })) => {
                self.circle(radius, unit).map(|()| 2)
            }
            (b"BYBOX", [width, height, unit, ..], None | Some(Shape::Box { .. })) => {
                self.rectangle(width, height, unit).map(|()| 3)
            }
            _ => Err(Error::SYNTAX),
        }
    }

    /// Without a set nothing is searched, so any member will do.
    fn around_member(&mut self, set: Option<&SortedSet>, member: &[u8]) -> Outcome {
        let centre = set.map_or(Some(Point::default()), |set| place_of(set, member));
        self.centre = Some(centre.ok_or("ERR could not decode requested zset member")?);
        self.centre_is_member = true;
        Ok(())
    }

    fn circle(&mut self, radius: &[u8], unit_name: &[u8]) -> Outcome {
        let radius = parse_double(radius).ok_or("ERR need numeric radius")?;
        if radius < 0.0 {
            return Err("ERR radius cannot be negative".into());
        }
        self.unit = unit(unit_name)?;
        self.shape = Some(Shape::Circle { radius: radius * self.unit });
        Ok(())
    }

    fn rectangle(&mut self, width: &[u8], height: &[u8], unit_name: &[u8]) -> Outcome {
        let width = parse_double(width).ok_or("ERR need numeric width")?;
        let height = parse_double(height).ok_or("ERR need numeric height")?;
        if width.min(height) < 0.0 {
            return Err("ERR height or width cannot be negative".into());
        }
        self.unit = unit(unit_name)?;
        self.shape = Some(Shape::Box { width: width * self.unit, height: height * self.unit });
        Ok(())
    }

    fn check(&self, command: &[u8], form: Form) -> Outcome {
        let lacks = |options| {
            Error::quoting(&format!("ERR exactly one of {options} can be specified for "), command, "")
        };
        if self.destination.is_some() && self.details() > 0 {
            let what = if form == Form::Search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            Err(format!("ERR {what} is not compatible with WITHDIST, WITHHASH and WITHCOORD options").into())
        } else if self.centre.is_none() {
            Err(lacks("FROMMEMBER or FROMLONLAT"))
        } else if self.shape.is_none() && form == Form::Search {
            Err(lacks("BYRADIUS and BYBOX"))
        } else if self.takes_any && self.count.is_none() {
            Err("ERR the ANY argument requires COUNT argument".into())
        } else {
            Ok(())
        }
    }

    /// How many things the reply says about a place, beside its name.
    pub fn details(&self) -> usize {
        [self.with_distance, self.with_score, self.with_point].into_iter().map(usize::from).sum()
    }

    /// There is one whenever there is a set.
    pub fn area(&self) -> Option<Area> {
        Some(Area::new(self.centre?, self.shape?))
    }
}
