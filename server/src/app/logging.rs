//! The log, on standard output or in a file.

use crate::config::Settings;
pub use crate::platform::logging::{LEVELS, set_level};
use crate::platform::{StartError, logging};

/// Starts logging. Call it once.
pub fn start(settings: &Settings) -> Result<(), StartError> {
    if let Some(path) = settings.log_path() {
        logging::open(&path).map_err(|error| format!("cannot open logfile {path:?}: {error}"))?;
    }
    logging::start(settings.log_level, settings.json_logs, settings.log_path());
    Ok(())
}
