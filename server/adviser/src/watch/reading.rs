//! What one node says at one moment.

use std::collections::HashMap;

use serde::Serialize;

use crate::connection::{Connection, Frame, field, parsed};
use crate::row::Row;

/// How many keys with waiters are listed.
pub const AWAITED_KEYS: usize = 8;

/// A user may be allowed one part and not another.
pub struct Reading {
    pub info: Result<Info, String>,
    pub rows: Result<Vec<Row>, String>,
    pub awaited: Result<Vec<AwaitedKey>, String>,
}

pub struct Info(HashMap<String, String>);

/// A replica as its primary sees it.
pub struct Replica {
    pub name: String,
    pub is_online: bool,
    pub lag_bytes: u64,
    pub lag_seconds: u64,
}

impl Info {
    /// A bare `INFO` would visit every client and database.
    pub fn ask(server: &mut Connection) -> Result<Info, String> {
        let reply = match server.call(&["INFO", "memory", "stats", "stampede", "replication"]) {
            // Before version 7, Redis takes one section.
            Err(refusal) if refusal.contains("syntax error") => server.call(&["INFO"]),
            reply => reply,
        };
        let Frame::BulkString(text) = reply? else { return Err(format!("{} gave no INFO", server.name)) };
        let text = String::from_utf8_lossy(&text);
        Ok(Info(
            text.lines()
                .filter_map(|line| line.split_once(':'))
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        ))
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.text(name).parse().ok()
    }

    pub fn is_replica(&self) -> bool {
        self.text("role") == "slave"
    }

    pub fn replicas(&self) -> impl Iterator<Item = Replica> {
        (0..).map_while(|index| self.0.get(&format!("slave{index}"))).filter_map(|line| {
            let part = |name| line.split(',').find_map(|part| part.strip_prefix(name));
            Some(Replica {
                name: format!("{}:{}", part("ip=")?, part("port=")?),
                is_online: part("state=")? == "online",
                lag_bytes: self.number("master_repl_offset")?.saturating_sub(part("offset=")?.parse().ok()?),
                lag_seconds: part("lag=")?.parse().ok()?,
            })
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AwaitedKey {
    key: String,
    db: u64,
    pub waiters: u64,
    waited_ms: u64,
}

impl AwaitedKey {
    pub fn ask(server: &mut Connection) -> Result<Vec<AwaitedKey>, String> {
        server.list(&["XTOP", &AWAITED_KEYS.to_string(), "WAITING"], |fields| {
            Some(AwaitedKey {
                key: legible(&field(fields, "key")?),
                db: parsed(fields, "db")?,
                waiters: parsed(fields, "waiters")?,
                waited_ms: parsed(fields, "waited-ms")?,
            })
        })
    }
}

/// With escapes for bytes that are no text, and for characters that are invisible or reorder others.
fn legible(key: &[u8]) -> String {
    let chunks = key.utf8_chunks().map(|chunk| {
        let valid = chunk.valid().escape_debug().to_string().replace("\\\"", "\"").replace("\\'", "'");
        format!("{valid}{}", chunk.invalid().escape_ascii())
    });
    chunks.collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_key_is_legible() {
        assert_eq!(super::legible(b"caf\xc3\xa9 \"'\\\"\n\xff\xe2\x80\xae"), r#"café "'\\"\n\xff\u{202e}"#);
    }
}
