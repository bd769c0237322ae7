//! One set of rules, and one table of advice, for all nodes.

use std::process::Command;

use herdless_testkit::{Process, eventually};

use super::etcd::Etcd;
use super::nodes::*;

const CONFIGURED: [&str; 4] = ["--rule", "kept:* grace 1", "--rule", "dropped:* grace 2"];
const CHANGED: &str = r#""urgent:*" budget 4 first, "kept:*" grace 1, "odd \xff:*" grace 5"#;

fn rules(node: &Process) -> String {
    node.connect().run("CONFIG GET rule").items()[1].text()
}

/// Makes each change on another node, and finds it on all as soon as it is answered.
fn change(nodes: &[Process; 3]) {
    let [mut first, mut second, mut third] = nodes.each_ref().map(Process::connect);
    assert_eq!(first.call(&[&b"XRULE"[..], b"SET", b"odd \xff:*", b"GRACE", b"5"]).to_string(), "+OK");
    second.check("XRULE SET urgent:* BUDGET 4 FIRST", "+OK");
    third.check("XRULE DEL dropped:*", "1");
    first.check("XRULE DEL dropped:*", "0");
    second.check("XRULE SET wrong:* FENCE", "-ERR FENCE needs PROTECT");
    assert_eq!(nodes.each_ref().map(rules), [CHANGED; 3]);
}

#[needs("etcd", "etcdctl")]
#[test]
fn with_etcd_a_rule_reaches_replicas_spares_and_nodes_that_join_later() {
    let mut etcd = Etcd::start();
    let flags = [&CONFIGURED[..], &["--cluster-replicas", "1"]].concat();
    let nodes = [(); 3].map(|()| joining(&etcd.url, LONG_LEASE, &flags));
    await_cluster(&nodes);
    change(&nodes);
    let later = joining(&etcd.url, LONG_LEASE, &flags);
    assert_eq!(rules(&later), CHANGED);
    let mut client = later.connect();
    for command in ["MULTI", "XRULE SET queued:* GRACE 1", "XRULE SET queued:* GRACE 2"] {
        client.prepare(command);
    }
    client.check("EXEC", "[+OK +OK]");
    eventually("the last one holds", || nodes.iter().all(|node| rules(node).ends_with("grace 2")));
    etcd.kill();
    assert!(client.run("XRULE SET late:* GRACE 1").to_string().starts_with("-TRYAGAIN Repeat this XRULE"));
}

#[test]
fn with_a_fixed_list_a_rule_reaches_all_and_a_node_that_restarts() {
    let ports: [_; 3] = sorted_ports();
    let start = |port| node_on(port, &[&["--cluster-nodes", &list_of(&ports)], &CONFIGURED[..]].concat());
    let nodes = ports.map(start);
    change(&nodes);
    let [first, _second, third] = nodes;
    drop(third);
    assert!(first.connect().run("XRULE DEL absent:*").to_string().starts_with("-TRYAGAIN Repeat this XRULE"));
    let third = start(ports[2]);
    eventually("it has them again", || rules(&third) == CHANGED);
    third.connect().check("CLUSTER RULES 9 nonsense", "-ERR that is no book of rules");
}

#[test]
fn advice_adds_up_all_nodes_and_names_one_that_it_cannot_ask() {
    let nodes = three_fixed(&[]);
    for node in &nodes {
        let mut clients = [(); 12].map(|()| node.connect());
        let is_here = |key: &String| clients[0].run(&format!("TYPE {key}")).to_string() == "+none";
        let key = (0..).map(|number| format!("page:{number}")).find(is_here).unwrap();
        clients.iter_mut().for_each(|client| client.check(&format!("GET {key}"), "nil"));
        clients.iter_mut().for_each(|client| client.check(&format!("SET {key} v"), "+OK"));
    }
    let [first, _second, third] = nodes;
    let advise = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_herdless"));
        let output =
            command.args(["advise", "-p", &first.port.to_string()]).env_remove("REDISCLI_AUTH").output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    let figures =
        |table: &str| table.lines().nth(1).unwrap().split_whitespace().take(2).collect::<Vec<_>>().join(" ");
    let table = advise();
    assert_eq!((&*figures(&table), table.matches("yes  page:*").count()), ("33 36", 1), "{table}");
    let watch = crate::server::watch::Watch::of(first.port, "");
    watch.state(|state| state["shapes"][0]["loads"] == 36 && state["nodes"][2]["role"] == "primary");
    let port = third.port;
    drop(third);
    let is_down =
        |node: &serde_json::Value| node["name"] == format!("127.0.0.1:{port}") && node["trouble"].is_string();
    assert!(watch.state(|state| state["nodes"].as_array().unwrap().iter().any(is_down))["failure"].is_null());
    let table = advise();
    assert!(
        figures(&table) == "22 24" && table.contains(&format!("cannot connect to 127.0.0.1:{port}")),
        "{table}"
    );
}
