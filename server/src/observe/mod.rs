//! What operators can see.

pub mod diagnostics;
pub mod info;
pub mod metrics;
pub mod monitor;
pub mod settings;
pub mod slowlog;
