//! Start-up: the only place that knows every other folder.

pub mod logging;
pub mod offline;
pub mod running;
pub mod settings;
mod signals;
pub mod takeover;
