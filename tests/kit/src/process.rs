//! Server processes that end with the test that started them.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

use crate::{Client, eventually};

/// A loopback port that nothing listens on.
///
/// It lies below the ephemeral range, so no outgoing connection takes it before the server does.
pub fn free_port() -> u16 {
    static HANDED_OUT: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset = std::process::id().wrapping_mul(613) + HANDED_OUT.fetch_add(1, Ordering::Relaxed);
        let port = (10_000 + offset % 22_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

/// `HERDLESS_BIN`, or else the binary that `cargo test --workspace` built beside the running test.
pub fn herdless_binary() -> PathBuf {
    if let Some(path) = std::env::var_os("HERDLESS_BIN") {
        return path.into();
    }
    let test = std::env::current_exe().expect("the test's own path");
    let binary = test.ancestors().nth(2).expect("a target directory").join("herdless");
    assert!(binary.exists(), "{} is missing: run `cargo build` first", binary.display());
    binary
}

/// Finds another program on PATH. A test that calls this says so with `#[needs("program")]`.
#[track_caller]
pub fn peer(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("{program} is not on PATH"))
}

/// A running server, with a scratch directory as its working directory.
pub struct Process {
    pub port: u16,
    child: Child,
    scratch: TempDir,
}

impl Process {
    /// Starts herdless on a free port.
    #[track_caller]
    pub fn herdless(flags: &[&str]) -> Process {
        Process::on_port(&herdless_binary(), free_port(), flags)
    }

    /// Starts `redis-server` or `valkey-server` on a free port.
    #[track_caller]
    pub fn redis(program: &str, flags: &[&str]) -> Process {
        let flags = [&["--bind", "127.0.0.1", "--save", ""], flags].concat();
        Process::on_port(&peer(program), free_port(), &flags)
    }

    /// Starts a program that takes redis-server's flags.
    #[track_caller]
    pub fn on_port(program: &Path, port: u16, flags: &[&str]) -> Process {
        Process::spawn(Command::new(program).args(flags).args(["--port", &port.to_string()]), port)
    }

    /// Starts any command, and waits until it accepts connections on `port`.
    #[track_caller]
    pub fn spawn(command: &mut Command, port: u16) -> Process {
        let scratch = TempDir::new().expect("a scratch directory");
        let log = File::create(scratch.path().join("log")).expect("a log file");
        command.current_dir(&scratch).stdin(Stdio::null());
        command.stdout(log.try_clone().expect("a second handle")).stderr(log);
        let child = command.spawn().expect("start the server");
        let mut process = Process { port, child, scratch };
        eventually("the server listens", || {
            let ended = process.child.try_wait().expect("the server's status");
            assert!(ended.is_none(), "the server ended at its start:\n{}", process.log());
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        process
    }

    /// Runs `redis` as this server's Sentinel, and waits until that has heard from a replica.
    #[track_caller]
    pub fn start_sentinel(&self, redis: &mut Command, name: &str, down_after: Duration) -> Process {
        let (port, file) = (free_port(), self.dir().join("sentinel.conf"));
        let settings = format!(
            "bind 127.0.0.1\nport {port}\nsentinel monitor {name} 127.0.0.1 {} 1\n\
         sentinel down-after-milliseconds {name} {}",
            self.port,
            down_after.as_millis()
        );
        fs::write(&file, settings).expect("Sentinel's settings");
        let sentinel = Process::spawn(redis.arg(file).arg("--sentinel"), port);
        let replicas = || sentinel.connect().call(&["SENTINEL", "REPLICAS", name]).to_string();
        eventually("Sentinel has heard from a replica", || replicas().contains("'ok'"));
        sentinel
    }

    #[track_caller]
    pub fn connect(&self) -> Client {
        Client::connect(self.port)
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn dir(&self) -> &Path {
        self.scratch.path()
    }

    /// What the server has printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("log")).expect("the log")).into_owned()
    }

    /// Sends `TERM`, `HUP`, `INT`, `KILL`, `STOP` or `CONT`. After `STOP`, no thread runs.
    pub fn signal(&self, name: &str) {
        let signal = match name {
            "TERM" => Signal::TERM,
            "HUP" => Signal::HUP,
            "INT" => Signal::INT,
            "KILL" => Signal::KILL,
            "STOP" => Signal::STOP,
            "CONT" => Signal::CONT,
            _ => panic!("unknown signal {name}"),
        };
        let pid = Pid::from_child(&self.child);
        kill_process(pid, signal).expect("signal the server");
        if signal == Signal::STOP {
            // The other threads go on until the one that takes the signal gets a core.
            let stopped = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(pid), stopped).expect("the server's status");
        }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("the server's status").is_some()
    }

    /// Waits for the server to end.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually("the server ends", || self.has_ended());
        self.child.wait().expect("the server's status")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("log of the server on port {}:\n{}", self.port, self.log());
        }
    }
}
