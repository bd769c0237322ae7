//! Reads a command's syntax line into the tree from which redis-cli makes its hints.
//!
//! `WORD` is literal and `word` a value. `[a]` is optional, `<a | b>` a required choice, `[a | b]` an optional
//! one, and `a b [a b ...]` repeats.

use std::iter::Peekable;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Argument {
    pub name: String,
    /// The literal word that comes first.
    pub token: Option<String>,
    pub kind: Kind,
    pub optional: bool,
    pub multiple: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Value,
    /// Nothing but the token.
    Literal,
    Choice(Vec<Argument>),
    Sequence(Vec<Argument>),
}

pub fn parse(syntax: &str) -> Vec<Argument> {
    let spaced = ["[", "]", "<", ">", "|"]
        .iter()
        .fold(syntax.to_owned(), |text, mark| text.replace(mark, &format!(" {mark} ")));
    sequence(&mut spaced.split_whitespace().peekable())
}

fn is_value(word: &str) -> bool {
    word.starts_with(|letter: char| letter.is_ascii_lowercase())
}

fn sequence<'a>(words: &mut Peekable<impl Iterator<Item = &'a str>>) -> Vec<Argument> {
    let mut arguments: Vec<Argument> = Vec::new();
    while let Some(word) = words.next_if(|word| !["]", ">", "|", "..."].contains(word)) {
        let argument = match word {
            "[" | "<" => group(words, word == "[", &mut arguments),
            _ if is_value(word) => Argument { name: word.into(), ..Argument::default() },
            _ => match words.next_if(|next| is_value(next)) {
                Some(value) => {
                    Argument { name: value.into(), token: Some(word.into()), ..Argument::default() }
                }
                None => Argument {
                    name: word.to_lowercase(),
                    token: Some(word.into()),
                    kind: Kind::Literal,
                    ..Argument::default()
                },
            },
        };
        arguments.push(argument);
    }
    arguments
}

/// Reads up to the closing bracket. A group that repeats what stands `before` it takes that in.
fn group<'a>(
    words: &mut Peekable<impl Iterator<Item = &'a str>>,
    optional: bool,
    before: &mut Vec<Argument>,
) -> Argument {
    let mut choices = vec![sequence(words)];
    while words.next_if_eq(&"|").is_some() {
        choices.push(sequence(words));
    }
    let multiple = words.next_if_eq(&"...").is_some();
    words.next();
    let repeats = multiple && before.ends_with(&choices[0]);
    if repeats {
        before.truncate(before.len() - choices[0].len());
    }
    let inner =
        combine(choices.into_iter().map(|choice| combine(choice, Kind::Sequence)).collect(), Kind::Choice);
    Argument { optional: optional && !repeats, multiple: multiple || inner.multiple, ..inner }
}

fn combine(mut parts: Vec<Argument>, kind: fn(Vec<Argument>) -> Kind) -> Argument {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let name = parts.iter().map(|part| &*part.name).collect::<Vec<_>>().join("-");
    Argument { name, kind: kind(parts), ..Argument::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(name: &str) -> Argument {
        Argument { name: name.into(), ..Argument::default() }
    }

    #[test]
    fn repetition_folds_into_what_it_repeats() {
        let pair = Kind::Sequence(vec![value("key"), value("value")]);
        let expected = Argument { kind: pair, multiple: true, ..value("key-value") };
        assert_eq!(parse("key value [key value ...]"), [expected]);
        assert_eq!(parse("[name ...]"), [Argument { optional: true, multiple: true, ..value("name") }]);
    }

    #[test]
    fn choices_keep_their_tokens() {
        let ex = Argument { token: Some("EX".into()), ..value("seconds") };
        let keep = Argument { token: Some("KEEPTTL".into()), kind: Kind::Literal, ..value("keepttl") };
        let choice =
            Argument { kind: Kind::Choice(vec![ex, keep]), optional: true, ..value("seconds-keepttl") };
        assert_eq!(parse("key [EX seconds | KEEPTTL]"), [value("key"), choice]);
    }
}
