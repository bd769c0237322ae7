//! `SORT`: the elements of a list, set or sorted set, in order of themselves or of other keys.

mod options;

use std::cmp::Ordering;
use std::ops::Range;

use herdless_collections::{Collection, End, List};
use herdless_protocol::parse_integer;
use herdless_store::Entry;

use self::options::{Options, Pattern};
use super::store;
use crate::exec::reply::write_string;
use crate::exec::{Args, Category, Command, Context, Error, Family, Floats, KeySpec, Origin, Outcome};

const CATEGORIES: Category =
    Category::SET.union(Category::SORTEDSET).union(Category::LIST).union(Category::DANGEROUS);
const SOURCE: KeySpec = key!(1: RO | ACCESS);
/// No request says which keys its patterns lead to.
const BY_PATTERN: KeySpec = key!(unknown, |_| 0..0; RO | ACCESS);

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", category: CATEGORIES, commands: &[
    Command::new("sort", -2, |cx, args| sort(cx, args, true), flags!(WRITE | DENY_OOM | FOLLOWS_PATTERNS), &[SOURCE, BY_PATTERN, key!(unknown, options::destination; OW | UPDATE)])
        .doc("key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC | DESC] [ALPHA] [STORE destination]", "Sorts the elements of a list, set or sorted set."),
    Command::new("sort_ro", -2, |cx, args| sort(cx, args, false), flags!(READONLY | FOLLOWS_PATTERNS), &[SOURCE, BY_PATTERN])
        .doc("key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC | DESC] [ALPHA]", "SORT that cannot store."),
]};

/// A pattern can name one large value many times.
const TOO_LARGE: Error =
    Error::new("ERR the values that SORT has looked up are over twice proto-max-bulk-len");

/// Copies of strings, since other keys are looked up while these are needed.
#[derive(Default)]
struct Strings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Strings {
    fn of(strings: impl Iterator<Item: AsRef<[u8]>>) -> Strings {
        let mut all = Strings::default();
        strings.for_each(|string| all.push(&[string.as_ref()]));
        all
    }

    fn push(&mut self, parts: &[&[u8]]) {
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.ends.push(self.bytes.len());
    }

    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    fn len(&self) -> usize {
        self.ends.len()
    }
}

fn sort(cx: &mut Context<'_>, args: Args<'_>, may_store: bool) -> Outcome {
    let mut options = Options::parse(cx, args, may_store)?;
    let source = cx.keyspace.key(args[1]).into_read().map(Entry::collection);
    let is_kept = options.destination.is_some() || cx.origin == Origin::Script;
    let is_set = matches!(source, Some(Some(Collection::Set(_))));
    if !options.sorts && is_kept && is_set {
        // A set's own order is an accident, which a stored result or a script should not depend on.
        (options.sorts, options.by_bytes, options.by) = (true, true, Pattern::Element);
    }
    let elements = match source {
        Some(collection) => collection.and_then(|all| copy(all, &options)).ok_or(Error::WRONG_TYPE)?,
        None => Strings::default(),
    };
    let order =
        if options.sorts { order(cx, &elements, is_set, &options)? } else { (0..elements.len()).collect() };
    let wanted = order.iter().flat_map(|index| options.gets.iter().map(|get| (get, elements.get(*index))));
    let name = &mut Vec::new();
    let Some(destination) = options.destination else {
        cx.out.array(order.len() * options.gets.len());
        for (get, element) in wanted {
            match get {
                Pattern::Key { field: None, .. } => {
                    write_string(cx.out, get.entry(cx.keyspace, element, name))
                }
                _ => cx.out.bulk_or_nil(get.look_up(cx.keyspace, element, name)),
            }
            if !matches!(options.gets[..], [Pattern::Element]) {
                cx.check_reply_size()?;
            }
        }
        return Ok(());
    };
    let (mut result, mut room) = (List::default(), room(cx, &elements));
    for (get, element) in wanted {
        let value = get.look_up(cx.keyspace, element, name).unwrap_or_default();
        room = room.checked_sub(value.len() + 1).ok_or(TOO_LARGE)?;
        result.push(End::Back, value);
    }
    if [&options.by].into_iter().chain(&options.gets).any(|pattern| matches!(pattern, Pattern::Key { .. })) {
        cx.keyspace.unlock();
    }
    store(cx, destination, result, "sortstore")
}

/// How many bytes of values may be copied, counting one more for each.
fn room(cx: &Context<'_>, elements: &Strings) -> usize {
    (cx.max_value_bytes() as usize).saturating_mul(2).saturating_add(elements.bytes.len() + elements.len())
}

/// All elements if they are to be sorted, and else just those of the result. `None` for a type that has none.
fn copy(collection: &Collection, options: &Options<'_>) -> Option<Strings> {
    let len = collection.len();
    let (Range { start, end }, backwards) =
        if options.sorts { (0..len, false) } else { (options.window(len), options.descending) };
    let (from, wanted) =
        if backwards { (End::Back, len - end..len - start) } else { (End::Front, start..end) };
    Some(match collection {
        Collection::List(list) => Strings::of(super::starting_at(from, list.range(wanted))),
        Collection::SortedSet(set) => {
            Strings::of(super::starting_at(from, set.range(wanted)).map(|item| item.0))
        }
        Collection::Set(set) => Strings::of(set.iter().skip(start).take(end - start)),
        _ => return None,
    })
}

/// The indexes of the elements in the result.
fn order(
    cx: &mut Context<'_>,
    elements: &Strings,
    is_set: bool,
    options: &Options<'_>,
) -> Outcome<Vec<usize>> {
    // Each is a number that settles most comparisons, and an index.
    let mut items = Vec::with_capacity(elements.len());
    let (mut weights, room, name) = (Strings::default(), room(cx, elements), &mut Vec::new());
    let floats = cx.floats();
    let has_weights = options.by_bytes && !matches!(options.by, Pattern::Element);
    for index in 0..elements.len() {
        let weight = options.by.look_up(cx.keyspace, elements.get(index), name);
        let key = if options.by_bytes { first_bytes(weight) } else { number_in_order(weight, floats)? };
        items.push((key, index));
        if has_weights {
            // The first byte puts a missing value before an empty one.
            weights.push(&[&[u8::from(weight.is_some())], weight.unwrap_or_default()]);
            if weights.bytes.len() > room {
                return Err(TOO_LARGE);
            }
        }
    }
    let texts = if has_weights { &weights } else { elements };
    let compare = |a: &(u64, usize), b: &(u64, usize)| {
        let rising = a.0.cmp(&b.0).then_with(|| texts.get(a.1).cmp(texts.get(b.1)));
        // A replica's set may have its members in another order.
        let by_source = || if is_set { elements.get(a.1).cmp(elements.get(b.1)) } else { a.1.cmp(&b.1) };
        if options.descending { rising.reverse() } else { rising }.then_with(by_source)
    };
    Ok(sort_window(&mut items, options.window(elements.len()), compare).iter().map(|item| item.1).collect())
}

/// Sorts no more than it takes to know these places.
fn sort_window<T>(items: &mut [T], window: Range<usize>, compare: impl Fn(&T, &T) -> Ordering) -> &[T] {
    if window.end < items.len() {
        items.select_nth_unstable_by(window.end, &compare);
    }
    if window.start > 0 && !window.is_empty() {
        items[..window.end].select_nth_unstable_by(window.start, &compare);
    }
    items[window.clone()].sort_unstable_by(compare);
    &items[window]
}

fn first_bytes(text: Option<&[u8]>) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|at| text.and_then(|text| text.get(at)).copied().unwrap_or(0)))
}

/// An integer that compares as the number in `text` does. A missing one is 0.
fn number_in_order(text: Option<&[u8]>, floats: Floats) -> Outcome<u64> {
    let number = text.map_or(Some(0.0), |text| {
        parse_integer(text).map(|whole| whole as f64).or_else(|| floats.parse(text))
    });
    // Adding zero turns -0 into 0.
    let bits = (number.ok_or("ERR One or more scores can't be converted into double")? + 0.0).to_bits();
    Ok(if bits >> 63 == 0 { bits | 1 << 63 } else { !bits })
}
