//! The command line, whose connection flags are redis-cli's.

use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, value_parser};

const MONITOR: &str = "Watch a Redis or Valkey server with MONITOR. That slows a busy server down, and sends every \
                       command here, values included";

fn short(name: &'static str, letter: char, help: &'static str) -> Arg {
    Arg::new(name).short(letter).help(help)
}

fn long(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help)
}

fn file(name: &'static str, help: &'static str) -> Arg {
    long(name, help).value_name("file").value_parser(value_parser!(PathBuf))
}

pub fn command() -> Command {
    let connection = [
        short("host", 'h', "The server's host [default: 127.0.0.1]"),
        short("port", 'p', "The server's port [default: 6379]").value_parser(value_parser!(u16)),
        short("socket", 's', "The server's Unix socket, in place of host and port")
            .value_parser(value_parser!(PathBuf)),
        short(
            "uri",
            'u',
            "redis://user:password@host:port/db, or rediss:// for TLS. Other flags override it",
        ),
        long("user", "The ACL user"),
        short("password", 'a', "The password, which is safer in the environment")
            .long("pass")
            .allow_hyphen_values(true)
            .env("REDISCLI_AUTH")
            .hide_env_values(true),
        short("db", 'n', "The database to select. Advice covers all of them")
            .value_parser(value_parser!(u16)),
        long("tls", "Connect with TLS").action(ArgAction::SetTrue),
        file("cacert", "The authorities to trust, in place of the system's"),
        file("cert", "The client's certificate").requires("key"),
        file("key", "The key of the client's certificate").requires("cert"),
    ];
    Command::new("advise")
        .bin_name("herdless advise")
        .about("Shows which keys stampede, and the rules that would end it")
        .disable_help_flag(true)
        .args_override_self(true)
        .args([
            long("count", "How many shapes of keys to list")
                .value_parser(value_parser!(u32).range(1..))
                .default_value("20"),
            long("monitor", MONITOR).action(ArgAction::SetTrue),
            long("seconds", "How long to watch")
                .value_parser(value_parser!(u64).range(1..=3600))
                .default_value("30")
                .requires("monitor"),
            long("help", "Print this").action(ArgAction::Help),
        ])
        .next_help_heading("Connection")
        .args(connection)
}
