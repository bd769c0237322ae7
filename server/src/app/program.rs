//! What the binary does with its settings: checks them, goes into the background, or serves.

use super::{check, logging, running};
use crate::config::{Settings, hide_secret_flags};
use crate::platform::{self, StartError, allocator, service};

/// It returns without an error only if this process is not to serve.
pub fn main(settings: Settings) -> Result<(), StartError> {
    if settings.only_checks {
        platform::logging::start(settings.log_level, settings.json_logs, None);
        name_the_ignored(&settings);
        check::rehearse(settings)?;
        println!("the settings are valid");
        return Ok(());
    }
    let detaches = settings.process.detaches && !settings.is_supervised();
    if detaches && service::detach().map_err(|error| error.to_string())? {
        return Ok(());
    }
    logging::start(&settings)?;
    if let Err(error) = hide_secret_flags() {
        tracing::warn!(%error, "cannot hide passwords from the process list");
    }
    allocator::return_large_c_blocks();
    allocator::suit_to(settings.store.max_memory);
    name_the_ignored(&settings);
    running::run(settings).map(drop)
}

fn name_the_ignored(settings: &Settings) {
    if !settings.ignored.is_empty() {
        let directives = Vec::from_iter(settings.ignored.iter().map(String::as_str)).join(" ");
        tracing::warn!(directives, "ignoring directives that do not apply to herdless");
    }
}
