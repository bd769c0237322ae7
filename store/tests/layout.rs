//! The shape of `store/src`.

use std::fs;
use std::path::{Path, PathBuf};

/// A folder may import only those after it.
const LEVELS: [&str; 7] = ["transfer", "maintenance", "keyspace", "shard", "state", "entry", "base"];

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

fn level(folder: &str) -> Option<usize> {
    LEVELS.iter().position(|known| *known == folder)
}

#[test]
fn imports_point_one_way_and_the_public_api_lies_in_one_folder() {
    let (root, mut faults) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    for path in sources(root.clone()).into_iter().filter(|path| *path != root.join("lib.rs")) {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let folder = name.split('/').next().unwrap();
        let own = level(folder).unwrap_or_else(|| panic!("{name} is in none of the folders"));
        let depth = name.split('/').count() - usize::from(name.ends_with("mod.rs"));
        let text = fs::read_to_string(&path).unwrap();
        let code = text.lines().take_while(|line| *line != "mod tests {");
        for line in code.filter(|line| !line.trim_start().starts_with("//")) {
            // What the root exports, and a list in braces, have no level and so count as faults.
            let mut targets =
                line.split("crate::").skip(1).map(|rest| rest.split([':', ';']).next().unwrap());
            let is_api =
                line.starts_with("impl") && (line.contains(" Keyspace") || line.contains(" LockedKey"));
            if targets.any(|target| level(target).is_none_or(|level| level < own))
                || line.contains(&"super::".repeat(depth))
                || is_api && folder != "keyspace"
            {
                faults.push(format!("{name}: {line}"));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
