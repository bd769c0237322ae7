//! The journal as bytes. `docs/internals/formats.md` gives the format. Nothing here has a socket or a clock.

pub mod backlog;
pub mod decode;
pub mod encode;
pub mod record;

pub use self::backlog::Backlog;
pub use self::decode::{Malformed, entry_of, first_frame, read_frame};
pub use self::record::{Cause, Farewell, ForeignPosition, Record};

/// Names this format in the handshake. A later one gets another name, and this one is still offered and read.
pub const FORMAT: &str = "herdless-1";
/// The length that begins a frame.
pub const FRAME_HEAD_BYTES: usize = 8;
