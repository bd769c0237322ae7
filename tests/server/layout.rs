//! The shape of `server/src`.

use std::fs;
use std::path::{Path, PathBuf};

/// A folder may import only those in later rows, so no cycle can join two.
const LEVELS: [&[&str]; 10] = [
    &["app"],
    &["net", "replica"],
    &["commands"],
    &["exec"],
    &["cluster"],
    &["replication"],
    &["persistence", "services"],
    &["shared"],
    &["config"],
    &["platform"],
];

fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        entries(path).iter().flat_map(|path| sources(path)).collect()
    } else {
        vec![path.into()]
    }
}

fn level(folder: &str) -> Option<usize> {
    LEVELS.iter().position(|row| row.contains(&folder))
}

#[test]
fn imports_point_one_way() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("server/src");
    let (folders, loose): (Vec<_>, Vec<_>) = entries(&root).into_iter().partition(|path| path.is_dir());
    assert!(loose.len() <= 4, "{loose:?}");
    assert_eq!(folders.len(), LEVELS.concat().len(), "LEVELS must name the folders, and no others");
    let mut faults = Vec::new();
    for path in folders.iter().flat_map(|folder| sources(folder)) {
        let parts: Vec<_> =
            path.strip_prefix(&root).unwrap().iter().map(|part| part.to_str().unwrap()).collect();
        let own = level(parts[0]).unwrap_or_else(|| panic!("{} has no row in LEVELS", parts[0]));
        let text = fs::read_to_string(&path).unwrap();
        let is_no_name = |letter: char| !letter.is_alphanumeric() && letter != '_';
        let names = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => list[..list.find('}').unwrap()].split(',').collect(),
            None => vec![rest],
        });
        // What the root exports has no level, and so counts as a fault.
        for target in names.map(|path| path.trim_start().split(is_no_name).next().unwrap()) {
            if target != parts[0] && level(target).is_none_or(|level| level <= own) {
                faults.push(format!("{} imports crate::{target}", parts.join("/")));
            }
        }
        let depth = parts.len() - usize::from(path.ends_with("mod.rs"));
        if text.contains(&"super::".repeat(depth)) && !text.contains("mod tests") {
            faults.push(format!("{} leaves its folder through super", parts.join("/")));
        }
        for (kind, home) in [("impl Context", "exec/context.rs"), ("impl Server ", "exec/server.rs")] {
            if text.contains(kind) && !path.ends_with(home) {
                faults.push(format!("{} has an {kind}", parts.join("/")));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
