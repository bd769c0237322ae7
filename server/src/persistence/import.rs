//! Loading a dump that a primary sends, while the server runs.

use std::io::{self, Read};
use std::sync::Arc;

use herdless_rdb::{Error, Reader};
use herdless_store::{Keyspace, Rule};

use super::loader::{Loader, StreamState};
use crate::config::Settings;
use crate::platform::clock::Clock;
use crate::shared::keyspace_lock::Share;

pub struct Imported {
    pub keys: u64,
    /// Those of the settings that were given, and the dump's.
    pub rules: Vec<Arc<Rule>>,
    /// Whether it came from a herdless with the same `maxmemory` or less.
    pub is_known_to_fit: bool,
    /// What could not be held. Unless that may be skipped, the first of it has ended the loading.
    pub omissions: Option<String>,
    pub journal: Option<Vec<u8>>,
    pub lessons: Vec<u8>,
    pub stream_state: StreamState,
}

/// `enter` is asked for each item, since no share may be held while `source` is waited for.
pub fn import(
    clock: &Clock,
    keyspace: &mut Keyspace<'static>,
    settings: Settings,
    source: impl Read,
    mut enter: impl FnMut() -> io::Result<Share>,
) -> Result<Imported, Error> {
    let (skips, mut reader) = (settings.persistence.skip_unloadable, Reader::new(source)?);
    let mut loader = Loader::new(keyspace, settings, true);
    while (skips || loader.omissions.is_empty())
        && let Some(item) = reader.next_item()?
    {
        let share = enter()?;
        loader.take(item)?;
        drop(share);
        loader.keep_time(clock, reader.position());
    }
    Ok(Imported {
        keys: loader.loaded,
        journal: loader.journal,
        lessons: loader.lessons,
        stream_state: loader.stream_state,
        rules: loader.settings.store.rules.to_vec(),
        is_known_to_fit: loader.is_known_to_fit,
        omissions: (!loader.omissions.is_empty()).then(|| loader.omissions.to_string()),
    })
}
