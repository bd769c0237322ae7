//! Where Luau reads Lua 5.1's source otherwise, this rewrites it. Lines keep their numbers.
//!
//! | Lua 5.1 | becomes | since there |
//! |---|---|---|
//! | `function(...) f(arg) end` | `function(...) local arg = ARG(...); f(arg) end` | `arg` holds the arguments |
//! | `#t` | `LENGTH^t` | `__len` is ignored. `^` binds as tightly as `#`, so the operand need not be parsed |
//! | `{a, [k] = v}` | `{a, [KEY(1, 1, k)] = v, ['KEY'] = nil}` | listed items are stored last |
//! | `'\x41'` | `'x41'` | `\x`, `\u` and `\z` are no escapes |

mod tokens;

use std::borrow::Cow;
use std::ops::Range;

use tokens::Tokens;

/// The names of the helpers.
pub const ARG: &str = "__lua_arg";
pub const LENGTH: &str = "__lua_length";
pub const KEY: &str = "__lua_key";

/// Lua 5.1 stores a constructor's listed items whenever it has this many.
const ITEMS_PER_STORE: usize = 50;
/// A script without these words meets no metatable that has `__len`, and keeps the quicker `#`.
const WAYS_TO_METATABLES: [&[u8]; 4] = [b"setmetatable", b"load", b"loadstring", b"_G"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Script,
    /// From `load` or `loadstring`, so it can be handed any table.
    Loaded,
}

/// Something that has begun and not yet ended.
enum Open {
    /// Its details are in [`Translator::functions`].
    Function,
    Parameters,
    Table(Table),
    /// The brackets of a key that is passed to [`KEY`].
    CheckedKey,
    Other,
}

#[derive(Default)]
struct Table {
    listed_items: usize,
    in_field: bool,
    key_is_checked: bool,
}

#[derive(Default)]
struct Function {
    /// Where its body starts, once that is known.
    body: Option<usize>,
    takes_dots: bool,
    uses_dots: bool,
    mentions_arg: bool,
}

struct Translator {
    open: Vec<Open>,
    functions: Vec<Function>,
    /// What to put in place of parts of the source.
    edits: Vec<(Range<usize>, Cow<'static, str>)>,
}

/// `None` if nothing changes.
pub fn translate(source: &[u8], origin: Origin) -> Option<Vec<u8>> {
    let mut tokens = Tokens::new(source);
    let meets_metatables =
        origin == Origin::Loaded || tokens.clone().any(|place| WAYS_TO_METATABLES.contains(&&source[place]));
    let mut translator = Translator { open: Vec::new(), functions: Vec::new(), edits: Vec::new() };
    while let Some(place) = tokens.next() {
        let token = &source[place.clone()];
        let is_checked_key = translator.field(token, place.start, &tokens);
        match token {
            b"[" if is_checked_key => translator.open.push(Open::CheckedKey),
            b"#" if meets_metatables => translator.edits.push((place, format!(" {LENGTH}^").into())),
            [b'"' | b'\'', ..] => translator.escapes(token, place.start),
            _ => translator.structure(token, place),
        }
    }
    translator.apply(source)
}

impl Translator {
    fn insert(&mut self, at: usize, text: impl Into<Cow<'static, str>>) {
        self.edits.push((at..at, text.into()));
    }

    /// Follows the fields of a table constructor. True if `token` opens a key that a listed item may override.
    fn field(&mut self, token: &[u8], at: usize, following: &Tokens<'_>) -> bool {
        let Some(Open::Table(table)) = self.open.last_mut() else { return false };
        if matches!(token, b"," | b";" | b"}") {
            table.in_field = false;
            if std::mem::take(&mut table.key_is_checked) {
                self.insert(at, format!(", ['{KEY}'] = nil"));
            }
        } else if !std::mem::replace(&mut table.in_field, true) {
            let (last, unstored) = (table.listed_items, table.listed_items % ITEMS_PER_STORE);
            if token != b"[" {
                table.listed_items += usize::from(following.peek() != b"=");
            } else if unstored > 0 && !matches!(following.peek(), [b'"' | b'\'', ..]) {
                table.key_is_checked = true;
                self.insert(at + 1, format!("{KEY}({}, {last}, ", last - unstored + 1));
                return true;
            }
        }
        false
    }

    fn structure(&mut self, token: &[u8], place: Range<usize>) {
        match (token, self.functions.last_mut()) {
            (b"function", _) => {
                self.open.push(Open::Function);
                self.functions.push(Function::default());
            }
            (b"(", Some(Function { body: None, .. })) => self.open.push(Open::Parameters),
            (b"...", Some(function @ Function { body: None, .. })) => function.takes_dots = true,
            (b"...", Some(function)) => function.uses_dots = true,
            (b"arg", Some(function)) => function.mentions_arg = true,
            (b"{", _) => self.open.push(Open::Table(Table::default())),
            (b"(" | b"[" | b"do" | b"if" | b"repeat", _) => self.open.push(Open::Other),
            (b")" | b"]" | b"}" | b"end" | b"until", function) => match (self.open.pop(), function) {
                (Some(Open::Parameters), Some(function)) => function.body = Some(place.end),
                (Some(Open::Function), _) => self.end_function(),
                (Some(Open::CheckedKey), _) => self.insert(place.start, ")"),
                _ => {}
            },
            _ => {}
        }
    }

    fn end_function(&mut self) {
        let Some(function) = self.functions.pop().filter(|function| function.mentions_arg) else { return };
        match (function.body.filter(|_| function.takes_dots), self.functions.last_mut()) {
            // A function that uses `...` has an `arg` too, which is nil.
            (Some(body), _) if function.uses_dots => self.insert(body, " local arg;"),
            (Some(body), _) => self.insert(body, format!(" local arg = {ARG}(...);")),
            (None, Some(outer)) => outer.mentions_arg = true,
            (None, None) => {}
        }
    }

    fn escapes(&mut self, string: &[u8], start: usize) {
        let mut bytes = (start..).zip(string);
        while let Some((at, _)) = bytes.find(|(_, byte)| **byte == b'\\') {
            if let Some((_, b'x' | b'u' | b'z')) = bytes.next() {
                self.edits.push((at..at + 1, "".into()));
            }
        }
    }

    fn apply(mut self, source: &[u8]) -> Option<Vec<u8>> {
        self.edits.first()?;
        self.edits.sort_by_key(|(place, _)| (place.start, place.end));
        let (mut translated, mut copied) = (Vec::with_capacity(source.len()), 0);
        for (place, text) in self.edits {
            translated.extend(&source[copied..place.start]);
            translated.extend(text.bytes());
            copied = place.end;
        }
        translated.extend(&source[copied..]);
        Some(translated)
    }
}
