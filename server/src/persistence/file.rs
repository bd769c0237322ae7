//! Replacing the dump on disk, so that it is whole at every moment.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::config::persistence::Options;

const DRAFT_SUFFIX: &str = ".saving";

/// Where the server with this `run_id` writes before it replaces the dump.
pub fn draft_path(options: &Options, run_id: &str) -> PathBuf {
    options.dir.join(format!("{}.{}{DRAFT_SUFFIX}", options.file_name, &run_id[..8]))
}

/// Where a dump goes that no start is to load.
pub fn aside_path(options: &Options) -> PathBuf {
    options.path().with_added_extension("old")
}

/// Makes a renaming durable.
pub fn sync_dir(options: &Options) -> io::Result<()> {
    File::open(&options.dir)?.sync_all()
}

/// Removes the drafts of servers that were killed. A live server's is locked.
fn remove_dead_drafts(options: &Options) -> io::Result<()> {
    let prefix = format!("{}.", options.file_name);
    for entry in fs::read_dir(&options.dir)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_draft = name.starts_with(&prefix) && name.ends_with(DRAFT_SUFFIX);
        if is_draft && File::open(&path).is_ok_and(|draft| draft.try_lock().is_ok()) {
            fs::remove_file(&path)?;
        }
    }
    Ok(())
}

/// The next dump. It is removed unless it is committed.
pub struct Draft {
    pub file: File,
    path: PathBuf,
}

impl Draft {
    pub fn create(options: &Options, run_id: &str) -> io::Result<Draft> {
        if let Err(error) = remove_dead_drafts(options) {
            tracing::warn!(%error, "cannot remove what earlier saves left");
        }
        let path = draft_path(options, run_id);
        let draft =
            Draft { file: File::options().write(true).create_new(true).mode(0o600).open(&path)?, path };
        // Without locks in the file system, no draft can be locked, so none is taken for dead.
        let _ = draft.file.try_lock();
        Ok(draft)
    }

    pub fn commit(self, path: &Path) -> io::Result<()> {
        fs::rename(&self.path, path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // After a commit there is nothing to remove.
        let _ = fs::remove_file(&self.path);
    }
}

/// Gives a dump that was not wholly loaded a name of its own, so that no other replaces it.
pub fn keep_skipped(dump: &Path, unix_ms: i64) -> io::Result<()> {
    let kept = dump.with_added_extension(format!("skipped-{unix_ms}"));
    match fs::rename(dump, &kept) {
        Ok(()) => tracing::warn!(file = ?kept, "kept the dump that was not wholly loaded"),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => {
            let advice = "cannot keep the dump that was not wholly loaded; move it away";
            return Err(io::Error::other(format!("{advice} ({error})")));
        }
    }
    Ok(())
}
