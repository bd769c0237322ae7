//! TLS between nodes, and in redirections.

use std::process::Command;

use herdless_testkit::{Process, eventually, free_port, peer};

use super::access::{Certificates, words};
use super::etcd::Etcd;
use super::nodes::*;

fn server_flags(files: &Certificates) -> Vec<String> {
    files.flags(["--tls-ca-cert-file", "--tls-cert-file", "--tls-key-file"], "plain.crt", "plain.key")
}

/// What a program that takes redis-cli's flags prints, over TLS.
fn over_tls(command: &mut Command, files: &Certificates, port: u16, line: &str) -> String {
    command.args(files.flags(["--cacert", "--cert", "--key"], "plain.crt", "plain.key"));
    let output = command.args(["--tls", "-p", &port.to_string()]).args(line.split(' ')).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// A node with no plain port.
fn secure_node(files: &Certificates, port: u16, flags: &str) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_herdless"));
    command.args(format!("--threads 2 --port 0 --tls-port {port} --tls-cluster yes {flags}").split(' '));
    Process::spawn(command.args(server_flags(files)), port)
}

#[needs("etcd", "etcdctl", "redis-cli")]
#[test]
fn nodes_with_no_plain_port_move_replicate_and_pass_commands_on() {
    let (cli, etcd, files) = (peer("redis-cli"), Etcd::start(), Certificates::new());
    let ask = |node: &Process, line: &str| over_tls(&mut Command::new(&cli), &files, node.port, line);
    let flags = format!("--cluster-etcd {} --cluster-etcd-lease {LONG_LEASE} --cluster-replicas 1", etcd.url);
    let first = secure_node(&files, free_port(), &flags);
    assert_eq!(ask(&first, "XSET foo v TAGS 1 t"), "1");
    let others = [(); 3].map(|()| secure_node(&files, free_port(), &flags));
    eventually("the slot has moved", || ask(&first, "GET foo").starts_with("MOVED"));
    eventually("both shards have a replica", || ask(&first, "CLUSTER INFO").contains("replicas_in_sync:2"));
    assert_eq!(ask(&first, "-c GET foo"), "v");
    assert_eq!(ask(&first, "XTAG DEL t"), "OK");
    assert_eq!(ask(&others[0], "-c EXISTS foo"), "0");
    let shards = ask(&first, "CLUSTER SHARDS");
    assert!(
        shards.contains(&format!("\ntls-port\n{}\n", first.port)) && !shards.contains("\nport\n"),
        "{shards}"
    );
    let advice =
        over_tls(Command::new(env!("CARGO_BIN_EXE_herdless")).arg("advise"), &files, first.port, "--count 1");
    assert!(advice.contains("This adds up 4 of the cluster's 4 nodes"), "{advice}");
}

#[needs("etcd", "etcdctl", "redis-cli")]
#[test]
fn a_client_is_sent_to_a_port_of_its_own_kind() {
    let (cli, etcd, files) = (peer("redis-cli"), Etcd::start(), Certificates::new());
    let (tls_ports, flags) = ([free_port(), free_port()], server_flags(&files));
    let nodes = tls_ports.map(|port| {
        joining(&etcd.url, LONG_LEASE, &[&words(&flags)[..], &["--tls-port", &port.to_string()]].concat())
    });
    await_cluster(&nodes);
    assert!(nodes[0].log().contains("without tls-cluster yes"));
    nodes[0].connect().check("GET foo", &moved("foo", &nodes[1]));
    let ask = |line| over_tls(&mut Command::new(&cli), &files, tls_ports[0], line);
    assert_eq!(ask("GET foo"), format!("MOVED 12182 127.0.0.1:{}", tls_ports[1]));
    assert!(ask("CLUSTER SLOTS").contains(&format!("\n{}\n", tls_ports[1])));
    assert!(ask("CLUSTER NODES").contains(&format!("127.0.0.1:{}@", tls_ports[1])));
}

#[needs("redis-cli")]
#[test]
fn a_fixed_list_names_tls_ports_and_a_stranger_among_them_is_not_trusted() {
    let (cli, files) = (peer("redis-cli"), Certificates::new());
    let ports: [_; 2] = sorted_ports();
    let (flags, ask) = (format!("--cluster-nodes {}", list_of(&ports)), |line| {
        over_tls(&mut Command::new(&cli), &files, ports[0], line)
    });
    let [_first, second] = ports.map(|port| secure_node(&files, port, &flags));
    assert_eq!([ask("-c SET foo v"), ask("XTAG DEL t")], ["OK"; 2]);
    drop(second);
    let strangers = Certificates::new();
    let _stranger = secure_node(&strangers, ports[1], &flags);
    eventually("the cause is named", || ask("XTAG DEL t").contains("from no authority in the ca-cert-file"));
    let plain = format!("{} --tls-port {} {flags}", server_flags(&files).join(" "), free_port());
    assert!(
        refusal(0, &plain.split(' ').collect::<Vec<_>>())
            .contains("needs a port, or tls-port with tls-cluster yes")
    );
}
