//! What must hold when several threads of the real binary meet on the same keys.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread::scope;

use herdless_testkit::{Client, Process, Reply, encode};

const CLIENTS: usize = 8;

/// Runs `work` on several connections at once, and returns what each gave.
fn in_parallel<T: Send>(server: &Process, work: impl Fn(usize, &mut Client) -> T + Sync) -> Vec<T> {
    let work = &work;
    scope(|scope| {
        let running: Vec<_> =
            (0..CLIENTS).map(|index| scope.spawn(move || work(index, &mut server.connect()))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// Sends a transaction in one write, and returns the reply to its `EXEC`.
fn transact(c: &mut Client, commands: impl IntoIterator<Item = String>) -> Reply {
    let commands: Vec<String> = commands.into_iter().collect();
    c.send_bytes(format!("MULTI\r\n{}\r\nEXEC\r\n", commands.join("\r\n")).as_bytes());
    c.expect("+OK");
    commands.iter().for_each(|_| c.expect("+QUEUED"));
    c.read()
}

#[test]
fn each_key_is_granted_exactly_once() {
    let server = Process::herdless(&["--threads", "4"]);
    let granted = in_parallel(&server, |index, c| {
        let command = ["XGET", "LEASE"][index % 2];
        (0..1000).for_each(|key| c.send(&format!("{command} k{key} FOR 600000")));
        (0..1000).filter(|_| c.read().items()[1].text() == "refresh").collect::<Vec<_>>()
    });
    let mut granted = granted.concat();
    granted.sort();
    assert_eq!(granted, (0..1000).collect::<Vec<_>>());
}

#[test]
fn multi_key_commands_and_transactions_are_atomic() {
    let server = Process::herdless(&["--threads", "4"]);
    in_parallel(&server, |index, c| {
        for round in 0..500 {
            let value = index * 1000 + round;
            match index {
                0 => c.check(
                    &format!("MSET a {value} b {value} c {value} d {value} e {value} f {value}"),
                    "+OK",
                ),
                1 => c.check(
                    &format!("MSET f {value} e {value} d {value} c {value} b {value} a {value}"),
                    "+OK",
                ),
                2 | 3 => {
                    // SELECT makes a transaction take the whole keyspace.
                    let first = ["PING", "SELECT 0"][index - 2];
                    let commands = [first, "INCR f", "INCR a", "INCR c", "INCR b", "INCR e", "INCR d"];
                    let replies = transact(c, commands.map(String::from));
                    let counts = &replies.items()[1..];
                    assert!(
                        counts.len() == 6 && counts.iter().all(|count| count.int() == counts[0].int()),
                        "{replies}"
                    );
                }
                4 => assert!([0, 6].contains(&c.run("DBSIZE").int())),
                5 => assert!([0, 6].contains(&c.run("DEL c b a f e d").int())),
                _ => {
                    let values = c.run("MGET a b c d e f");
                    assert!(values.items().iter().all(|value| *value == values.items()[0]), "{values}");
                }
            }
        }
    });
}

#[test]
fn watch_makes_a_counter_that_loses_nothing() {
    let server = Process::herdless(&["--threads", "4"]);
    server.connect().check("SET n 0", "+OK");
    in_parallel(&server, |_, c| {
        let mut done = 0;
        while done < 50 {
            c.check("WATCH n", "+OK");
            let next = c.run("GET n").text().parse::<usize>().unwrap() + 1;
            c.check("MULTI", "+OK");
            c.check(&format!("SET n {next}"), "+QUEUED");
            done += usize::from(!c.run("EXEC").is_nil());
        }
    });
    server.connect().check("GET n", &format!("'{}'", CLIENTS * 50));
}

#[test]
fn a_budget_holds_across_threads() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    let server = Process::herdless(&["--threads", "4", "--rule", "* budget 2"]);
    let loading = AtomicUsize::new(0);
    in_parallel(&server, |index, c| {
        for key in 0..200 {
            let token = super::leases::grant(c, &format!("LEASE {index}:{key} WAIT 600000 FOR 600000"));
            assert!(loading.fetch_add(1, SeqCst) < 2);
            c.check("PING", "+PONG");
            loading.fetch_sub(1, SeqCst);
            c.check(&format!("XSET {index}:{key} v TOKEN {token}"), "1");
        }
    });
}

#[test]
fn listeners_hear_each_transaction_whole_and_in_one_order() {
    const ROUNDS: usize = 60;
    for (events, listen, command, block) in [
        ("", "SUBSCRIBE news", "PUBLISH news #", 10),
        ("", "SUBSCRIBE news", "PUBLISH news #", 1),
        ("E$", "SUBSCRIBE __keyevent@0__:set", "SET # v", 10),
        ("", "MONITOR", "GET #", 10),
    ] {
        let server = Process::herdless(&["--threads", "2", "--notify-keyspace-events", events]);
        let mut listeners = [(); 2].map(|()| server.connect());
        listeners.iter_mut().for_each(|listener| assert!(!listener.run(listen).to_string().starts_with('-')));
        in_parallel(&server, |index, c| {
            for round in 0..ROUNDS {
                let command = command.replace('#', &format!("@{index}.{round}@"));
                if block == 1 {
                    c.check(&command, "2");
                } else {
                    assert_eq!(transact(c, vec![command; block]).items().len(), block);
                }
            }
        });
        let [first, second] = listeners.map(|mut listener| {
            let heard = std::iter::repeat_with(|| listener.read().to_string().replace("@0__", ""));
            let marks = heard.filter_map(|message| message.split('@').nth(1).map(str::to_owned));
            marks.take(CLIENTS * ROUNDS * block).collect::<Vec<_>>()
        });
        assert!(first == second, "the orders differ for {command}");
        assert!(first.chunks(block).all(|marks| marks.iter().all(|mark| *mark == marks[0])), "{command}");
    }
}

#[test]
fn readers_of_a_hot_key_see_every_write_that_was_answered() {
    let server = Process::herdless(&["--threads", "4"]);
    server.connect().check("SET hot 0", "+OK");
    let answered = AtomicI64::new(0);
    in_parallel(&server, |index, c| {
        if index == 0 {
            return (1..=300).for_each(|_| answered.store(c.run("INCR hot").int(), SeqCst));
        }
        let command = encode(&[["GET", "XGET"][index % 2], "hot"]);
        let mut least = 0;
        while least < 300 {
            least = least.max(answered.load(SeqCst));
            c.send_bytes(&command.repeat(100));
            for _ in 0..100 {
                let reply = c.read();
                let seen = if index % 2 == 0 { &reply } else { &reply.items()[0] }.text().parse().unwrap();
                assert!(seen >= least, "{seen} after {least}");
                least = seen;
            }
        }
    });
}

#[test]
fn a_lease_may_be_renewed_and_filled_on_any_thread_and_the_cap_is_exact() {
    let server = Process::herdless(&["--threads", "4", "--max-leases", "100"]);
    let granted = in_parallel(&server, |index, c| {
        let keys = (0..50).map(|key| format!("k{index}:{key}"));
        let replies = keys.map(|key| (c.run(&format!("XGET {key} FOR 600000")).items()[3].clone(), key));
        replies
            .filter(|(token, _)| !token.is_nil())
            .map(|(token, key)| (token.text(), key))
            .collect::<Vec<_>>()
    });
    assert_eq!(granted.concat().into_iter().map(|(token, _)| token).collect::<BTreeSet<_>>().len(), 100);
    for (shift, command) in [(1, "XRENEW {key} {token}"), (2, "XSET {key} v TOKEN {token}")] {
        in_parallel(&server, |index, c| {
            for (token, key) in &granted[(index + shift) % CLIENTS] {
                c.check(&command.replace("{key}", key).replace("{token}", token), "1");
            }
        });
    }
    assert_eq!(server.connect().info("mem_leases"), "0");
}
