//! What the operating system knows about this process.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use sysinfo::{MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, System};

fn with_process<T>(read: impl FnOnce(&Process) -> Option<T>) -> Option<T> {
    let (mut system, id) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
    read(system.process(id)?)
}

/// The memory of the container or service if it is limited, and otherwise the host's. 0 if unknown.
pub fn available_memory() -> u64 {
    let Some(system) = host() else { return 0 };
    let limits = [system.cgroup_limits(), with_process(Process::cgroup_limits)];
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let throttled = throttling_limit(Path::new("/sys/fs/cgroup"), &groups);
    limits
        .into_iter()
        .flatten()
        .map(|limits| limits.total_memory)
        .chain(throttled)
        .fold(system.total_memory(), u64::min)
}

/// The least `memory.high`, which systemd's `MemoryHigh=` sets, of this process's control group and those above it.
fn throttling_limit(mount: &Path, groups: &str) -> Option<u64> {
    let group = Path::new(groups.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let limit =
        |group: &Path| fs::read_to_string(mount.join(group).join("memory.high")).ok()?.trim().parse().ok();
    group.ancestors().filter_map(limit).min()
}

/// The host's memory, whatever the limits. 0 if unknown.
pub fn total_memory() -> u64 {
    host().map_or(0, |system| system.total_memory())
}

fn host() -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    Some(system)
}

pub fn resident_memory() -> u64 {
    with_process(|process| Some(process.memory())).unwrap_or(0)
}

/// Seconds of processor time in user mode and in the kernel.
pub fn cpu_seconds() -> [f64; 2] {
    // SAFETY: the record is all integers, and the call writes only to it. On an error it stays zero.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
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

/// Replaces the command line that others see with one of the same length.
pub fn overwrite_arguments(line: &[u8]) -> std::io::Result<()> {
    /// Of `arg_start`, among the fields that follow the program's name.
    const FIELD: usize = 45;
    let status = fs::read_to_string("/proc/self/stat")?;
    let start =
        status.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(FIELD)?.parse().ok());
    let memory = fs::File::options().write(true).open("/proc/self/mem")?;
    memory.write_all_at(line, start.ok_or(std::io::ErrorKind::Unsupported)?)
}

/// How much more memory this process could get without swapping, within its container or service too.
pub fn free_memory() -> Option<u64> {
    let system = host()?;
    let limits = [system.cgroup_limits(), with_process(Process::cgroup_limits)];
    let rooms = limits.into_iter().flatten().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    Some(rooms.fold(system.available_memory(), u64::min))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_memory_high_on_the_way_up_is_the_limit() {
        let mount = tempfile::tempdir().unwrap();
        fs::create_dir_all(mount.path().join("system.slice/herdless.service")).unwrap();
        let set = |group: &str, limit: &str| {
            fs::write(mount.path().join(group).join("memory.high"), limit).unwrap()
        };
        let limit =
            || throttling_limit(mount.path(), "1:name=systemd:/\n0::/system.slice/herdless.service\n");
        set("system.slice/herdless.service", "max\n");
        assert_eq!(limit(), None);
        set("system.slice", "2000\n");
        assert_eq!(limit(), Some(2000));
        set("system.slice/herdless.service", "1000\n");
        assert_eq!(limit(), Some(1000));
    }
}
