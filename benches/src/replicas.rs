//! What an operator does to a server under test: gives it a replica and a Sentinel, or upgrades it.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use herdless_testkit::{Client, Process, free_port};

use crate::servers::{Kind, Lab, Server};
use crate::system;

/// The name under which Sentinel knows the primary.
pub const SERVICE: &str = "cache";
/// How long a primary is silent before Sentinel replaces it.
pub const DOWN_AFTER: Duration = Duration::from_millis(500);
const LONGEST_COPY: Duration = Duration::from_secs(600);

/// Polls until `condition` holds.
pub fn until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !condition()? {
        ensure!(started.elapsed() < LONGEST_COPY, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// One field of a section of `INFO`.
pub fn info(server: &Server, section: &str, field: &str) -> Result<String> {
    let text = server.call(&["INFO", section])?.text();
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    Ok(value.with_context(|| format!("no {field} in INFO"))?.to_owned())
}

/// Starts a replica of the same kind on the load's core, and waits until it has synced.
pub fn add_replica(lab: &Lab, primary: &Server, flags: &[&str]) -> Result<Server> {
    if primary.kind != Kind::Herdless {
        // By default they first wait 5 s for more replicas.
        primary.call(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"])?;
    }
    let replica = lab.start_on(lab.cores.load, free_port(), primary.kind, flags)?;
    replica.call(&["REPLICAOF", "127.0.0.1", &primary.port.to_string()])?;
    until("the replica has synced", || Ok(info(&replica, "replication", "master_link_status")? == "up"))?;
    Ok(replica)
}

/// Waits until the replica has every write so far.
pub fn catch_up(primary: &Server) -> Result<()> {
    let mut client = Client::try_connect(primary.port)?;
    // WAIT answers for its own connection's writes.
    client.try_call(&["SET", "marker", "1"])?;
    ensure!(client.try_call(&["WAIT", "1", "25000"])?.int() == 1, "the replica has not caught up");
    Ok(())
}

/// Starts Redis's Sentinel, and waits until it knows the primary's replica.
pub fn add_sentinel(lab: &Lab, primary: &Server) -> Result<Process> {
    let (port, settings) = (free_port(), primary.process.dir().join("sentinel.conf"));
    let lines = [
        format!("bind 127.0.0.1\nport {port}"),
        format!("sentinel monitor {SERVICE} 127.0.0.1 {} 1", primary.port),
        format!("sentinel down-after-milliseconds {SERVICE} {}", DOWN_AFTER.as_millis()),
    ];
    std::fs::write(&settings, lines.join("\n"))?;
    let mut command = Command::new(lab.program(Kind::Redis)?);
    let sentinel =
        Process::spawn(system::confine(command.arg(settings).arg("--sentinel"), lab.cores.server), port);
    until("Sentinel has heard from the replica", || {
        Ok(sentinel.connect().try_call(&["SENTINEL", "REPLICAS", SERVICE])?.to_string().contains("'ok'"))
    })?;
    Ok(sentinel)
}

/// Puts a new process on `core` in the server's place, with its data. The peers restart from a dump.
pub fn upgrade(lab: &Lab, old: &mut Server, core: usize, flags: &[&str]) -> Result<Server> {
    let dir = old.process.dir().display().to_string();
    let how: &[&str] = if old.kind == Kind::Herdless { &["--take-over"] } else { &["--dir", &dir] };
    if old.kind != Kind::Herdless {
        // It gives no reply.
        old.process.connect().send("SHUTDOWN SAVE");
        await_exit(old)?;
    }
    let new = lab.start_on(core, old.port, old.kind, &[how, flags].concat())?;
    await_exit(old).with_context(|| new.process.log())?;
    until("the dump is loaded", || Ok(info(&new, "persistence", "loading")? == "0"))?;
    Ok(new)
}

fn await_exit(server: &mut Server) -> Result<()> {
    until("the old process has ended", || Ok(server.process.has_ended()))?;
    let status = server.process.wait();
    ensure!(status.success(), "the old process ended with {status}");
    Ok(())
}
