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

fn connection() -> [Arg; 11] {
    [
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
    ]
}

fn command(name: &'static str, about: &'static str, own: impl IntoIterator<Item = Arg>) -> Command {
    Command::new(name)
        .bin_name(format!("herdless {name}"))
        .about(about)
        .disable_help_flag(true)
        .args_override_self(true)
        .args(own)
        .arg(long("help", "Print this").action(ArgAction::Help))
        .next_help_heading("Connection")
}

fn monitor() -> Arg {
    long("monitor", MONITOR).action(ArgAction::SetTrue)
}

fn page_port() -> Arg {
    long("page-port", "The page's port on 127.0.0.1 [default: any that is free]")
        .value_name("port")
        .value_parser(value_parser!(u16))
}

pub fn advise() -> Command {
    let own = [
        long("count", "How many shapes of keys to list")
            .value_parser(value_parser!(u32).range(1..))
            .default_value("20"),
        monitor(),
        long("seconds", "How long to watch")
            .value_parser(value_parser!(u64).range(1..=3600))
            .default_value("30")
            .requires("monitor"),
    ];
    command("advise", "Shows which keys stampede, and the rules that would end it", own).args(connection())
}

pub fn watch() -> Command {
    let about = "Serves a live page of what stampedes and what has been saved, and prints its URL";
    command("watch", about, [monitor(), page_port()]).args(connection())
}

pub fn demo() -> Command {
    let about = "Sends herds to a private server with protection off and on, and shows them on a live page";
    command("demo", about, [page_port()])
}
