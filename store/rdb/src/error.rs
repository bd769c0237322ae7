//! Why input cannot be read.

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(io::Error),
    #[error("it is not an RDB file")]
    NotRdb,
    #[error("its version is {0}, and herdless reads REDIS0001 to REDIS0015 and VALKEY080")]
    Version(String),
    #[error("it is truncated")]
    Truncated,
    #[error("it is corrupt: its checksum does not match")]
    Checksum,
    #[error("it is corrupt: {0}")]
    Corrupt(&'static str),
    #[error("it is corrupt, or has a type that herdless does not know: {0}")]
    UnknownType(u8),
    #[error("it holds a value that is too large")]
    TooLarge,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::UnexpectedEof { Error::Truncated } else { Error::Io(error) }
    }
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Calls the input corrupt, for `reason`, unless `condition` holds.
#[inline]
pub fn ensure(condition: bool, reason: &'static str) -> Result {
    if condition { Ok(()) } else { Err(Error::Corrupt(reason)) }
}
