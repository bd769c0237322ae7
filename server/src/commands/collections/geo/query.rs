//! The arguments of the six commands that search.

use std::ops::Range;
use std::slice::Iter;

use herdless_algorithms::geo::{Area, Point, Shape};
use herdless_collections::SortedSet;

use super::{place_of, point, unit};
use crate::exec::args::{is, keyword, not_below, value};
use crate::exec::{Args, Error, Floats, Outcome};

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
    floats: Floats,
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
    pub fn parse(
        args: Args<'a>,
        floats: Floats,
        form: Form,
        may_store: bool,
        set: Option<&SortedSet>,
    ) -> Outcome<Query<'a>> {
        let mut query = Query { floats, ..Query::default() };
        let options = match form {
            Form::Search => {
                query.destination = may_store.then_some(args[1]);
                &args[2 + usize::from(may_store)..]
            }
            Form::AroundPoint => {
                query.centre = Some(point(floats, args[2], args[3])?);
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
        let mut words = options.iter();
        while let Some(word) = words.next() {
            query.option(&keyword(word), &mut words, form, may_store, set)?;
        }
        query.check(args[0], form)?;
        if query.count.is_some() && !query.takes_any {
            query.order.get_or_insert(Order::NearestFirst);
        }
        Ok(query)
    }

    /// Takes the option's values from `rest`. An option may be repeated, but not mixed with its alternative.
    fn option(
        &mut self,
        word: &[u8],
        rest: &mut Iter<'a, &'a [u8]>,
        form: Form,
        may_store: bool,
        set: Option<&SortedSet>,
    ) -> Outcome {
        match word {
            b"WITHDIST" => self.with_distance = true,
            b"WITHHASH" => self.with_score = true,
            b"WITHCOORD" => self.with_point = true,
            b"ANY" => self.takes_any = true,
            b"ASC" => self.order = Some(Order::NearestFirst),
            b"DESC" => self.order = Some(Order::FarthestFirst),
            b"COUNT" => self.count = Some(not_below(1, value(rest)?, "ERR COUNT must be > 0")?),
            b"STORE" | b"STOREDIST" if may_store && form != Form::Search => {
                (self.destination, self.stores_distance) = (Some(value(rest)?), word == b"STOREDIST");
            }
            // The others are options of `GEOSEARCH` alone.
            _ if form != Form::Search => return Err(Error::SYNTAX),
            b"STOREDIST" if may_store => self.stores_distance = true,
            b"FROMMEMBER" if self.centre.is_none() || self.centre_is_member => {
                self.around_member(set, value(rest)?)?
            }
            b"FROMLONLAT" if !self.centre_is_member => {
                self.centre = Some(point(self.floats, value(rest)?, value(rest)?)?)
            }
            b"BYRADIUS" if !matches!(self.shape, Some(Shape::Box { .. })) => {
                self.circle(value(rest)?, value(rest)?)?
            }
            b"BYBOX" if !matches!(self.shape, Some(Shape::Circle { .. })) => {
                self.rectangle(value(rest)?, value(rest)?, value(rest)?)?
            }
            _ => return Err(Error::SYNTAX),
        }
        Ok(())
    }

    /// Without a set nothing is searched, so any member will do.
    fn around_member(&mut self, set: Option<&SortedSet>, member: &[u8]) -> Outcome {
        let centre = set.map_or(Some(Point::default()), |set| place_of(set, member));
        self.centre = Some(centre.ok_or("ERR could not decode requested zset member")?);
        self.centre_is_member = true;
        Ok(())
    }

    fn circle(&mut self, radius: &[u8], unit_name: &[u8]) -> Outcome {
        let radius = self.floats.parse(radius).ok_or("ERR need numeric radius")?;
        if radius < 0.0 {
            return Err("ERR radius cannot be negative".into());
        }
        self.unit = unit(unit_name)?;
        self.shape = Some(Shape::Circle { radius: radius * self.unit });
        Ok(())
    }

    fn rectangle(&mut self, width: &[u8], height: &[u8], unit_name: &[u8]) -> Outcome {
        let width = self.floats.parse(width).ok_or("ERR need numeric width")?;
        let height = self.floats.parse(height).ok_or("ERR need numeric height")?;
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
