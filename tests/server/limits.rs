//! A client that asks too much pays for it alone.

use std::io::Write;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use herdless_testkit::{Client, Process, encode, eventually, free_port, herdless_binary};

use crate::harness::Simulated;

#[test]
fn connections_over_maxclients_are_told_so() {
    let server = Simulated::start("--maxclients 1");
    let mut first = server.connect();
    first.check("PING", "+PONG");
    let mut second = server.connect();
    second.expect("-ERR max number of clients reached");
    second.expect_closed();
    assert_eq!(first.info("rejected_connections"), "1");
}

/// The binary under a shell's `ulimit`.
fn limited(ulimit: &str, flags: &str) -> Process {
    let port = free_port();
    let line = format!("ulimit {ulimit} && exec \"$0\" --port {port} {flags}");
    Process::spawn(Command::new("sh").args(["-c", &line]).arg(herdless_binary()), port)
}

#[test]
fn clients_cannot_take_the_descriptors_that_saving_needs() {
    let mut server = limited("-n 100", "--threads 2 --save 3600 1");
    let mut first = server.connect();
    first.check("CONFIG GET maxclients", "['maxclients' '57']");
    assert!(server.log().contains("lowering maxclients"));
    assert!(first.run("CONFIG SET maxclients 58").to_string().ends_with("clients, try with 57"));
    let mut crowd: Vec<Client> = (0..120).map(|_| server.connect()).collect();
    crowd[119].expect("-ERR max number of clients reached");
    first.check("BGSAVE", "+Background saving started");
    eventually("the save is done", || first.info("rdb_saves") == "1");
    server.signal("TERM");
    assert!(server.wait().success());
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_descriptors_refuses_newcomers_and_recovers() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let server = Process::herdless(&["--threads", "1"]);
    let mut first = server.connect();
    first.check("PING", "+PONG");
    let limit = Rlimit { current: Some(40), maximum: Some(40) };
    prlimit(Pid::from_raw(server.id() as i32), Resource::Nofile, limit).unwrap();
    let mut crowd: Vec<Client> = (0..60).map(|_| server.connect()).collect();
    crowd[59].expect("-ERR max number of clients reached: no file descriptor is left");
    first.check("PING", "+PONG");
    drop(crowd);
    eventually("there is room again", || {
        server.connect().try_call(&["PING"]).is_ok_and(|reply| reply.to_string() == "+PONG")
    });
}

#[test]
fn a_dump_past_the_limit_on_file_size_only_fails() {
    let server = limited("-f 64", "");
    let mut c = server.connect();
    let noise: Vec<u8> = (0..200_000u64)
        .map(|n| (n.wrapping_mul(n).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
        .collect();
    assert_eq!(c.call(&[&b"SET"[..], b"k", &noise]).to_string(), "+OK");
    c.check("BGSAVE", "+Background saving started");
    eventually("the save has failed", || c.info("rdb_last_bgsave_status") == "err");
    assert!(c.run("SAVE").to_string().starts_with("-ERR cannot save: File too large"));
}

#[test]
fn clients_are_not_idle_because_the_server_was_stopped() {
    let server = Process::herdless(&["--threads", "2"]);
    let mut clients = [(); 4].map(|()| server.connect());
    clients[0].check("CONFIG SET timeout 1", "+OK");
    clients.iter_mut().for_each(|c| c.check("PING", "+PONG"));
    server.signal("STOP");
    // No simulated clock can stop a process. A longer sleep would do no harm.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    clients.iter_mut().for_each(|c| c.send("PING"));
    server.signal("CONT");
    clients.iter_mut().for_each(|c| c.expect("+PONG"));
}

#[test]
fn a_slow_request_and_a_long_wait_are_not_idleness() {
    let server = Simulated::start("--timeout 5");
    let [mut slow, mut idle] = [(); 2].map(|()| server.connect());
    let mut waiter = server.blocked_in("BLPOP k 8");
    slow.check("CLIENT SETNAME slow", "+OK");
    idle.check("PING", "+PONG");
    server.advance(4000);
    slow.send_bytes(b"*1\r\n$4\r\nPI");
    let mut watcher = server.connect();
    eventually("it is read", || watcher.run("CLIENT LIST").text().contains("qbuf=10 "));
    server.advance(4000);
    idle.expect_closed();
    waiter.expect("*nil");
    slow.send_bytes(b"NG\r\n");
    slow.expect("+PONG");
    server.advance(2000);
    waiter.check("PING", "+PONG");
}

#[test]
fn idle_connections_are_closed_unless_they_are_listening() {
    let server = Simulated::start("--timeout 5");
    let [mut idle, mut subscriber] = [(); 2].map(|()| server.connect());
    idle.check("PING", "+PONG");
    subscriber.prepare("SUBSCRIBE news");
    server.advance(7000);
    idle.expect_closed();
    subscriber.check("PING", "['pong' '']");
}

#[cfg(target_os = "linux")]
#[test]
fn keepalive_is_armed_as_set() {
    for (seconds, armed) in [(0, false), (300, true)] {
        let server = Simulated::start(&format!("--tcp-keepalive {seconds}"));
        let mut c = server.connect();
        c.check("PING", "+PONG");
        let ends = format!(":{:04X} 0100007F:{:04X} ", server.port, c.socket().local_addr().unwrap().port());
        // The sixth column starts with the kind of timer that runs, where 2 is the keepalive.
        eventually("the socket's timer shows", || {
            let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
            let timer = table
                .lines()
                .find(|line| line.contains(&ends))
                .and_then(|line| line.split_whitespace().nth(5));
            timer.is_some_and(|timer| timer.starts_with(if armed { "02" } else { "00" }))
        });
    }
}

#[test]
fn input_over_the_limit_closes_its_connection() {
    let server = Simulated::start("--client-query-buffer-limit 1mb");
    let queued =
        [b"MULTI\r\n".to_vec(), herdless_testkit::encode(&["SET", "k", &"v".repeat(100_000)]).repeat(12)]
            .concat();
    for (count, input) in
        [[b"*2\r\n$9000000\r\n".to_vec(), vec![0; 1_100_000]].concat(), queued].iter().enumerate()
    {
        let c = server.connect();
        let _ = c.socket().write_all(input);
        server.await_info("client_query_buffer_limit_disconnections", count + 1);
    }
}

#[test]
fn a_client_that_never_reads_is_held_back_and_served_once_it_does() {
    let server = Simulated::start("");
    let [mut deaf, mut c] = [(); 2].map(|()| server.connect());
    c.check("SETRANGE big 9999 x", "10000");
    deaf.send_bytes(&[b"GET big\r\n".repeat(10_000), b"SET done 1\r\n".to_vec()].concat());
    let unsent = |c: &mut Client| -> usize {
        c.run("CLIENT LIST")
            .text()
            .split_whitespace()
            .filter_map(|field| field.strip_prefix("omem=")?.parse::<usize>().ok())
            .sum()
    };
    eventually("its replies pile up", || unsent(&mut c) > 15 << 20);
    c.check("GET done", "nil");
    assert!(unsent(&mut c) < 17 << 20);
    (0..10_000).for_each(|_| assert_eq!(deaf.read().bytes().len(), 10_000));
    deaf.expect("+OK");
}

#[test]
fn a_slow_subscriber_is_closed_at_the_hard_limit_or_after_the_soft_one() {
    for limit in ["1mb 0 0", "0 1mb 5"] {
        let server = Simulated::start(&format!("--client-output-buffer-limit pubsub {limit}"));
        let [mut slow, mut c] = [(); 2].map(|()| server.connect());
        slow.prepare("SUBSCRIBE news");
        let heard = (0..30).filter(|_| c.call(&["PUBLISH", "news", &"m".repeat(1 << 20)]).int() == 1).count();
        assert_eq!(heard == 30, limit.starts_with('0'));
        eventually("it is closed", || {
            server.advance(7000);
            c.info("client_output_buffer_limit_disconnections") == "1"
        });
    }
}

#[test]
fn a_reply_that_repeats_a_value_is_bounded() {
    let server = Simulated::start("--proto-max-bulk-len 1mb");
    let mut c = server.connect();
    c.check("SETRANGE k 999999 x", "1000000");
    c.check("APPEND k x", "1000001");
    c.check("SETRANGE k 1048576 x", "-ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    c.check(&format!("MGET {}", "k ".repeat(100)), "-ERR the reply would be over twice proto-max-bulk-len");
}

#[test]
fn a_reply_of_distinct_values_is_not_bounded() {
    let server = Simulated::start("--proto-max-bulk-len 1mb");
    let (mut c, value) = (server.connect(), "v".repeat(100_000));
    let names: Vec<String> = (0..200).map(|number| format!("k{number}")).collect();
    for name in &names {
        assert_eq!(c.call(&["SET", name, &value]).to_string(), "+OK");
        assert_eq!(c.call(&["HSET", "h", name, &value]).int(), 1);
    }
    for command in ["MGET", "HMGET h", "HGETEX h FIELDS 201"] {
        let reply = c.run(&format!("{command} {} k0", names.join(" ")));
        assert!(
            reply.items().len() == 201 && reply.items().iter().all(|item| item.text() == value),
            "{command}"
        );
    }
}

#[test]
fn an_endless_pipeline_takes_turns_with_others() {
    let server = Process::herdless(&["--threads", "1"]);
    let (hog, over) = (server.connect(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let requests = [b"CLIENT REPLY OFF\r\n".to_vec(), b"INCR n\r\n".repeat(10_000)].concat();
            assert!((0..100_000).any(|_| hog.socket().write_all(&requests).is_ok() && over.load(Relaxed)));
        });
        let (mut c, mut seen) = (server.connect(), std::collections::HashSet::new());
        eventually("others get turns while it runs", || {
            seen.insert(c.run("GET n").to_string()) && seen.len() > 3
        });
        over.store(true, Relaxed);
    });
}

#[test]
fn a_pathological_glob_is_cheap_or_refused() {
    let server = Simulated::start("");
    let mut c = server.connect();
    c.check(&format!("SET {} v", "a".repeat(100_000)), "+OK");
    c.check(&format!("KEYS {}b", "a*".repeat(20_000)), "[]");
    assert!(
        c.run(&format!("KEYS *{}b", "a".repeat(20_000))).to_string().starts_with("-ERR pattern too complex")
    );
}

#[test]
fn a_tracking_client_may_read_a_huge_value_but_not_ignore_its_invalidations() {
    let server = Simulated::start("");
    let [mut tracker, mut c] = [(); 2].map(|()| server.connect());
    c.check("SETRANGE big 49999999 x", "50000000");
    tracker.prepare("HELLO 3");
    tracker.check("CLIENT TRACKING ON BCAST", "+OK");
    assert_eq!(tracker.run("GET big").bytes().len(), 50_000_000);
    // The kernel's buffers may have grown to take tens of megabytes.
    (0..90).for_each(|_| assert_eq!(c.call(&["SET", &"k".repeat(1 << 20), "v"]).to_string(), "+OK"));
    server.await_info("client_output_buffer_limit_disconnections", 1);
}

#[test]
fn past_maxmemory_clients_those_that_hold_most_are_closed() {
    let server = Simulated::start("--maxmemory 100mb --maxmemory-clients 1%");
    let mut c = server.connect();
    c.check("CONFIG GET maxmemory-clients", "['maxmemory-clients' '1%']");
    let queue = |client: &mut Client, kilobytes: usize| {
        client.check("MULTI", "+OK");
        client.send_bytes(&encode(&["SET", "k", &"v".repeat(kilobytes * 1000)]));
        client.expect("+QUEUED");
    };
    let [mut exempt, mut large, mut small] = [(); 3].map(|()| server.connect());
    exempt.check("CLIENT NO-EVICT ON", "+OK");
    queue(&mut exempt, 2000);
    queue(&mut large, 700);
    assert_eq!(c.info("evicted_clients"), "0");
    queue(&mut small, 400);
    large.expect_closed();
    [exempt, small].iter_mut().for_each(|client| client.check("EXEC", "[+OK]"));
    assert_eq!(c.info("evicted_clients"), "1");
}

#[test]
fn a_subscriber_that_falls_far_behind_gets_every_message_whole() {
    let server = Simulated::start("");
    let [mut c, mut subscriber] = [(); 2].map(|()| server.connect());
    subscriber.prepare("SUBSCRIBE news");
    let message =
        |number: usize| number.to_string().repeat(if number < 150_000 { 1 + number % 3 } else { 100 });
    for first in (0..170_000).step_by(10_000) {
        c.send_bytes(
            &(first..first + 10_000)
                .flat_map(|number| encode(&["PUBLISH", "news", &message(number)]))
                .collect::<Vec<_>>(),
        );
        (0..10_000).for_each(|_| _ = c.read());
    }
    (0..170_000).for_each(|number| assert_eq!(subscriber.read().items()[2].text(), message(number)));
}
