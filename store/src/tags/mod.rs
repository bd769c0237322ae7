//! Tags: invalidating any number of values in constant time.
//!
//! ```text
//! entry -> Tag: when it was made stale -> Name: when it was deleted, which shards have it <- the database's Index
//! ```
//!
//! An invalidation stamps the tag and marks its shards as outdated. In such a shard, whoever comes to a tagged entry
//! first looks at the stamps and carries the invalidation out, and a sweep does so for the entries that nobody comes
//! to. Fills bring their tags only at the end of a load, so recent invalidations are also kept in a log.

mod apply;
mod database;
mod index;
mod invalidate;
mod log;
mod names;
mod sweep;

pub(crate) use database::DatabaseTags;
pub(crate) use index::NEVER;
pub use index::{Tag, TagTotals};
pub use invalidate::Invalidation;
pub(crate) use log::{Overtaken, SharedLog};
pub use names::{MAX_TAG_BYTES, MAX_TAGS, TagError, TagList, TagNames, check_tag};
pub(crate) use sweep::free_invalidated;
