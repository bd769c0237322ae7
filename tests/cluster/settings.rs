//! How a node finds itself, and settings that cannot work.

use herdless_testkit::free_port;

use super::nodes::{node_on, refusal};

#[test]
fn among_nodes_on_one_port_a_node_is_the_one_on_its_address() {
    let port = free_port();
    let list = format!("127.0.0.2:{port}, 127.0.0.1:{port},");
    let node = node_on(port, &["--cluster-nodes", &list]);
    assert!(node.connect().run("CLUSTER NODES").text().contains(&format!("127.0.0.1:{port}@{port} myself")));
    node.connect().check("GET foo", &format!("-MOVED 12182 127.0.0.2:{port}"));
}

#[test]
fn settings_that_cannot_work_are_refused_with_their_cause() {
    let (port, closed) = (free_port(), free_port());
    let cases = [
        ("--cluster-nodes 127.0.0.1", "is not host:port"),
        ("--cluster-nodes {me},{me}", "is listed twice"),
        ("--cluster-nodes {other}", "cannot tell which of cluster-nodes is this node"),
        ("--cluster-nodes {me} --cluster-etcd {other}", "exclude each other"),
        ("--cluster-nodes {me} --cluster-etcd-lease 9", "cluster-etcd-lease needs cluster-etcd"),
        ("--cluster-nodes {me} --cluster-replicas 1", "cluster-replicas needs cluster-etcd"),
        ("--cluster-etcd {other} --write-acks 1", "write-acks is more than cluster-replicas"),
        ("--cluster-nodes {me} --tls-cluster yes", "need tls-port"),
        ("--cluster-peer-password hidden", "cluster-peer-password needs cluster-nodes or cluster-etcd"),
        ("--cluster-etcd ftp://{other}", "is not http://host:port"),
        ("--cluster-etcd http://user:hidden@{other}", "do not go in the URL"),
        ("--cluster-etcd https://{other}", "needs cluster-etcd-ca-cert-file"),
        ("--cluster-etcd {other} --cluster-etcd-ca-cert-file ca", "must start with https://"),
        ("--cluster-etcd https://{other} --cluster-etcd-ca-cert-file missing", "cannot use missing"),
        ("--cluster-etcd {other} --cluster-etcd-password hidden", "go together"),
        ("--cluster-etcd {other} --cluster-etcd-lease 1", "between 2 and 3600"),
        ("--cluster-etcd {other} --cluster-etcd-lease 2", "is unavailable"),
    ];
    for (flags, cause) in cases {
        let flags = flags
            .replace("{me}", &format!("127.0.0.1:{port}"))
            .replace("{other}", &format!("127.0.0.1:{closed}"));
        let said = refusal(port, &flags.split(' ').collect::<Vec<_>>());
        assert!(said.contains(cause) && !said.contains("hidden"), "{flags}: {said}");
    }
}
