//! The shape of `server/src`.

use std::fs;
use std::path::{Path, PathBuf};

/// A folder may import only those in later rows, so no cycle can join two.
const LEVELS: [&[&str]; 12] = [
    &["wiring"],
    &["succession"],
    &["net"],
    &["cluster", "observe"],
    &["replication"],
    &["persistence", "scripting", "security"],
    &["commands"],
    &["features"],
    &["engine"],
    &["clients"],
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
        for rest in text.split("crate::").skip(1) {
            // What the root exports, and a list in braces, have no level and so count as faults.
            let target =
                rest.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap();
            if target != parts[0] && level(target).is_none_or(|level| level <= own) && parts[0] != "wiring" {
                faults.push(format!("{} imports crate::{target}", parts.join("/")));
            }
        }
        let depth = parts.len() - usize::from(path.ends_with("mod.rs"));
        if text.contains(&"super::".repeat(depth)) && !text.contains("mod tests") {
            faults.push(format!("{} leaves its folder through super", parts.join("/")));
        }
        for (kind, home) in [("impl Context", "engine/context.rs"), ("impl Core", "engine/core.rs")] {
            if text.contains(kind) && !path.ends_with(home) {
                faults.push(format!("{} has an {kind}", parts.join("/")));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
