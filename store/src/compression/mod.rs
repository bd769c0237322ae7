//! Strings under a `COMPRESS` rule, kept as zstd frames.
//!
//! ```text
//! Compressor: walks the shards -> a cold string -> its rule's Trainer -> a frame -> swapped in, if still the same
//! a reader:   Entry::string -> the Packing opens -> Keyspace::unlock closes it, or keeps a hot one plain
//! ```
//!
//! Neither step is a change: nobody is told, and nothing is journalled.

mod compressor;
mod dictionary;
mod packing;
mod survey;
mod trainer;

pub use compressor::{Compressor, Progress, compressed_under};
pub(crate) use packing::{Packing, has_opened};
pub use survey::{Drawn, compressed_share, survey};
pub(crate) use trainer::RuleCompression;

/// The lengths of the strings that are compressed. To decompress a longer one would stall its reader's thread.
const LENGTHS: std::ops::RangeInclusive<usize> = 256..=8 << 20;
/// How much of a string stands for it in a sample.
const SAMPLE_BYTES: usize = 16 * 1024;
