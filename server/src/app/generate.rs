//! `herdless generate`: the manual page and the shells' completions, from the command lines themselves.

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{Arg, Command};
use clap_complete::Shell;
use clap_mangen::Man;

use super::health;
use crate::commands::tables::SETTINGS;
use crate::config::{self, Settings};

fn command() -> Command {
    Command::new("generate")
        .bin_name("herdless generate")
        .about("Prints the manual page, or a shell's completions")
        .arg(Arg::new("what").required(true).value_parser(["man", "bash", "zsh", "fish"]))
}

/// Runs it with the arguments after its name. `--help` and bad ones print and exit.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> Result<(), String> {
    let matches = command().no_binary_name(true).get_matches_from(arguments);
    let tools = herdless_adviser::commands().into_iter().chain([health::command(), command()]);
    let (server, mut text) = (config::command(SETTINGS, &Settings::default()), Vec::new());
    match matches.get_one::<String>("what").expect("it is required").parse::<Shell>() {
        Ok(shell) => {
            // With the file among them, zsh would take a tool's name for it.
            let flags = server.get_arguments().filter(|argument| !argument.is_positional()).cloned();
            let mut whole =
                Command::new("herdless").args(flags).subcommands(tools).disable_help_subcommand(true);
            clap_complete::generate(shell, &mut whole, "herdless", &mut text);
        }
        Err(_) => write_manual(server, tools, &mut text).expect("it writes to memory"),
    }
    io::stdout().write_all(&text).map_err(|error| format!("cannot write: {error}"))
}

/// One page: the server's settings, and then a section for each tool.
fn write_manual(server: Command, tools: impl Iterator<Item = Command>, page: &mut Vec<u8>) -> io::Result<()> {
    Man::new(server.override_usage("herdless [FILE] [--name value ...]")).render(page)?;
    for tool in tools {
        let mut options = Vec::new();
        Man::new(tool.clone()).render_options_section(&mut options)?;
        let about = tool.get_about().expect("each has one");
        writeln!(page, ".SH HERDLESS {}\n{about}.", tool.get_name().to_uppercase())?;
        page.extend(String::from_utf8_lossy(&options).replace(".SH", ".SS").bytes());
    }
    Ok(())
}
