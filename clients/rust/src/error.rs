use std::time::Duration;

/// Any error of a loader or a codec.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call has no value to give.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This call's own loader failed.
    #[error("the loader failed: {0}")]
    Loader(#[source] BoxError),
    /// Another caller's load has just failed.
    #[error("loading {key:?} has just failed; retry in {retry_after:?}")]
    OriginFailed {
        /// The key that was being loaded.
        key: String,
        /// When loads resume.
        retry_after: Duration,
    },
    /// Another caller's load did not finish in time.
    #[error("waited {timeout:?} for another caller to load {key:?}")]
    WaitTimeout {
        /// The key that was being loaded.
        key: String,
        /// See [`Options::timeout`](crate::Options::timeout).
        timeout: Duration,
    },
    /// A value could not be encoded or decoded.
    #[error("the codec failed: {0}")]
    Codec(#[source] BoxError),
    /// An option or a tag is out of range, or does not apply to this form.
    #[error("{0}")]
    InvalidOption(&'static str),
    /// Tags were used with a server that has none, such as Redis or Valkey.
    #[error("this server has no tags; they need a herdless server")]
    Unsupported,
    /// The server refused a command, or could not be told of an invalidation.
    #[error(transparent)]
    Redis(#[from] redis::RedisError),
}

/// Whether the server lacks a command.
pub(crate) fn is_unknown(error: &redis::RedisError) -> bool {
    error.detail().is_some_and(|text| text.starts_with("unknown command"))
}
