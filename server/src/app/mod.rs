//! Starting, stopping and taking over.

pub mod logging;
pub mod offline;
pub mod running;
pub mod settings;
mod signals;
pub mod takeover;
