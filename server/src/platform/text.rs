//! Bytes as text.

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

/// `bytes` as one word of a configuration file.
pub fn quoted_if_need_be(bytes: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'".contains(byte);
    if !bytes.is_empty() && bytes.iter().all(is_plain) {
        String::from_utf8_lossy(bytes).into()
    } else {
        quoted(bytes)
    }
}

/// 40 hexadecimal digits.
pub fn random_id() -> String {
    rand::random::<[u8; 20]>().map(|byte| format!("{byte:02x}")).concat()
}
