//! Finding, starting and watching the servers under test.

use std::ops::Deref;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use herdless_testkit::{Process, free_port};

use crate::load::Request;
use crate::load::closed::for_each_key;
use crate::options::Options;
use crate::suites::Suite;
use crate::system::{self, Cores};

/// Room for the 10,000 idle connections and a few more.
const MAX_CLIENTS: &str = "10100";

/// Which program a server is.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Herdless,
    Redis,
    Valkey,
    Memcached,
    Pogocache,
    /// It keeps nothing, and so shows the limit.
    NoStore,
    /// Another build of herdless.
    #[value(skip)]
    Baseline,
}

impl Kind {
    pub const ALL: &[Kind] = &[Kind::Herdless, Kind::Redis, Kind::Valkey, Kind::Memcached, Kind::Pogocache];
    /// Those that take `GET` and `SET` in Redis's protocol.
    pub const STRINGS: &[Kind] = &[Kind::Herdless, Kind::Redis, Kind::Valkey, Kind::Pogocache, Kind::NoStore];
    /// Those that have Redis's other commands too.
    pub const RESP: &[Kind] = &[Kind::Herdless, Kind::Redis, Kind::Valkey];

    pub const fn name(self) -> &'static str {
        match self {
            Kind::Herdless => "herdless",
            Kind::Redis => "Redis",
            Kind::Valkey => "Valkey",
            Kind::Memcached => "memcached",
            Kind::Pogocache => "Pogocache",
            Kind::NoStore => "no store",
            Kind::Baseline => "baseline",
        }
    }
}

/// A program to run, with the version that it reports.
pub struct Program {
    pub path: PathBuf,
    version: String,
}

impl Program {
    /// A bare name is looked for on PATH.
    pub fn at(path: impl Into<PathBuf>) -> Result<Program> {
        let path = path.into();
        let output = Command::new(&path).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {}", path.display()))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut words = text.split([' ', '=', '\n']);
        let version = words.find(|word| word.starts_with(|first: char| first.is_ascii_digit()));
        Ok(Program { path, version: version.unwrap_or("(version unknown)").to_owned() })
    }
}

fn build_herdless() -> Result<PathBuf> {
    eprintln!("building herdless");
    let status = Command::new(env!("CARGO"))
        .args(["build", "--release", "--bin", "herdless"])
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .status()
        .context("cannot run cargo: name a server with --herdless")?;
    ensure!(status.success(), "cannot build herdless");
    Ok(std::env::current_exe()?.with_file_name("../release/herdless"))
}

/// What every suite works with: the options, the programs and the cores.
pub struct Lab {
    pub options: Options,
    pub cores: Cores,
    pub memtier: Option<Program>,
    programs: Vec<(Kind, Program)>,
    hardware: String,
}

impl Lab {
    /// Finds or builds what `suites` need, then moves this thread to the load's core.
    pub fn prepare(options: Options, suites: &[&Suite]) -> Result<Lab> {
        if cfg!(debug_assertions) {
            eprintln!("warning: this is a debug build, which cannot saturate a server; use --release");
        }
        let cores = Cores::pick()?;
        let memtier = suites.iter().find(|suite| suite.name == "memtier");
        let memtier = memtier.map(|_| Program::at("memtier_benchmark")).transpose()?;
        let mut programs = Vec::new();
        // Peers first, so that a missing one is reported before the long build.
        let chosen = Kind::value_variants().iter().rev().filter(|kind| options.servers.contains(kind));
        for &kind in [&Kind::Baseline].into_iter().chain(chosen) {
            if suites.iter().any(|suite| suite.servers.contains(&kind)) {
                let peer =
                    |name| Program::at(name).context("install each peer, or leave it out of --servers");
                let program = match kind {
                    Kind::Herdless => Program::at(
                        options.herdless.as_ref().map_or_else(build_herdless, |path| Ok(absolute(path)?))?,
                    ),
                    Kind::Redis => peer("redis-server"),
                    Kind::Valkey => peer("valkey-server"),
                    Kind::Memcached => peer("memcached"),
                    Kind::Pogocache => peer("pogocache"),
                    Kind::NoStore => Ok(Program {
                        path: std::env::current_exe()?,
                        version: env!("CARGO_PKG_VERSION").into(),
                    }),
                    Kind::Baseline => {
                        Program::at(absolute(options.baseline.as_ref().context("no --baseline")?)?)
                    }
                };
                programs.insert(0, (kind, program?));
            }
        }
        std::fs::create_dir_all(&options.out)
            .with_context(|| format!("creating {}", options.out.display()))?;
        let hardware = system::hardware()?;
        system::allow_many_files()?;
        system::pin(cores.load)?;
        Ok(Lab { options, cores, memtier, programs, hardware })
    }

    /// Those of `kinds` that `--servers` leaves in.
    pub fn among(&self, kinds: &[Kind]) -> Vec<Kind> {
        kinds.iter().copied().filter(|kind| self.options.servers.contains(kind)).collect()
    }

    /// The versions that a suite runs, and the hardware: a line each.
    pub fn describe(&self, suite: &Suite) -> [String; 2] {
        let used = self.programs.iter().filter(|(kind, _)| suite.servers.contains(kind));
        let memtier = self.memtier.iter().filter(|_| suite.name == "memtier");
        let mut versions: Vec<String> = (used.map(|(kind, program)| (kind.name(), program)))
            .chain(memtier.map(|program| ("memtier_benchmark", program)))
            .map(|(name, program)| format!("{name} {}", program.version))
            .collect();
        if versions.is_empty() {
            versions.push(format!("herdless {}", env!("CARGO_PKG_VERSION")));
        }
        [versions.join(", "), self.hardware.clone()]
    }

    /// Starts an empty server on loopback, with one thread on the server's core and no persistence.
    pub fn start(&self, kind: Kind, flags: &[&str]) -> Result<Server> {
        self.start_on(self.cores.server, free_port(), kind, flags)
    }

    /// Starts a server, and lets it come to rest with so many keys.
    pub fn filled(&self, kind: Kind, flags: &[&str], write: &Request, keys: u32) -> Result<Server> {
        self.start(kind, flags)?.filled(write, keys)
    }

    pub fn program(&self, kind: Kind) -> Result<&Path> {
        let found = self.programs.iter().find(|(known, _)| *known == kind);
        Ok(&found.with_context(|| format!("{} is not in --servers", kind.name()))?.1.path)
    }

    /// Like `start`, on any core and port.
    pub fn start_on(&self, core: usize, port: u16, kind: Kind, flags: &[&str]) -> Result<Server> {
        let mut command = Command::new(self.program(kind)?);
        let (local, number) = (["--bind", "127.0.0.1", "--maxclients", MAX_CLIENTS], port.to_string());
        match kind {
            Kind::Herdless | Kind::Baseline => command.args(local).args(["--threads", "1", "--port"]),
            Kind::Redis | Kind::Valkey => {
                command.args(local).args(["--save", "", "--appendonly", "no", "--port"])
            }
            // It refuses to run as root without `-u`, and ignores `-u` for anyone else.
            Kind::Memcached => command.args([
                "-l",
                "127.0.0.1",
                "-c",
                MAX_CLIENTS,
                "-t",
                "1",
                "-m",
                "8192",
                "-u",
                "root",
                "-p",
            ]),
            Kind::Pogocache => {
                command.args(["-h", "127.0.0.1", "--maxconns", MAX_CLIENTS, "--threads", "1", "-p"])
            }
            Kind::NoStore => command.args([crate::no_store::COMMAND, "--port"]),
        };
        command.arg(number);
        let process = Process::spawn(system::confine(command.args(flags), core), port);
        Ok(Server { kind, process })
    }
}

/// A running server, which ends when dropped.
pub struct Server {
    pub kind: Kind,
    pub process: Process,
}

impl Deref for Server {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// What a piece of work cost a server.
pub struct Cost {
    pub cpu: Duration,
    pub wall: Duration,
}

impl Server {
    /// Writes so many keys, and lets it come to rest.
    pub fn filled(self, write: &Request, keys: u32) -> Result<Server> {
        eprintln!("loading {keys} keys into {}, process {}", self.kind.name(), self.id());
        for_each_key(self.port, write, 0..keys)?;
        self.settle().map(|()| self)
    }

    /// Freezes the server, so that its timers take nothing from another's turn on the core.
    pub fn pause(&self) {
        self.signal("STOP");
    }

    /// Lets a paused server run for the length of `work`.
    pub fn awake<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.signal("CONT");
        let outcome = work().context(self.kind.name())?;
        self.pause();
        Ok(outcome)
    }

    /// Runs `work`, and gives the time that the server spent meanwhile.
    pub fn cost<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Cost)> {
        // A thread's clock is brought up to date when it goes to sleep.
        let cpu_when_idle = || {
            std::thread::sleep(Duration::from_millis(1));
            system::cpu_time(self.id())
        };
        let (cpu_before, started) = (cpu_when_idle()?, Instant::now());
        let outcome = work()?;
        let wall = started.elapsed();
        Ok((outcome, Cost { cpu: cpu_when_idle()? - cpu_before, wall }))
    }

    /// Waits a few seconds at most for the background work that follows a load, such as a rehash.
    pub fn settle(&self) -> Result<()> {
        for _ in 0..50 {
            let ((), cost) = self.cost(|| {
                std::thread::sleep(Duration::from_millis(100));
                Ok(())
            })?;
            if cost.cpu < cost.wall / 50 {
                break;
            }
        }
        Ok(())
    }
}
