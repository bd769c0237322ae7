//! What the kernel says about a process, and where it lets it run.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use herdless_testkit::Process;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

pub const MB: f64 = (1 << 20) as f64;

/// The two cores in use.
#[derive(Clone, Copy)]
pub struct Cores {
    pub server: usize,
    pub load: usize,
}

impl Cores {
    /// Picks two of the allowed cores that are not threads of one physical core.
    pub fn pick() -> Result<Cores> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let siblings = |core: usize| {
            fs::read_to_string(format!("/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list"))
                .unwrap_or_else(|_| core.to_string())
        };
        let load = cores.next().context("no core is allowed")?;
        match cores.find(|&core| siblings(core) != siblings(load)) {
            Some(server) => Ok(Cores { server, load }),
            None => bail!("the benchmarks need two physical cores, one for the server and one for the load"),
        }
    }
}

/// Keeps the calling thread on one core.
pub fn pin(core: usize) -> io::Result<()> {
    let mut set = CpuSet::new();
    set.set(core);
    Ok(sched_setaffinity(None, &set)?)
}

/// Lets every thread of a process run on both cores.
pub fn spread(pid: u32, cores: Cores) -> Result<()> {
    let mut set = CpuSet::new();
    [cores.server, cores.load].into_iter().for_each(|core| set.set(core));
    Ok(threads(pid)?.into_iter().try_for_each(|id| sched_setaffinity(Some(id), &set))?)
}

/// Lets a process run only when no other wants its core.
pub fn demote(pid: u32) -> Result<()> {
    for id in threads(pid)? {
        let param = libc::sched_param { sched_priority: 0 };
        // SAFETY: the call only reads `param`, which is a live local.
        let result = unsafe { libc::sched_setscheduler(id.as_raw_pid(), libc::SCHED_IDLE, &param) };
        ensure!(result == 0, io::Error::last_os_error());
    }
    Ok(())
}

fn threads(pid: u32) -> Result<Vec<Pid>> {
    let id = |task: io::Result<fs::DirEntry>| {
        Pid::from_raw(task?.file_name().to_string_lossy().parse()?).context("a thread has no id")
    };
    fs::read_dir(format!("/proc/{pid}/task"))?.map(id).collect()
}

/// Makes a child run on one core and die with the calling thread, however that ends.
pub fn confine(command: &mut Command, core: usize) -> &mut Command {
    let in_child = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        pin(core)
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(in_child) }
}

/// Raises the limit on open files as far as allowed, for children too.
pub fn allow_many_files() -> io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

/// User and system time of all of a process's threads, to the nanosecond.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both calls write only through the pointers given, which point to live locals.
    let read = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    ensure!(read, "cannot read the CPU clock of process {pid}");
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// A process's resident memory, in bytes.
pub fn rss(process: &Process) -> Result<f64> {
    status_bytes(process.id(), "VmRSS")
}

/// A size in a process's status, such as `VmHWM` for its peak or `RssAnon` for its RSS without the program's code.
pub fn status_bytes(pid: u32, name: &str) -> Result<f64> {
    size_field(&format!("/proc/{pid}/status"), name)
}

/// The anonymous memory and page tables of a process and its children, in bytes. Shared pages count once.
pub fn family_memory(pid: u32) -> Result<f64> {
    let of = |pid: u32| -> Result<f64> {
        Ok(size_field(&format!("/proc/{pid}/smaps_rollup"), "Pss_Anon")? + status_bytes(pid, "VmPTE")?)
    };
    let all = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let parent = |other: &u32| field(&format!("/proc/{other}/status"), "PPid").ok()?.parse().ok();
    let children: Vec<u32> = all.filter(|other| parent(other) == Some(pid)).collect();
    // In this order, a fork or an exit meanwhile makes the sum too small, and never too large.
    Ok(of(pid)? + children.into_iter().filter_map(|child| of(child).ok()).sum::<f64>())
}

/// The processor, memory and kernel, in one line.
pub fn hardware() -> Result<String> {
    let processor = field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.into());
    let cores = std::thread::available_parallelism()?;
    let memory = size_field("/proc/meminfo", "MemTotal")? / f64::from(1 << 30);
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!("{processor}, {cores} cores, {memory:.0} GB, Linux {}", kernel.trim()))
}

fn field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("reading {file}"))?;
    let found = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name);
    Ok(found.with_context(|| format!("no {name} in {file}"))?.1.trim().to_owned())
}

fn size_field(file: &str, name: &str) -> Result<f64> {
    Ok(field(file, name)?.trim_end_matches(" kB").parse::<f64>()? * 1024.0)
}
