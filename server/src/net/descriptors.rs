//! Keeping clients from taking the file descriptors that saving and the rest of the server need.

use crate::config::Settings;
use crate::platform::{StartError, host};

/// For the log, a save, the control plane, and a caller who is being turned away.
const RESERVED: usize = 32;
/// A poll and its waker.
const PER_WORKER: usize = 2;

/// Lowers `maxclients` to what the limit on open files allows beside `others`, and returns that ceiling.
pub fn fit_max_clients(settings: &mut Settings, others: usize) -> Result<u64, StartError> {
    let limit = host::raise_descriptor_limit();
    let reserved = (RESERVED + PER_WORKER * settings.threads + others) as u64;
    let ceiling = limit.saturating_sub(reserved);
    if ceiling == 0 {
        let advice = format!("raise it above {reserved} with ulimit -n or LimitNOFILE");
        return Err(format!("the limit of {limit} open files leaves none for clients: {advice}").into());
    }
    if settings.max_clients > ceiling {
        tracing::warn!(
            from = settings.max_clients,
            to = ceiling,
            open_files = limit,
            "lowering maxclients to fit the limit on open files; raise that with ulimit -n or LimitNOFILE"
        );
        settings.max_clients = ceiling;
    }
    Ok(ceiling)
}
