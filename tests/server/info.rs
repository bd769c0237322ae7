//! The fields of `INFO`, beside Redis's.

use std::collections::BTreeSet;

use herdless_testkit::Process;

/// The starts of the names that herdless cannot fill truthfully, by what they describe.
const LEFT_OUT: [&str; 5] = [
    // Redis's build, threads and event loop.
    "redis_build_id monotonic_clock atomicvar_api gcc_version lru_clock listener io_thread_ io_threaded_total eventloop instantaneous_eventloop \
     active_clients total_client_processing avg_pipeline used_cpu_sys_main used_cpu_user_main reply_buffer",
    // Its allocator's statistics, which would slow every allocation, and how its tables and defragmentation work.
    "allocator_ rss_overhead total_active_defrag current_active_defrag used_memory_dataset_perc mem_overhead",
    // Its cycles of expiry and eviction, and its forks.
    "expired_stale expired_time_cap expire_cycle total_eviction_exceeded current_eviction_exceeded current_fork current_save",
    // What herdless does not have.
    "module: mem_cluster_slot aof_rewrites_consecutive",
    // What is newer than Redis 7.4.
    "used_memory_peak_time mem_replica_full mem_clients_normal_ expired_subkeys_active expired_keys_active \
     slowlog_commands acl_access_denied_tls",
];

fn names(server: &Process) -> BTreeSet<String> {
    let info = server.connect().run("INFO").text();
    info.lines().filter_map(|line| Some(format!("{}:", line.split_once(':')?.0))).collect()
}

#[needs("redis-server")]
#[test]
fn each_field_of_redis_is_there_or_has_a_reason() {
    let redis = Process::redis("redis-server", &[]);
    let server = Process::herdless(&[]);
    let (ours, theirs) = (names(&server), names(&redis));
    let is_left_out =
        |name: &str| LEFT_OUT.iter().flat_map(|group| group.split(' ')).any(|start| name.starts_with(start));
    let missing: Vec<_> = theirs.difference(&ours).filter(|name| !is_left_out(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
    assert_eq!(server.connect().info("total_system_memory"), redis.connect().info("total_system_memory"));
}
