//! `MEMORY`, and that section of `INFO`.

use std::sync::atomic::Ordering::Relaxed;

use herdless_store::{Bookkeeping, EvictionPolicy};

use super::report::Report;
use crate::exec::args::{integer, keyword};
use crate::exec::{Args, Command, Context, Error, Flags, Outcome, args};
use crate::platform::{allocator, host};

/// A key's share of its table at the average load.
const TABLE_BYTES_PER_KEY: usize = 12;
/// Less than this is not worth a word from the doctor.
const NOTABLE_BYTES: u64 = 32 << 20;
const PER_SHARD: &str = "nondeterministic_output request_policy:all_shards response_policy:special";

#[rustfmt::skip]
pub const MEMORY: Command = Command::container("memory", "Shows the use of memory.", &[
    Command::new("memory|usage", -3, usage, flags!(READONLY), &[key!(2: RO)])
        .doc("key [SAMPLES count]", "Gives the bytes that a key takes. The figure is exact, so SAMPLES is ignored."),
    Command::new("memory|stats", 2, stats, Flags::OWN_LOCKS, &[]).doc("", "Gives the bytes of each part of the server.").tips(PER_SHARD),
    Command::new("memory|doctor", 2, doctor, Flags::empty(), &[]).doc("", "Says what takes more memory than it should.").tips(PER_SHARD),
    Command::new("memory|purge", 2, purge, Flags::empty(), &[])
        .doc("", "Gives freed memory back to the system at once.").tips("request_policy:all_shards response_policy:all_succeeded"),
    Command::help("memory|help"),
]);

/// What the process takes, in bytes.
struct Parts {
    /// What counts towards `maxmemory`.
    used: u64,
    peak: u64,
    resident: u64,
    startup: u64,
    clients: u64,
    backlog: u64,
    links: u64,
    scripts: u64,
    sandboxes: u64,
}

impl Parts {
    fn of(cx: &mut Context<'_>) -> Parts {
        cx.keyspace.report_memory();
        let (server, used) = (cx.server, cx.server.store.used_memory());
        let buffers = server.clients.all().into_iter().map(|client| *client.activity.lock());
        let links = server.cluster.get().into_iter().flat_map(|member| member.peers.links());
        let backlog = server.replication.history.lock().backlog.memory() as u64;
        let scripts = server.scripts.cache.lock().bytes as u64;
        let sandboxes = server.scripts.sandbox_bytes.lock().values().sum::<usize>() as u64;
        Parts {
            used,
            peak: server.stats.peak_memory.fetch_max(used, Relaxed).max(used),
            resident: host::resident_memory(),
            startup: server.stats.startup_memory,
            clients: buffers.map(|activity| (activity.input_bytes + activity.output_bytes) as u64).sum(),
            links: links.map(|link| link.queued_bytes as u64).sum(),
            backlog,
            scripts,
            sandboxes,
        }
    }

    /// All that is known and is not in `used`.
    fn overhead(&self) -> u64 {
        self.startup + self.clients + self.backlog + self.links + self.scripts + self.sandboxes
    }

    /// The resident memory that nothing accounts for, and the ratio of all to what is accounted for.
    fn fragmentation(&self) -> (i64, f64) {
        let known = self.used + self.overhead();
        (self.resident as i64 - known as i64, self.resident as f64 / known.max(1) as f64)
    }

    fn percent_of_peak(&self) -> f64 {
        100.0 * self.used as f64 / self.peak.max(1) as f64
    }
}

pub fn report(cx: &mut Context<'_>, report: &mut Report) {
    let (parts, config, store) = (Parts::of(cx), cx.keyspace.config(), &cx.server.store);
    let (waste, ratio) = parts.fragmentation();
    let is_compacting = cx.keyspace.now().monotonic_us < cx.server.stats.compacts_until_us.load(Relaxed);
    report
        .bytes("used_memory", parts.used)
        .bytes("used_memory_rss", parts.resident)
        .bytes("used_memory_peak", parts.peak)
        .field("used_memory_peak_perc", format_args!("{:.2}%", parts.percent_of_peak()))
        .field("used_memory_overhead", parts.overhead())
        .field("used_memory_startup", parts.startup)
        .field("used_memory_dataset", parts.used)
        .bytes("total_system_memory", host::total_memory())
        .field("mem_fragmentation_bytes", waste)
        .field("mem_clients_normal", parts.clients)
        .field("mem_cluster_links", parts.links)
        .zeros("mem_aof_buffer")
        .field("lazyfreed_objects", cx.server.janitor.freed())
        .bytes("maxmemory", config.max_memory)
        .field("maxmemory_policy", config.eviction.name())
        .field("maxmemory_policy_adaptive", u8::from(config.eviction == EvictionPolicy::Adaptive))
        .field("mem_fragmentation_ratio", format_args!("{ratio:.2}"))
        .field("mem_eviction_history", store.eviction_history_bytes())
        .field("mem_held_back", store.held_back_memory())
        .field("mem_not_counted_for_evict", 0)
        .field("mem_allocator", "jemalloc")
        .field("active_defrag_running", u8::from(is_compacting))
        .field("lazyfree_pending_objects", cx.server.janitor.backlog());
    for kind in Bookkeeping::ALL {
        report.field(format_args!("mem_{}", kind.name()), store.bookkeeping_bytes(kind));
    }
    let scripts = cx.server.scripts.cache.lock().len();
    report
        .field("mem_replication_backlog", parts.backlog)
        .field("mem_total_replication_buffers", parts.backlog)
        .field("mem_tags", store.tag_totals().bytes)
        .field("number_of_cached_scripts", scripts)
        .bytes("used_memory_scripts", parts.scripts)
        .field("used_memory_scripts_eval", parts.scripts)
        .bytes("used_memory_lua", parts.sandboxes)
        .field("used_memory_vm_eval", parts.sandboxes)
        .bytes("used_memory_vm_total", parts.sandboxes)
        .zeros("mem_clients_slaves number_of_functions number_of_libraries used_memory_functions used_memory_vm_functions");
}

fn usage(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut options = args[3..].iter();
    while let Some(option) = options.next() {
        if &*keyword(option) != b"SAMPLES" || integer(args::value(&mut options)?)? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    let bytes = cx.keyspace.key(args[2]).get().map(|entry| entry.memory() + TABLE_BYTES_PER_KEY);
    cx.out.int_or_nil(bytes.map(|bytes| bytes as i64));
    Ok(())
}

fn stats(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let parts = Parts::of(cx);
    let keys = cx.server.store.databases().map(|db| cx.keyspace.size(db).keys as u64).sum::<u64>();
    let (waste, ratio) = parts.fragmentation();
    let counts = [
        ("peak.allocated", parts.peak + parts.overhead()),
        ("total.allocated", parts.used + parts.overhead()),
        ("startup.allocated", parts.startup),
        ("replication.backlog", parts.backlog),
        ("clients.normal", parts.clients),
        ("cluster.links", parts.links),
        ("lua.caches", parts.scripts),
        ("script.VMs", parts.sandboxes),
        ("overhead.total", parts.overhead()),
        ("keys.count", keys),
        ("keys.bytes-per-key", parts.used.checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", parts.used),
    ];
    cx.out.map(counts.len() + 3);
    cx.out.named_ints(counts.map(|(name, count)| (name, count as i64)));
    cx.out.named("peak.percentage").double(parts.percent_of_peak());
    cx.out.named("fragmentation").double(ratio);
    cx.out.named("fragmentation.bytes").int(waste);
    Ok(())
}

fn doctor(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (parts, limit) = (Parts::of(cx), cx.keyspace.config().max_memory);
    let excesses = [
        (
            parts.fragmentation().0.max(0) as u64,
            "are resident but unused. Compaction and MEMORY PURGE give them back, except from inside large collections",
        ),
        (parts.clients, "are in clients' buffers. See CLIENT LIST and client-output-buffer-limit"),
        (parts.backlog, "are kept for replicas. See INFO replication and repl-backlog-size"),
        (
            parts.scripts + parts.sandboxes,
            "are taken by scripts. SCRIPT FLUSH forgets those that were loaded",
        ),
    ];
    let notable = excesses.iter().filter(|(bytes, _)| *bytes > NOTABLE_BYTES.max(parts.used / 3));
    let mut text: String =
        notable.map(|(bytes, finding)| format!("{} MB {finding}.\n", bytes >> 20)).collect();
    if limit > 0 && parts.used > limit / 10 * 9 {
        let policy = cx.keyspace.config().eviction.name();
        text += &format!(
            "Keys take over 90% of maxmemory. At the limit, writes fail unless the policy, {policy}, finds a key to evict.\n"
        );
    }
    cx.out.verbatim(
        b"txt",
        if text.is_empty() { "Nothing takes more memory than it should.\n" } else { &text },
    );
    Ok(())
}

fn purge(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    allocator::purge();
    cx.ok()
}
