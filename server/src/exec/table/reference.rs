//! The command table as text for people.

use std::fmt::Write;

use super::{Args, Spec, Table};
use crate::exec::{Context, Error, Outcome};

impl Spec {
    /// The command as it is typed, such as `CONFIG GET parameter [parameter ...]`.
    fn usage(&self) -> String {
        format!("{} {}", self.name.replace('|', " ").to_uppercase(), self.syntax).trim_end().into()
    }
}

/// The handler of every `HELP` subcommand.
pub fn help(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let container = cx.server.commands.find(args[0]).ok_or(Error::SYNTAX)?;
    cx.out.array(1 + 2 * container.children.len());
    cx.out.status(format!("{} <subcommand> [<arg> ...]. Subcommands are:", container.name.to_uppercase()));
    for child in &container.children {
        cx.out.status(&child.usage()[container.name.len() + 1..]);
        cx.out.status(format!("    {}", child.summary));
    }
    Ok(())
}

/// The command reference, in Markdown.
pub fn command_reference(table: &Table) -> String {
    let mut page = String::from(
        "# Commands\n\n\
         Every command that herdless has. Those outside `stampede` behave as in Redis, but for the\n\
         [differences](differences.md). The stampede commands have [their own page](stampede-commands.md).\n\n\
         This page is generated from the command table: `UPDATE_DOCS=1 cargo test --workspace --test server docs`.\n",
    );
    let mut groups: Vec<&str> = Vec::new();
    table.all().for_each(|spec| groups.extend((!groups.contains(&spec.group)).then_some(spec.group)));
    for group in groups {
        write!(page, "\n## {group}\n\n| command | what it does |\n|---|---|\n").expect("writing to a string");
        let runs = |spec: &&Spec| spec.group == group && (spec.children.is_empty() || spec.takes(1));
        let mut specs: Vec<&Spec> = table.all().filter(runs).collect();
        specs.sort_by_key(|spec| spec.name);
        for spec in specs {
            writeln!(page, "| `{}` | {} |", spec.usage().replace('|', "\\|"), spec.summary)
                .expect("writing to a string");
        }
    }
    page
}
