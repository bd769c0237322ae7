//! A dump that goes to another process. It takes its turn with saves, since there is one snapshot at a time.

use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;

use herdless_rdb::Dialect;
use herdless_store::Keyspace;

use super::encode::write_dump;
use super::saver::{Cut, Persistence};
use crate::shared::keyspace_lock::Permit;

/// How a dump differs from the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// Entries past their time are in it too, so that the journal finds exactly what it was written against.
    pub has_overdue: bool,
    /// The rules of the settings are in it too.
    pub has_all_rules: bool,
    pub dialect: Dialect,
}

pub struct Export(Cut);

impl Persistence {
    pub fn is_saving(&self) -> bool {
        self.state.lock().started_us.is_some()
    }

    /// Whether an export should give up, since the server is saving for the last time.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// Makes the cut, unless a save is under way.
    pub fn begin_export(
        &self,
        keyspace: &mut Keyspace<'_>,
        contents: Contents,
        permit: &Permit,
    ) -> Option<Export> {
        self.cut_for(keyspace, contents, permit).ok().map(Export)
    }

    /// Writes the dump, and counts its keys.
    pub fn finish_export(
        &self,
        Export(mut cut): Export,
        journal: Option<Vec<u8>>,
        keyspace: &mut Keyspace<'_>,
        out: impl Write,
    ) -> io::Result<u64> {
        cut.preface.journal = journal;
        let written = write_dump(out, keyspace, &mut cut.snapshot, &cut.preface, &self.cancelled);
        cut.snapshot.end(keyspace);
        self.state.lock().started_us = None;
        self.state_changed.notify_all();
        written
    }
}
