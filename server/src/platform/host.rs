//! What the operating system knows about this process.

use sysinfo::{MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, System};

fn with_process<T>(read: impl FnOnce(&Process) -> Option<T>) -> Option<T> {
    let (mut system, id) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
    read(system.process(id)?)
}

/// The memory of the container or service if it is limited, and otherwise the host's. 0 if unknown.
pub fn available_memory() -> u64 {
    let Ok(mut system) = System::new() else { return 0 };
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let limits = [system.cgroup_limits(), with_process(Process::cgroup_limits)];
    limits.into_iter().flatten().map(|limits| limits.total_memory).fold(system.total_memory(), u64::min)
}

pub fn resident_memory() -> u64 {
    with_process(|process| Some(process.memory())).unwrap_or(0)
}

/// Seconds of processor time in user mode and in the kernel.
pub fn cpu_seconds() -> [f64; 2] {
    use nix::sys::resource::{UsageWho, getrusage};
    let times = getrusage(UsageWho::RUSAGE_SELF).map(|usage| [usage.user_time(), usage.system_time()]);
    times.map_or([0.0; 2], |times| times.map(|time| time.tv_sec() as f64 + time.tv_usec() as f64 / 1e6))
}

/// Takes all the file descriptors that the process may have, since the usual 1024 is far below `maxclients`.
/// Returns how many that is.
pub fn raise_descriptor_limit() -> u64 {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
