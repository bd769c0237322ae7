//! Streams. Their entries lie in nodes, each an id and a listpack:
//!
//! ```text
//! | live | deleted | count | name... | 0 |                                   the names of the first entry
//! | flags | ms | sequence | value... | elements |                            an entry with those names
//! | flags | ms | sequence | count | (name, value)... | elements |            any other
//! ```
//!
//! An entry's id is stored as its difference from the node's.

mod read;
mod write;

pub(crate) use write::write_stream;

const DELETED: i64 = 1;
const SAME_NAMES: i64 = 2;
/// In place of a count of entries read, or of a time.
const UNKNOWN: i64 = -1;
