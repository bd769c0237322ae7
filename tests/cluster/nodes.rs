//! Starting nodes, and asking them about the cluster.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use herdless_cluster::{SLOTS, Slot, key_slot};
use herdless_testkit::{Client, PATIENCE, Process, Reply, encode, eventually, free_port};

/// Longer than a test's patience: what happens in time owes nothing to a lease's end.
pub const LONG_LEASE: u64 = 600;
pub const SHORT_LEASE: u64 = 2;
pub const DOWN: &str = "-CLUSTERDOWN The cluster is down";

pub fn node_on(port: u16, flags: &[&str]) -> Process {
    let flags = [&["--threads", "2"], flags].concat();
    Process::on_port(Path::new(env!("CARGO_BIN_EXE_herdless")), port, &flags)
}

pub fn list_of(ports: &[u16]) -> String {
    ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
}

pub fn sorted_ports<const COUNT: usize>() -> [u16; COUNT] {
    let mut ports = [(); COUNT].map(|()| free_port());
    ports.sort();
    ports
}

/// Three nodes with a fixed list, in the order of their slots.
pub fn three_fixed(flags: &[&str]) -> [Process; 3] {
    let ports: [_; 3] = sorted_ports();
    ports.map(|port| node_on(port, &[&["--cluster-nodes", &list_of(&ports)], flags].concat()))
}

/// One field of `CLUSTER INFO`.
#[track_caller]
pub fn cluster_info(client: &mut Client, field: &str) -> String {
    self::field(&client.run("CLUSTER INFO").text(), field).to_owned()
}

#[track_caller]
fn field<'i>(info: &'i str, name: &str) -> &'i str {
    let value = info.lines().find_map(|line| line.strip_prefix(&format!("cluster_{name}:")));
    value.unwrap_or_else(|| panic!("no {name} in {info}"))
}

pub fn moved(key: &str, to: &Process) -> String {
    let slot: Slot = key_slot(key.as_bytes());
    format!("-MOVED {slot} 127.0.0.1:{}", to.port)
}

/// Starts a node that joins the etcd at `endpoints`.
pub fn joining(endpoints: &str, lease_seconds: u64, flags: &[&str]) -> Process {
    let lease = lease_seconds.to_string();
    let node = node_on(
        free_port(),
        &[&["--cluster-etcd", endpoints, "--cluster-etcd-lease", &lease], flags].concat(),
    );
    // It listens before it has joined, and answers only after.
    node.connect().run("PING");
    node
}

#[track_caller]
pub fn cluster_count(client: &mut Client, field: &str) -> usize {
    cluster_info(client, field).parse().unwrap()
}

/// Waits until these nodes know each other and no other, serve all slots, and have no move or sync left to do.
#[track_caller]
pub fn await_cluster<'p>(nodes: impl IntoIterator<Item = &'p Process>) {
    let mut clients: Vec<Client> = nodes.into_iter().map(Process::connect).collect();
    let count = clients.len();
    eventually(&format!("{count} nodes serve all slots"), || {
        std::thread::sleep(Duration::from_millis(25));
        let infos: Vec<String> = clients.iter_mut().map(|client| client.run("CLUSTER INFO").text()).collect();
        let numbers =
            |name| -> Vec<usize> { infos.iter().map(|info| field(info, name).parse().unwrap()).collect() };
        numbers("known_nodes") == vec![count; count]
            && numbers("current_epoch").windows(2).all(|pair| pair[0] == pair[1])
            && numbers("my_slots_served").iter().sum::<usize>() == SLOTS
            && numbers("slots_moving")[0] == 0
            && numbers("replicas") == numbers("replicas_in_sync")
    });
}

pub fn id(node: &Process) -> String {
    node.connect().run("CLUSTER MYID").text()
}

/// Waits until these nodes have had no word from etcd for so long that their leases are over.
pub fn await_lapse<'p>(nodes: impl IntoIterator<Item = &'p Process>, lease_seconds: u64) {
    for mut client in nodes.into_iter().map(Process::connect) {
        eventually("it misses etcd", || cluster_info(&mut client, "etcd_reachable") == "0");
    }
    // That is said after half a lease, and etcd looks for leases to end twice a second.
    std::thread::sleep(Duration::from_secs(lease_seconds) / 2 + Duration::from_millis(500));
}

pub fn stop(node: &mut Process) {
    node.signal("TERM");
    assert!(node.wait().success());
}

/// Sends each command to every one of `nodes`, and gives the replies that are no redirection, in the commands' order.
pub fn on_owners<'p>(nodes: impl IntoIterator<Item = &'p Process>, commands: &[String]) -> Vec<String> {
    let mut replies = vec![String::from("nobody serves it"); commands.len()];
    for mut client in nodes.into_iter().map(Process::connect) {
        for (commands, replies) in commands.chunks(1000).zip(replies.chunks_mut(1000)) {
            let requests =
                commands.iter().flat_map(|command| encode(&command.split(' ').collect::<Vec<_>>()));
            client.send_bytes(&requests.collect::<Vec<_>>());
            for kept in replies {
                match client.read() {
                    Reply::Error(error) if error.starts_with("MOVED ") => {}
                    reply => *kept = reply.to_string(),
                }
            }
        }
    }
    replies
}

/// Stores keys in all slots, which nothing changes afterwards.
#[track_caller]
pub fn store_ballast<'p>(nodes: impl IntoIterator<Item = &'p Process>, count: usize) {
    let commands: Vec<_> = (0..count).map(|number| format!("SET ballast:{number} {number}")).collect();
    assert_eq!(on_owners(nodes, &commands).iter().find(|reply| *reply != "+OK"), None);
}

/// How many of those keys are left.
pub fn ballast_left<'p>(nodes: impl IntoIterator<Item = &'p Process>, count: usize) -> usize {
    let commands: Vec<_> = (0..count).map(|number| format!("GET ballast:{number}")).collect();
    on_owners(nodes, &commands)
        .iter()
        .enumerate()
        .filter(|(number, reply)| **reply == format!("'{number}'"))
        .count()
}

/// With a share of 1, some thousands of keys take many seconds to move.
pub fn set_move_share<'p>(nodes: impl IntoIterator<Item = &'p Process>, percent: u32) {
    nodes
        .into_iter()
        .for_each(|node| node.connect().check(&format!("CONFIG SET cluster-move-share {percent}"), "+OK"));
}

/// Waits until `giver` has sent more keys than it has now.
#[track_caller]
pub fn await_keys_sent(giver: &Process) {
    let mut client = giver.connect();
    let before = cluster_count(&mut client, "stats_keys_sent");
    eventually("it sends keys", || cluster_count(&mut client, "stats_keys_sent") > before);
}

/// The port of each slot's owner, as `node` has it.
pub fn owners(node: &Process) -> Vec<u16> {
    let ranges = node.connect().run("CLUSTER SLOTS");
    let ports = ranges
        .items()
        .iter()
        .map(|range| range.items())
        .flat_map(|range| (range[0].int()..=range[1].int()).map(|_| range[2].items()[1].int() as u16));
    ports.collect()
}

/// What a server that must not start says.
#[track_caller]
pub fn refusal(port: u16, flags: &[&str]) -> String {
    let dir = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_herdless"));
    command.current_dir(&dir).args(["--threads", "1", "--port", &port.to_string()]).args(flags);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let deadline = Instant::now() + PATIENCE;
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    child.kill().unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1), "with {flags:?}");
    String::from_utf8(output.stderr).unwrap()
}
