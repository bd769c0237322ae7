//! Users' bytes as text.

/// `bytes` in double quotes, with the escapes that an inline request understands.
pub fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for byte in bytes {
        match byte {
            b'\'' => text.push('\''),
            7 => text.push_str("\\a"),
            8 => text.push_str("\\b"),
            _ => text.extend(byte.escape_ascii().map(char::from)),
        }
    }
    text + "\""
}
