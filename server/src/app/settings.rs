//! Settings, from flags or from the text of a file.

use std::ffi::OsString;

use crate::commands::tables::SETTINGS;
use crate::config;
pub use crate::config::{Bind, OutputLimits, Settings, hide_secret_flags};
use crate::platform::StartError;

/// Reads the program's arguments, and the file that they name. `--help` and `--version` print and exit.
pub fn from_flags(
    arguments: impl IntoIterator<Item: Into<OsString> + Clone>,
) -> Result<Settings, StartError> {
    config::from_flags(SETTINGS, arguments)
}

/// The settings that a file with this text gives. It may not `include` others.
pub fn from_text(text: &[u8]) -> Result<Settings, StartError> {
    config::from_text(SETTINGS, text)
}

/// The reference of settings, in Markdown.
pub fn reference() -> String {
    config::reference(SETTINGS)
}
