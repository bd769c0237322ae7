//! Snapshots, on real sockets and files.

mod compression;
mod crashes;
mod data;
mod newer_types;
mod peers;
mod refusals;
mod restarts;
mod restore;
mod saving;
mod stopping;
mod tags;

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use herdless_testkit::{Client, Process, eventually, free_port, herdless_binary};
use tempfile::TempDir;

use crate::harness::Simulated;

/// A directory that outlives the servers which use it.
struct Dir(TempDir);

impl Dir {
    fn new() -> Dir {
        Dir(TempDir::new().unwrap())
    }

    fn holding(dump: &[u8]) -> Dir {
        let dir = Dir::new();
        fs::write(dir.dump(), dump).unwrap();
        dir
    }

    fn dump(&self) -> PathBuf {
        self.0.path().join("dump.rdb")
    }

    fn read(&self) -> Vec<u8> {
        fs::read(self.dump()).unwrap()
    }

    /// The files besides the dump.
    fn others(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|file| *file != self.dump()).collect()
    }

    fn flags<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        [&["--dir", self.0.path().to_str().unwrap()], more].concat()
    }

    #[track_caller]
    fn herdless(&self, flags: &[&str]) -> (Process, Client) {
        connected(Process::herdless(&self.flags(flags)))
    }

    #[track_caller]
    fn peer(&self, program: &str, flags: &[&str]) -> (Process, Client) {
        connected(Process::redis(program, &self.flags(flags)))
    }

    fn simulated(&self, flags: &str) -> Simulated {
        Simulated::start(&self.flags(&[flags]).join(" "))
    }

    /// Expects herdless not to start and not to touch the dump, and returns its last words.
    #[track_caller]
    fn refusal(&self, flags: &[&str]) -> String {
        let before = fs::read(self.dump()).ok();
        let mut command = Command::new(herdless_binary());
        command.args(self.flags(flags)).args(["--port", &free_port().to_string()]);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            eventually("the server gives up", || child.try_wait().unwrap().is_some())
        }));
        child.kill().unwrap();
        assert_eq!((child.wait().unwrap().code(), ended.is_ok()), (Some(1), true));
        assert_eq!(fs::read(self.dump()).ok(), before);
        let mut errors = String::new();
        child.stderr.unwrap().read_to_string(&mut errors).unwrap();
        errors.lines().last().unwrap().to_owned()
    }
}

#[track_caller]
fn connected(server: Process) -> (Process, Client) {
    let mut client = server.connect();
    eventually("the dump is loaded", || client.run("PING").to_string() == "+PONG");
    (server, client)
}

#[track_caller]
fn await_saves(client: &mut Client, count: u64) {
    eventually("the save ends", || client.info("rdb_saves") == count.to_string());
}

#[track_caller]
fn assert_mentions(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no {phrase:?} in: {text}"));
}
