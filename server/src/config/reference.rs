//! The table of settings as a page of the manual.

use std::fmt::Write;

use super::{Settings, SettingsTable};

const INTRODUCTION: &str = include_str!("introduction.md");

/// The reference of settings, in Markdown.
pub fn reference(table: SettingsTable) -> String {
    let (mut page, defaults, mut section) = (INTRODUCTION.to_owned(), Settings::default(), "");
    for (heading, setting) in table.with_headings() {
        if std::mem::replace(&mut section, heading) != heading {
            page += &format!("\n## {heading}\n\n| setting | default | live | meaning |\n|---|---|---|---|\n");
        }
        let default = setting.default_text(&defaults);
        let default =
            if default.is_empty() || setting.default.is_some() { default } else { format!("`{default}`") };
        let cells = [
            format!("`{} {}`", setting.name, setting.placeholder),
            default,
            (if setting.live { "yes" } else { "" }).into(),
            setting.help.into(),
        ];
        writeln!(page, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
            .expect("writing to a string");
    }
    page + &super::foreign::reference()
}
