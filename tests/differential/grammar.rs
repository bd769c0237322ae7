//! Turns a template into a command, and spoils some commands on purpose.
//!
//! | template | gives |
//! |---|---|
//! | `WORD`, `'two words'` | itself |
//! | `$name` | a draw from [`words::draw`] |
//! | `( a \| b c )` | one of the choices |
//! | `[ a \| b c ]` | one of the choices, or nothing |
//! | `{ a b }` | one to three times |
//! | `< a b >` | often enough to end near a threshold between encodings |
//! | `# { a }` | the number of arguments in the next item, then that item |

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::words::{self, Args};

pub fn expand(template: &str, rng: &mut StdRng) -> Args {
    sequence(&words::split(template), rng)
}

/// How many tokens the first item has: a word, or a group with its brackets.
fn item_len(tokens: &[Vec<u8>]) -> usize {
    let mut depth = 0;
    let last = tokens.iter().position(|token| {
        match &token[..] {
            b"(" | b"[" | b"{" | b"<" => depth += 1,
            b")" | b"]" | b"}" | b">" => depth -= 1,
            _ => {}
        }
        depth == 0 && token != b"#"
    });
    last.expect("balanced brackets") + 1
}

fn items(mut tokens: &[Vec<u8>]) -> Vec<&[Vec<u8>]> {
    let mut items = Vec::new();
    while !tokens.is_empty() {
        items.extend(tokens.split_off(..item_len(tokens)));
    }
    items
}

fn sequence(tokens: &[Vec<u8>], rng: &mut StdRng) -> Args {
    let items = items(tokens);
    let choices: Vec<_> = items.split(|item| item[0] == b"|").collect();
    choices.choose(rng).unwrap().iter().flat_map(|tokens| item(tokens, rng)).collect()
}

fn item(tokens: &[Vec<u8>], rng: &mut StdRng) -> Args {
    let times = match &tokens[0][..] {
        b"(" => 1,
        b"[" => rng.random_range(0..2),
        b"{" => rng.random_range(1..4),
        b"<" => *[60, 126, 130, 200, 510, 530].choose(rng).unwrap(),
        b"#" => {
            let counted = item(&tokens[1..], rng);
            return [vec![counted.len().to_string().into()], counted].concat();
        }
        [b'$', name @ ..] => return words::draw(str::from_utf8(name).unwrap(), rng),
        word => return vec![word.to_vec()],
    };
    (0..times).flat_map(|_| sequence(&tokens[1..tokens.len() - 1], rng)).collect()
}

/// Makes one or two mistakes, so that the order of a command's checks shows too.
pub fn spoil(args: &mut Args, rng: &mut StdRng) {
    for _ in 0..rng.random_range(1..3) {
        let at = rng.random_range(0..args.len());
        match rng.random_range(0..7) {
            _ if at == 0 && rng.random() => args[0].make_ascii_lowercase(),
            _ if at == 0 => args.extend(words::draw("junk", rng)),
            0 => drop(args.remove(at)),
            1 => args.truncate(at),
            2 => args.extend_from_within(at..args.len().min(at + 2)),
            3 => args[at].make_ascii_lowercase(),
            4 => args[at] = words::draw("key", rng).remove(0),
            _ => args[at] = words::draw("junk", rng).remove(0),
        }
    }
}
