//! What can be known about a start without making it.

use std::path::Path;

use rustix::fs::{Access, access};

use crate::commands::tables;
use crate::config::{Settings, acl_file};
use crate::{cluster, config};

/// Reads the users' file, and refuses settings that cannot work together. It opens no port and writes nothing.
pub fn prepare(settings: &mut Settings) -> Result<(), String> {
    if settings.cluster.is_enabled() && (settings.replication.primary.is_some() || settings.take_over) {
        return Err("replicaof and --take-over are for a server outside a cluster".into());
    }
    if !settings.persistence.dir.is_dir() {
        return Err(format!("dir {:?} is not a directory", settings.persistence.dir));
    }
    acl_file::load(settings, tables::command_ids)?;
    config::cluster::check(settings)?;
    settings.replication.tls(settings).map(drop)
}

/// `--check`: also tries what a start finds out as it goes, but for its ports, its dump and other servers.
pub fn rehearse(mut settings: Settings) -> Result<(), String> {
    prepare(&mut settings)?;
    crate::net::listen::check(&settings)?;
    cluster::check(&settings)?;
    let Some(path) = settings.log_path() else { return Ok(()) };
    let place = if path.exists() { &path } else { path.parent().unwrap_or(Path::new(".")) };
    access(place, Access::WRITE_OK).map_err(|error| format!("cannot open logfile {path:?}: {error}"))
}
