//! Lua 5.1's patterns and replacements, spelled so that Luau reads them alike.

const SPECIAL: &[u8] = b"^$*+?.([%-";

/// Lua 5.1 reads a pattern as a C string.
pub fn before_zero(text: &[u8]) -> &[u8] {
    text.split(|byte| *byte == 0).next().unwrap_or(text)
}

/// Whether `string.find` takes all of it as plain text.
pub fn is_plain(pattern: &[u8]) -> bool {
    !before_zero(pattern).iter().any(|byte| SPECIAL.contains(byte))
}

/// A zero byte ends the pattern, and `%g` is the letter and not a class. `None` if nothing changes.
pub fn respell_pattern(pattern: &[u8]) -> Option<Vec<u8>> {
    let mut rest = before_zero(pattern);
    if rest.len() == pattern.len() && !rest.windows(2).any(|pair| matches!(pair, b"%g" | b"%G")) {
        return None;
    }
    let (mut respelled, mut in_set) = (Vec::with_capacity(rest.len()), false);
    // A set's first member may be `]`.
    let mut is_first = false;
    while !rest.is_empty() {
        let was_first = std::mem::take(&mut is_first);
        let length = match *rest {
            [b'%', letter @ (b'g' | b'G'), ..] => {
                // As a range, so that a `-` after it stays a plain member.
                respelled.extend(&[letter, b'-', letter][..if in_set { 3 } else { 1 }]);
                rest = &rest[2..];
                continue;
            }
            [b'%', b'b', ..] if !in_set => 4,
            [b'%', ..] => 2,
            [b'[', ..] if !in_set => {
                (in_set, is_first) = (true, true);
                1 + usize::from(rest.get(1) == Some(&b'^'))
            }
            [b']', ..] if in_set && !was_first => {
                in_set = false;
                1
            }
            [_, b'-', last, ..] if in_set && last != b']' => 3,
            _ => 1,
        };
        let (item, after) = rest.split_at(length.min(rest.len()));
        respelled.extend(item);
        rest = after;
    }
    Some(respelled)
}

/// `%-` is `-` and a last `%` is a zero byte, where Luau raises an error. `None` if nothing changes.
pub fn respell_replacement(replacement: &[u8]) -> Option<Vec<u8>> {
    if !replacement.contains(&b'%') {
        return None;
    }
    let (mut respelled, mut bytes) = (Vec::with_capacity(replacement.len()), replacement.iter().copied());
    while let Some(byte) = bytes.next() {
        match if byte == b'%' { bytes.next().unwrap_or(0) } else { byte } {
            escaped @ (b'%' | b'0'..=b'9') if byte == b'%' => respelled.extend([b'%', escaped]),
            plain => respelled.push(plain),
        }
    }
    Some(respelled)
}
