//! Loading a dump that a primary sends, while the server runs.

use std::io::{self, Read};

use herdless_rdb::{Error, Reader};
use herdless_store::Keyspace;

use super::loader::{Findings, Loader};
use crate::config::Settings;
use crate::platform::clock::Clock;
use crate::shared::keyspace_lock::Share;

/// Gives `settings` back with the dump's rules added. The first omission ends the loading, unless it may be skipped.
///
/// `enter` is asked for each item, since no share may be held while `source` is waited for.
pub fn import(
    clock: &Clock,
    keyspace: &mut Keyspace<'static>,
    settings: Settings,
    source: impl Read,
    mut enter: impl FnMut() -> io::Result<Share>,
) -> Result<(Findings, Settings), Error> {
    let (skips, mut reader) = (settings.persistence.skip_unloadable, Reader::new(source)?);
    let mut loader = Loader::new(keyspace, settings, true);
    while (skips || loader.found.omissions.is_empty())
        && let Some(item) = reader.next_item()?
    {
        let share = enter()?;
        loader.take(item)?;
        drop(share);
        loader.keep_time(clock, reader.position());
    }
    Ok((loader.found, loader.settings))
}
