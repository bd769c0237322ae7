//! The log, on standard output.

use crate::config::Settings;
pub use crate::platform::logging::{LEVELS, set_level};

/// Starts logging. Call it once.
pub fn start(settings: &Settings) {
    crate::platform::logging::start(settings.log_level, settings.json_logs);
}
