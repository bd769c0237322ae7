//! The computations behind `PFCOUNT`, `GEOSEARCH` and `LCS`. This crate knows no command and no key.

pub mod geo;
pub mod hyperloglog;
pub mod subsequence;
