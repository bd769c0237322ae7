//! `parallel-scripts`.

use herdless_testkit::{Client, Process, await_replica, eventually};

fn server() -> Process {
    Process::herdless(&["--threads", "4", "--parallel-scripts", "yes", "--busy-reply-threshold", "50"])
}

fn eval(c: &mut Client, script: &str, keys: &[&str]) -> String {
    c.call(&[&["EVAL", script, &keys.len().to_string()], keys].concat()).to_string()
}

#[test]
fn scripts_stay_atomic_on_a_primary_and_on_its_replica() {
    let server = server();
    let replica = Process::herdless(&["--replicaof", &format!("127.0.0.1 {}", server.port)]);
    server.connect().check("MSET a 0 b 0", "+OK");
    await_replica(&mut server.connect(), &mut replica.connect());
    let script = "for _, key in ipairs(KEYS) do redis.call('SET', key, redis.call('GET', key) + 1) end";
    std::thread::scope(|scope| {
        for keys in [["a", "b"], ["b", "a"], ["a", "b"]] {
            let mut c = server.connect();
            scope.spawn(move || (0..300).for_each(|_| drop(eval(&mut c, script, &keys))));
        }
        for mut c in [server.connect(), replica.connect()] {
            scope.spawn(move || {
                eventually("all scripts have run", || {
                    let values = c.run("MGET a b");
                    assert_eq!(values.items()[0], values.items()[1]);
                    values.items()[0].text() == "900"
                })
            });
        }
    });
}

#[test]
fn a_script_that_needs_more_before_it_writes_runs_alone_and_once() {
    let server = server();
    let c = &mut server.connect();
    c.check("SET other 7", "+OK");
    for (count, first) in (1..).zip(["'GET', 'other'", "'DBSIZE'", "'SELECT', 0", "'INCR', 'other'"]) {
        let script = format!("redis.pcall({first}) return redis.call('INCR', KEYS[1])");
        assert_eq!(eval(c, &script, &["mine"]), format!("{count}"));
    }
    assert_eq!(eval(c, "return redis.call('INCR', 'other')", &[]), "9");
    assert_eq!(c.info("total_error_replies"), "0");
}

#[test]
fn an_undeclared_key_after_a_write_is_an_error_that_names_the_setting() {
    let server = server();
    let c = &mut server.connect();
    let script = "redis.call('INCR', KEYS[1]) return redis.call('INCR', 'other')";
    assert!(eval(c, script, &["mine"]).contains("parallel-scripts"));
    assert_eq!((c.run("GET mine").text(), c.run("EXISTS other").int()), ("1".into(), 0));
    c.check("CONFIG SET parallel-scripts no", "+OK");
    assert_eq!(eval(c, script, &["mine"]), "1");
}

#[test]
fn an_endless_script_that_has_not_written_can_be_killed() {
    let server = server();
    let (mut runner, mut killer) = (server.connect(), server.connect());
    runner.send_bytes(&herdless_testkit::encode(&[
        "EVAL",
        "while true do redis.call('GET', KEYS[1]) end",
        "1",
        "k",
    ]));
    eventually("it is killed", || killer.run("SCRIPT KILL").to_string() == "+OK");
    assert!(runner.read().to_string().contains("killed by user"));
}
