//! Starting nodes, and asking them about the cluster.

use std::path::Path;

use herdless_cluster::{Slot, key_slot};
use herdless_testkit::{Client, Process, free_port};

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
