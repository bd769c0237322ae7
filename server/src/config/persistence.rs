//! The settings of snapshots.

use std::path::{Path, PathBuf};

use super::value::{YES_NO, name_in, yes_no};
use super::{Setting, Settings};

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    setting!("dir", "path", persistence.dir, parse_dir, |dir: &PathBuf| absolute(dir).display().to_string(),
        "The directory of the dump.").default("the working directory"),
    setting!("dbfilename", "name", persistence.file_name, parse_file_name,
        "The name of the dump, which is loaded at the start if it exists."),
    Setting::new("save", "seconds changes",
        "Saves after so many seconds if there were so many changes. A clean stop saves too, unless this is `\"\"`.", get_save, set_save)
        .lines(save_lines).default("only at a clean stop").words().live(),
    setting!("stop-writes-on-bgsave-error", "yes|no", persistence.stops_writes, yes_no, name_in(&YES_NO),
        "With save points, answers writes with MISCONF from a failed save until one succeeds.").live(),
    setting!("skip-unloadable-keys", "yes|no", persistence.skip_unloadable, yes_no, name_in(&YES_NO),
        "Goes on without what herdless cannot hold of a dump or of a primary's stream, such as functions. Those keys are lost.").live(),
    setting!("skip-bad-dump", "yes|no", persistence.skip_bad_dump, yes_no, name_in(&YES_NO),
        "Starts empty if the dump is truncated, corrupt or unreadable."),
];

/// Save once both have been reached since the last save.
#[derive(Clone, Copy, Debug)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

/// The values of [`SETTINGS`].
#[derive(Clone, Debug)]
pub struct Options {
    pub dir: PathBuf,
    pub file_name: String,
    pub save_points: Vec<SavePoint>,
    /// Whether `save` was given, if only as empty.
    pub is_save_set: bool,
    pub stops_writes: bool,
    pub skip_unloadable: bool,
    pub skip_bad_dump: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            dir: ".".into(),
            file_name: "dump.rdb".into(),
            save_points: Vec::new(),
            is_save_set: false,
            stops_writes: false,
            skip_unloadable: false,
            skip_bad_dump: false,
        }
    }
}

impl Options {
    pub fn path(&self) -> PathBuf {
        absolute(&self.dir).join(&self.file_name)
    }
}

fn absolute(dir: &Path) -> PathBuf {
    std::path::absolute(dir).map_or_else(|_| dir.into(), |dir| dir.components().collect())
}

fn parse_dir(text: &str) -> Result<PathBuf, String> {
    if text.is_empty() { Err("dir can't be empty".into()) } else { Ok(text.into()) }
}

fn parse_file_name(text: &str) -> Result<String, String> {
    let is_bare = Path::new(text).file_name().is_some_and(|name| name == text);
    if is_bare { Ok(text.into()) } else { Err("dbfilename can't be a path, just a filename".into()) }
}

fn get_save(settings: &Settings) -> String {
    let points = settings.persistence.save_points.iter();
    points.map(|point| format!("{} {}", point.seconds, point.changes)).collect::<Vec<_>>().join(" ")
}

fn save_lines(settings: &Settings) -> Vec<String> {
    let line = Some(get_save(settings)).filter(|points| !points.is_empty()).unwrap_or("\"\"".into());
    Vec::from_iter(settings.persistence.is_save_set.then_some(line))
}

fn set_save(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    let point = |pair: &[String]| {
        let seconds = pair[0].parse().ok().filter(|seconds| *seconds > 0)?;
        Some(SavePoint { seconds, changes: pair.get(1)?.parse().ok()? })
    };
    let points = words.chunks(2).map(point).collect::<Option<_>>();
    settings.persistence.save_points = points.ok_or("Invalid save parameters")?;
    settings.persistence.is_save_set = true;
    Ok(())
}
