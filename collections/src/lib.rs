//! Hashes, sets, sorted sets and lists.
