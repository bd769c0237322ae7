//! Starting, stopping and taking over.

mod check;
pub mod generate;
pub mod health;
pub mod logging;
pub mod offline;
pub mod program;
pub mod running;
pub mod settings;
mod signals;
pub mod takeover;
