//! What an operator does to a server under test: gives it a replica and a Sentinel, or upgrades it.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use herdless_testkit::{Process, free_port};

use crate::servers::{Kind, Lab, Server};
use crate::system;

/// The name under which Sentinel knows the primary.
pub const SERVICE: &str = "cache";
/// How long a primary is silent before Sentinel replaces it.
pub const DOWN_AFTER: Duration = Duration::from_millis(500);
const LONGEST_COPY: Duration = Duration::from_secs(600);

/// Polls until `condition` holds.
pub fn until(what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
    let started = Instant::now();
    while !condition() {
        ensure!(started.elapsed() < LONGEST_COPY, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// Starts a replica of the same kind on the load's core, and waits until it has synced.
pub fn add_replica(lab: &Lab, primary: &Server, flags: &[&str]) -> Result<Server> {
    if primary.kind != Kind::Herdless {
        // By default they first wait 5 s for more replicas.
        primary.connect().prepare("CONFIG SET repl-diskless-sync-delay 0");
    }
    let replica = lab.start_on(lab.cores.load, free_port(), primary.kind, flags)?;
    replica.connect().prepare(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
    until("the replica has synced", || {
        replica.connect().info_in("replication", "master_link_status") == "up"
    })?;
    Ok(replica)
}

/// Starts Redis's Sentinel on the server's core.
pub fn add_sentinel(lab: &Lab, primary: &Server) -> Result<Process> {
    let mut command = Command::new(lab.program(Kind::Redis)?);
    Ok(primary.start_sentinel(system::confine(&mut command, lab.cores.server), SERVICE, DOWN_AFTER))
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
    until("the dump is loaded", || new.connect().info_in("persistence", "loading") == "0")?;
    Ok(new)
}

fn await_exit(server: &mut Server) -> Result<()> {
    until("the old process has ended", || server.process.has_ended())?;
    let status = server.process.wait();
    ensure!(status.success(), "the old process ended with {status}");
    Ok(())
}
