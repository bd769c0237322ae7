//! Slots that move, and what becomes of their keys and clients.
//! When a second node joins the first, `foo` moves and `bar` stays.

use herdless_cluster::SLOTS;
use herdless_testkit::{Cable, Client, Process, encode, eventually};

use super::etcd::Etcd;
use super::nodes::{
    DOWN, LONG_LEASE, SHORT_LEASE, await_cluster, cluster_info, joining, moved, node_on, owners, stop,
};

fn blocked_in(node: &Process, command: &str) -> Client {
    let (mut observer, mut client) = (node.connect(), node.connect());
    let before = observer.info("blocked_clients");
    client.send(command);
    eventually("the client is blocked", || observer.info("blocked_clients") != before);
    client
}

fn token_for(client: &mut Client, key: &str) -> String {
    client.run(&format!("LEASE {key} FOR 600000")).items()[3].text()
}

fn resp3(node: &Process, command: &str) -> Client {
    let mut client = node.connect();
    client.run("HELLO 3");
    client.run(command);
    client
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_join_or_a_departure_moves_only_that_share() {
    let etcd = Etcd::start();
    let mut nodes = Vec::from([(); 3].map(|()| joining(&etcd.url, LONG_LEASE, &[])));
    await_cluster(&nodes);
    let three = owners(&nodes[0]);
    nodes.push(joining(&etcd.url, LONG_LEASE, &[]));
    await_cluster(&nodes);
    let four = owners(&nodes[0]);
    let gainers: Vec<u16> =
        (0..SLOTS).filter(|slot| three[*slot] != four[*slot]).map(|slot| four[slot]).collect();
    assert_eq!(gainers, [nodes[3].port; SLOTS / 4]);

    stop(&mut nodes[0]);
    await_cluster(&nodes[1..]);
    let after = owners(&nodes[1]);
    assert!((0..SLOTS).all(|slot| (after[slot] != four[slot]) == (four[slot] == nodes[0].port)));
}

#[needs("etcd", "etcdctl")]
#[test]
fn nothing_old_returns_with_a_slot_that_comes_back_empty() {
    let etcd = Etcd::start();
    let first = joining(&etcd.url, LONG_LEASE, &[]);
    let (mut client, mut watcher) = (first.connect(), first.connect());
    let fill = |tag| (0..4000).flat_map(move |number| [format!("{{{tag}}}{number}"), "v".into()]);
    for tag in ["foo", "bar"] {
        client.send_bytes(&encode(&["MSET".into()].into_iter().chain(fill(tag)).collect::<Vec<_>>()));
        client.expect("+OK");
    }
    client.check("XSET {foo}stale old EX 600 GRACE 600000", "1");
    client.check("XSTALE {foo}stale", "1");
    client.check("XSETNIL {foo}absent", "1");
    let [lost, kept, bypassed] =
        ["{foo}open", "{bar}open", "{foo}bypassed"].map(|key| token_for(&mut client, key));
    client.check(&format!("XRELEASE {{foo}}bypassed {bypassed} BYPASS 600000"), "1");
    let lapsed = client.run("LEASE {foo}lapsed FOR 1").items()[3].text();
    watcher.check("WATCH {foo}never", "+OK");

    let mut second = joining(&etcd.url, LONG_LEASE, &[]);
    await_cluster([&first, &second]);
    client.check("GET {foo}1", &moved("foo", &second));
    second.connect().check("GET {foo}1", "'v'");
    second.connect().send("SHUTDOWN NOW");
    second.wait();
    await_cluster([&first]);

    client.check("DBSIZE", "4000");
    client.check("KEYS {foo}*", "[]");
    client.check(&format!("XSET {{foo}}open old TOKEN {lost}"), "0");
    client.check(&format!("XSET {{foo}}lapsed old TOKEN {lapsed}"), "0");
    client.check(&format!("XSET {{bar}}open new TOKEN {kept}"), "1");
    for key in ["stale", "absent", "open", "bypassed", "lapsed"] {
        let reply = client.run(&format!("XGET {{foo}}{key}")).to_string();
        assert!(reply.starts_with("[nil 'refresh' 'miss'"), "{key}: {reply}");
    }
    watcher.check("MULTI", "+OK");
    watcher.check("EXEC", "*nil");
}

#[needs("etcd", "etcdctl")]
#[test]
fn the_clients_of_a_lost_slot_are_sent_on() {
    let etcd = Etcd::start();
    let first =
        joining(&etcd.url, LONG_LEASE, &["--rule", "*item budget 1", "--rule", "*page protect 600000"]);
    let mut client = first.connect();
    token_for(&mut client, "{foo}item");
    client.check("GET {foo}page", "nil");
    let commands =
        ["LEASE {foo}item WAIT 600000", "LEASE {foo}item WAIT 600000", "GET {foo}page", "BLPOP foo 0"];
    let leaving = commands.map(|command| blocked_in(&first, command));
    let [mut over_budget, mut popper] =
        ["LEASE {bar}item WAIT 600000", "BLPOP bar 0"].map(|command| blocked_in(&first, command));
    let mut subscriber = resp3(&first, "SSUBSCRIBE bar");
    subscriber.check("SSUBSCRIBE foo", ">['ssubscribe' 'foo' 2]");
    let mut trackers =
        ["CLIENT TRACKING ON", "CLIENT TRACKING ON BCAST"].map(|command| resp3(&first, command));
    trackers[0].check("GET {foo}cached", "nil");

    let mut second = joining(&etcd.url, LONG_LEASE, &[]);
    for mut client in leaving {
        client.expect(&moved("foo", &second));
        client.check("PING", "+PONG");
    }
    subscriber.expect(">['sunsubscribe' 'foo' 1]");
    trackers.iter_mut().for_each(|tracker| tracker.expect(">['invalidate' nil]"));
    assert_eq!(over_budget.read().items()[1].text(), "refresh");
    client.check("RPUSH bar x", "1");
    popper.expect("['bar' 'x']");
    client.check("SPUBLISH bar still", "1");
    subscriber.expect(">['smessage' 'bar' 'still']");

    await_cluster([&first, &second]);
    client.check("SUBSCRIBE news", "['subscribe' 'news' 1]");
    second.connect().check("PUBLISH news hello", "0");
    client.expect("['message' 'news' 'hello']");
    token_for(&mut second.connect(), "foo");
    let mut waiter = blocked_in(&second, "LEASE foo WAIT 600000");
    stop(&mut second);
    waiter.expect(&moved("foo", &first));
}

#[needs("etcd", "etcdctl")]
#[test]
fn without_etcd_and_one_of_its_peers_a_node_stops_and_keeps_its_keys() {
    let mut etcd = Etcd::start();
    let [[stopping, peer], [serving, other_peer]] =
        [("/one", "stop"), ("/two", "serve")].map(|(prefix, choice)| {
            let flags = [
                "--cluster-etcd-prefix",
                prefix,
                "--cluster-etcd-unreachable",
                choice,
                "--cluster-replicas",
                "1",
            ];
            let nodes = [(); 2].map(|()| joining(&etcd.url, SHORT_LEASE, &flags));
            await_cluster(&nodes);
            nodes
        });
    let (mut client, mut other) = (stopping.connect(), serving.connect());
    client.check("SET bar kept", "+OK");
    other.check("SET bar served", "+OK");
    token_for(&mut client, "foo");
    let waiters = ["LEASE foo WAIT 600000", "BLPOP list 0"].map(|command| blocked_in(&stopping, command));
    let (mut subscriber, mut tracker) =
        (resp3(&stopping, "SSUBSCRIBE foo"), resp3(&stopping, "CLIENT TRACKING ON"));

    etcd.kill();
    drop((peer, other_peer));
    waiters.into_iter().for_each(|mut waiter| waiter.expect(DOWN));
    subscriber.expect(">['sunsubscribe' 'foo' 0]");
    tracker.expect(">['invalidate' nil]");
    for command in ["GET bar", "DEL bar", "CLUSTER SLOTS", "CLUSTER SHARDS"] {
        client.check(command, DOWN);
    }
    client.check("PING", "+PONG");
    assert!(client.run("CLUSTER NODES").text().contains("myself,master,fail"));
    other.check("GET bar", "'served'");

    etcd.resume();
    await_cluster([&stopping]);
    client.check("GET bar", "'kept'");
    other.check("GET bar", "'served'");
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_waiter_gets_no_lease_from_a_node_that_wakes_up_too_late() {
    let etcd = Etcd::start();
    let cable = Cable::to(etcd.port);
    let first = joining(&cable.url(), SHORT_LEASE, &["--cluster-replicas", "1"]);
    let second = joining(&etcd.url, LONG_LEASE, &["--cluster-replicas", "1"]);
    await_cluster([&first, &second]);
    first.connect().run("LEASE foo FOR 2500");
    let mut waiter = blocked_in(&first, "LEASE foo WAIT 600000");
    first.signal("STOP");
    cable.set_lossy(true);
    await_cluster([&second]);
    first.signal("CONT");
    waiter.expect(DOWN);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_node_that_restarts_gets_its_own_slots_back() {
    let etcd = Etcd::start();
    let mut nodes = Vec::from([(); 3].map(|()| joining(&etcd.url, SHORT_LEASE, &[])));
    await_cluster(&nodes);
    let (before, port) = (owners(&nodes[0]), nodes.remove(1).port);
    nodes.push(node_on(port, &["--cluster-etcd", &etcd.url]));
    let key = (0..)
        .map(|number| format!("{number}"))
        .find(|key| before[usize::from(herdless_cluster::key_slot(key.as_bytes()))] == port);
    let (mut client, command) = (nodes[2].connect(), format!("GET {}", key.unwrap()));
    eventually("it serves", || {
        let reply = client.run(&command).to_string();
        assert!(!reply.starts_with("-MOVED"), "{reply}");
        reply == "nil"
    });
    await_cluster(&nodes);
    assert_eq!(owners(&nodes[0]), before);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_node_announces_the_address_that_it_is_given() {
    let etcd = Etcd::start();
    let node = joining(
        &etcd.url,
        LONG_LEASE,
        &["--cluster-announce-ip", "LocalHost", "--cluster-announce-port", "7001"],
    );
    let id = node.connect().run("CLUSTER MYID").text();
    node.connect().check("CLUSTER SLOTS", &format!("[[0 16383 ['localhost' 7001 '{id}' []]]]"));
    assert_eq!(
        etcd.control("get --prefix /herdless/nodes/"),
        format!("/herdless/nodes/{id}\nlocalhost:7001\n")
    );
    assert_eq!(cluster_info(&mut node.connect(), "state"), "ok");
}
