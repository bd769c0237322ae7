//! One `XTAG` for the whole cluster.

use herdless_testkit::{Client, Process};

use super::etcd::Etcd;
use super::nodes::{await_cluster, joining, three_fixed};

/// A connection to each node, and a key that it has stored with the tag `t`.
fn tagged_keys(nodes: &[Process], login: &str) -> Vec<(Client, String)> {
    let store = |node: &Process| {
        let mut client = node.connect();
        client.run(login);
        let is_stored =
            |key: &String| client.run(&format!("XSET {key} v GRACE 60000 TAGS 1 t")).to_string() == "1";
        let key = (0..200).map(|number| format!("k{number}")).find(is_stored).unwrap();
        (client, key)
    };
    nodes.iter().map(store).collect()
}

fn states(keys: &mut [(Client, String)]) -> Vec<String> {
    keys.iter_mut()
        .map(|(client, key)| client.run(&format!("XINSPECT {key}")).field("state").text())
        .collect()
}

#[test]
fn it_has_reached_every_node_and_its_loads_when_it_answers() {
    let nodes = three_fixed(&["--requirepass", "secret"]);
    let mut keys = tagged_keys(&nodes, "AUTH secret");
    keys[0].0.check("XTAG STALE t", "+OK");
    assert_eq!(states(&mut keys), ["stale"; 3]);
    let cold = format!("{{{}}}cold", keys[0].1);
    let token = keys[0].0.run(&format!("LEASE {cold}")).items()[3].text();
    keys[1].0.send_bytes(b"XTAG DEL new t\r\nPING\r\n");
    ["+OK", "+PONG"].into_iter().for_each(|reply| keys[1].0.expect(reply));
    assert_eq!(states(&mut keys), ["miss"; 3]);
    keys[0].0.check(&format!("XSET {cold} v TOKEN {token} TAGS 1 new"), "0");
    let in_script = keys[0].0.run("EVAL \"return redis.call('XTAG', 'DEL', 't')\" 0").to_string();
    assert!(in_script.contains("cannot be in a transaction or script"), "{in_script}");
}

#[test]
fn a_node_that_hangs_refuses_or_is_gone_is_a_reason_to_repeat_it() {
    let mut nodes = three_fixed(&["--threads", "1"]);
    let mut keys = tagged_keys(&nodes, "PING");
    let third = format!(
        "-TRYAGAIN Repeat this XTAG, which may not have reached every node: 127.0.0.1:{}: ",
        nodes[2].port
    );
    nodes[2].signal("STOP");
    keys[0].0.send("XTAG STALE t");
    nodes[0].connect().check("PING", "+PONG");
    assert!(!keys[0].0.has_input(), "the worker serves others meanwhile");
    keys[0].0.expect(&format!("{third}it has not answered in time"));
    assert_eq!(states(&mut keys[..2]), ["stale"; 2]);
    nodes[2].signal("CONT");
    keys[2].0.check("ACL SETUSER default -xtag", "+OK");
    assert!(keys[0].0.run("XTAG DEL t").to_string().starts_with(&format!("{third}it answered \"-NOPERM")));
    keys[2].0.check("ACL SETUSER default +xtag", "+OK");
    keys[0].0.check("XTAG DEL t", "+OK");
    assert_eq!(states(&mut keys), ["miss"; 3]);
    nodes[2].signal("KILL");
    nodes[2].wait();
    assert!(keys[0].0.run("XTAG DEL t").to_string().starts_with(&third));
}

#[needs("etcd", "etcdctl")]
#[test]
fn it_reaches_nodes_that_joined_and_a_sender_with_an_old_map_is_told() {
    let etcd = Etcd::start();
    let nodes = [(); 3].map(|()| joining(&etcd.url, 10, &[]));
    await_cluster(&nodes);
    let mut keys = tagged_keys(&nodes, "PING");
    herdless_testkit::eventually("the map has settled", || {
        keys[0].0.run("XTAG STALE t").to_string() == "+OK"
    });
    assert_eq!(states(&mut keys), ["stale"; 3]);
    keys[1].0.check("CLUSTER XTAG 1 DEL t", "-TRYAGAIN The cluster has changed");
    assert_eq!(states(&mut keys), ["stale", "miss", "stale"]);
}
