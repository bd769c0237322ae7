use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::BoxError;

/// Turns values of type `T` into bytes and back.
pub trait Codec<T>: Send + Sync + 'static {
    /// The bytes to store.
    fn encode(&self, value: &T) -> Result<Vec<u8>, BoxError>;
    /// The value that `data` holds.
    fn decode(&self, data: &[u8]) -> Result<T, BoxError>;
}

/// The default codec, which the Python and Node libraries share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Json;

impl<T: Serialize + DeserializeOwned> Codec<T> for Json {
    fn encode(&self, value: &T) -> Result<Vec<u8>, BoxError> {
        Ok(serde_json::to_vec(value)?)
    }

    fn decode(&self, data: &[u8]) -> Result<T, BoxError> {
        Ok(serde_json::from_slice(data)?)
    }
}
