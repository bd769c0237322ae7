//! Starting nodes, and asking them about the cluster.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use herdless_cluster::{SLOTS, Slot, key_slot};
use herdless_testkit::{Client, PATIENCE, Process, eventually, free_port};

pub fn node_on(port: u16, flags: &[&str]) -> Process {
    let flags = [&["--threads", "2"], flags].concat();
    Process::on_port(Path::new(env!("CARGO_BIN_EXE_herdless")), port, &flags)
}

pub fn list_of(ports: &[u16]) -> String {
    ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
}

/// Three nodes with a fixed list, in the order of their slots.
pub fn three_fixed(flags: &[&str]) -> [Process; 3] {
    let mut ports = [free_port(), free_port(), free_port()];
    ports.sort();
    ports.map(|port| node_on(port, &[&["--cluster-nodes", &list_of(&ports)], flags].concat()))
}

/// One field of `CLUSTER INFO`.
#[track_caller]
pub fn cluster_info(client: &mut Client, field: &str) -> String {
    let info = client.run("CLUSTER INFO").text();
    let value = info.lines().find_map(|line| line.strip_prefix(&format!("cluster_{field}:")));
    value.unwrap_or_else(|| panic!("no {field} in {info}")).to_owned()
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

/// Waits until these nodes know each other and no other, and serve all slots.
#[track_caller]
pub fn await_cluster<'p>(nodes: impl IntoIterator<Item = &'p Process>) {
    let mut clients: Vec<Client> = nodes.into_iter().map(Process::connect).collect();
    let count = clients.len();
    eventually(&format!("{count} nodes serve all slots"), || {
        let mut numbers = |field| -> Vec<usize> {
            clients.iter_mut().map(|client| cluster_info(client, field).parse().unwrap()).collect()
        };
        let (known, versions, served) =
            (numbers("known_nodes"), numbers("current_epoch"), numbers("my_slots_served"));
        std::thread::sleep(Duration::from_millis(10));
        known.iter().all(|known| *known == count)
            && versions.iter().all(|version| *version == versions[0])
            && served.iter().all(|served| *served >= SLOTS / count)
            && served.iter().sum::<usize>() == SLOTS
    });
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
