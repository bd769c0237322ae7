//! From a key to its *shape*: the glob for keys like it.

pub mod names;

/// The rest of a longer key is a `*`.
pub const MAX_KEY_BYTES: usize = 200;
/// No word is this long.
const ID_LENGTH: usize = 24;
const BASE64_ID_LENGTH: usize = 16;
const UUID_LENGTH: usize = 36;

/// A glob that matches `key`, with its numbers, ids and hashes as `*`.
///
/// A byte that a shell, a glob or a configuration file would take for more than itself becomes `?`, so the
/// pattern is always one plain word.
pub fn pattern_of(key: &[u8]) -> String {
    names::framework_pattern(key, pattern_by_parts(key))
}

fn pattern_by_parts(key: &[u8]) -> String {
    let (mut pattern, is_cut) = (String::with_capacity(64), key.len() > MAX_KEY_BYTES);
    let mut rest = &key[..key.len().min(MAX_KEY_BYTES)];
    if is_cut {
        rest =
            &rest[..rest.len() - rest.iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count()];
    }
    let version = django_version(rest);
    push_text(&mut pattern, &rest[..version]);
    rest = &rest[version..];
    while !rest.is_empty() {
        let (kept, variable) = split(rest);
        push_text(&mut pattern, &rest[..kept]);
        if variable > 0 {
            push_star(&mut pattern);
        }
        rest = &rest[kept + variable..];
    }
    if is_cut || key.is_empty() {
        push_star(&mut pattern);
    }
    pattern
}

/// The length of a leading `:1:`.
fn django_version(key: &[u8]) -> usize {
    match key {
        [b':', b'0'..=b'9', b':', ..] => 3,
        _ => 0,
    }
}

/// How many of the first bytes stay, and how many after those vary. They are not both 0.
fn split(text: &[u8]) -> (usize, usize) {
    let token = &text[..run(text, u8::is_ascii_alphanumeric)];
    match token {
        // A binary id, or text in another script.
        [] if !text[0].is_ascii() || text[0].is_ascii_control() => {
            (0, run(text, |byte| !matches!(byte, b':' | b'/' | b'|')))
        }
        [] => (1, 0),
        _ if is_uuid(text) => (0, UUID_LENGTH),
        [b'v' | b'V', b'0'..=b'9'] | [b'v' | b'V', b'0'..=b'9', b'0'..=b'9'] => (token.len(), 0),
        _ if is_lower_case_word(token) => (token.len(), 0),
        _ => base64_id(text).map_or_else(|| split_token(token), |length| (0, length)),
    }
}

fn split_token(token: &[u8]) -> (usize, usize) {
    let letters = run(token, u8::is_ascii_alphabetic);
    let (word, number) = token.split_at(letters);
    let is_numbered_word = || letters >= 3 && !is_hex(word) && number.iter().all(u8::is_ascii_digit);
    match number {
        _ if letters >= ID_LENGTH || (token.len() >= 8 && is_hex(token)) => (0, token.len()),
        [] => (letters, 0),
        _ if is_numbered_word() => (letters, number.len()),
        _ => (0, token.len()),
    }
}

fn run(text: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| belongs(byte)).count()
}

fn is_hex(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_hexdigit)
}

fn is_lower_case_word(token: &[u8]) -> bool {
    (3..ID_LENGTH).contains(&token.len())
        && token.iter().all(u8::is_ascii_lowercase)
        && !(token.len() >= 8 && is_hex(token))
}

fn is_uuid(text: &[u8]) -> bool {
    let fits = |(index, byte): (usize, &u8)| {
        if matches!(index, 8 | 13 | 18 | 23) { *byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    text.get(..UUID_LENGTH).is_some_and(|id| id.iter().enumerate().all(fits))
}

/// The length of a leading id in base 64, whose punctuation parts no words. Its letters' case is random.
fn base64_id(text: &[u8]) -> Option<usize> {
    let id = &text[..run(text, |byte| byte.is_ascii_alphanumeric() || b"+/-_=".contains(byte))];
    if id.len() < BASE64_ID_LENGTH {
        return None;
    }
    let (mut letters, mut capitals, mut flips, mut last) = (0, 0, 0, None);
    for is_capital in id.iter().filter(|byte| byte.is_ascii_alphabetic()).map(u8::is_ascii_uppercase) {
        letters += 1;
        capitals += usize::from(is_capital);
        flips += usize::from(last.replace(is_capital) == Some(!is_capital));
    }
    (flips >= 4 && capitals * 4 >= letters).then_some(id.len())
}

fn push_text(pattern: &mut String, text: &[u8]) {
    for byte in text {
        let is_plain = byte.is_ascii_alphanumeric()
            || b":./_{}|=+@,%&()<>~^;".contains(byte)
            || (matches!(byte, b'-' | b'#') && !pattern.is_empty());
        pattern.push(if is_plain { char::from(*byte) } else { '?' });
    }
}

/// The parts of a date, an address or a decimal make one `*`.
fn push_star(pattern: &mut String) {
    let joined = pattern.trim_end_matches(['-', '.', '_', '+', ',', '%', '?']);
    if joined.ends_with('*') {
        pattern.truncate(joined.len());
    } else {
        pattern.push('*');
    }
}
