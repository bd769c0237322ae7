//! The generated pages are current. `UPDATE_DOCS=1` rewrites them.

use std::fs;
use std::path::Path;

fn check(page: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference").join(page);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, generated).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == generated,
        "docs/reference/{page} is out of date: run this test with UPDATE_DOCS=1"
    );
}

#[test]
fn the_command_reference_follows_the_table() {
    check("commands.md", &herdless::command_reference());
}

#[test]
fn the_settings_reference_follows_the_table() {
    check("settings.md", &herdless::settings::reference());
}
