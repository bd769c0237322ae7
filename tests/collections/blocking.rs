use std::collections::BTreeSet;

use herdless_testkit::{Client, Reply};

use crate::harness::Simulated;

fn start() -> (Simulated, Client) {
    let server = Simulated::start("");
    let client = server.connect();
    (server, client)
}

/// Each blocking command with a timeout of 1.5 s, the write that serves it, and its reply.
const CASES: [(&str, &str, &str); 8] = [
    ("BLPOP other key 1.5", "RPUSH key a b", "['key' 'a']"),
    ("BRPOP key key 1.5", "RPUSH key a b", "['key' 'b']"),
    ("BLMPOP 1.5 2 other key RIGHT COUNT 5", "RPUSH key a b", "['key' ['b' 'a']]"),
    ("BLMOVE key target LEFT LEFT 1.5", "RPUSH key a b", "'a'"),
    ("BRPOPLPUSH key target 1.5", "RPUSH key a b", "'b'"),
    ("BZPOPMIN key 1.5", "ZADD key 1 a 2 b", "['key' 'a' '1']"),
    ("BZPOPMAX key other 1.5", "ZADD key 1 a 2 b", "['key' 'b' '2']"),
    ("BZMPOP 1.5 1 key MIN COUNT 2", "ZADD key 1 a 2 b", "['key' [['a' '1'] ['b' '2']]]"),
];

#[test]
fn a_write_just_before_the_timeout_serves_the_client() {
    let (server, mut writer) = start();
    for (command, write, reply) in CASES {
        let mut waiter = server.blocked_in(command);
        server.advance(1499);
        writer.check(write, "2");
        waiter.expect(reply);
        server.advance(10);
        waiter.check("FLUSHALL", "+OK");
    }
}

#[test]
fn a_client_that_timed_out_takes_nothing() {
    let (server, mut writer) = start();
    for (command, write, _) in CASES {
        let mut waiter = server.blocked_in(command);
        server.advance(1501);
        waiter.expect("*nil");
        writer.check(write, "2");
        writer.check(if write.starts_with('Z') { "ZCARD key" } else { "LLEN key" }, "2");
        waiter.check("FLUSHALL", "+OK");
    }
}

#[test]
fn neither_a_wall_clock_jump_nor_time_without_a_timeout_ends_a_wait() {
    let (server, mut writer) = start();
    let waiters = [server.blocked_in("BLPOP key 0"), server.blocked_in("BLPOP key 100")];
    server.jump_wall_clock(86_400_000);
    server.advance(99_000);
    writer.check("RPUSH key a a", "2");
    waiters.into_iter().for_each(|mut waiter| waiter.expect("['key' 'a']"));
}

#[test]
fn clients_are_served_oldest_first_and_before_the_writers_next_command() {
    let (server, mut writer) = start();
    let mut waiters: Vec<_> = (0..5).map(|_| server.blocked_in("BLPOP key 0")).collect();
    writer.send_bytes(b"RPUSH key 0 1 2 3\r\nLLEN key\r\nRPUSH key 4\r\n");
    ["4", "0", "1"].into_iter().for_each(|reply| writer.expect(reply));
    (0..5).for_each(|turn| waiters[turn].expect(&format!("['key' '{turn}']")));
}

#[test]
fn a_client_that_left_takes_nothing() {
    let (server, mut writer) = start();
    let (gone, mut waiter) = (server.blocked_in("BLPOP key 0"), server.blocked_in("BLPOP key 0"));
    drop(gone);
    server.await_info("blocked_clients", 1);
    writer.check("RPUSH key a b", "2");
    waiter.expect("['key' 'a']");
    writer.check("LRANGE key 0 -1", "['b']");
}

#[test]
fn commands_behind_a_blocked_one_wait_their_turn() {
    let (server, mut writer) = start();
    let mut waiter = server.blocked_in("BLPOP key 0");
    waiter.send("GET note");
    writer.check("SET note later", "+OK");
    writer.check("RPUSH key a", "1");
    waiter.expect("['key' 'a']");
    waiter.expect("'later'");
}

#[test]
fn a_transaction_is_seen_only_as_it_ends() {
    let (server, mut writer) = start();
    let mut waiter = server.blocked_in("BLPOP key 0");
    let mut transact = |commands: &[&str], replies: &str| {
        writer.check("MULTI", "+OK");
        commands.iter().for_each(|command| writer.check(command, "+QUEUED"));
        writer.check("EXEC", replies);
    };
    transact(&["RPUSH key a", "DEL key", "BLPOP key 0", "BLMOVE key other LEFT LEFT 0"], "[1 1 *nil nil]");
    transact(&["RPUSH key b", "LPUSH key c"], "[1 2]");
    waiter.expect("['key' 'c']");
}

#[test]
fn any_way_to_make_the_key_serves_those_who_wait_for_its_type() {
    let (server, mut writer) = start();
    let (mut for_list, mut for_sorted) =
        (server.blocked_in("BLPOP key 0"), server.blocked_in("BZPOPMIN key 0"));
    writer.check("SET key text", "+OK");
    writer.check("SADD source a", "1");
    writer.check("ZUNIONSTORE key 1 source", "1");
    for_sorted.expect("['key' 'a' '1']");
    writer.check("RPUSH list b", "1");
    writer.check("RENAME list key", "+OK");
    for_list.expect("['key' 'b']");
}

#[test]
fn a_moved_element_serves_the_next_client_or_stays_where_it_is() {
    let (server, mut writer) = start();
    writer.check("SET text x", "+OK");
    let mut refused = server.blocked_in("BRPOPLPUSH first text 0");
    let (mut mover, mut popper) =
        (server.blocked_in("BRPOPLPUSH first second 0"), server.blocked_in("BLPOP second 0"));
    writer.check("RPUSH first a", "1");
    refused.expect("-WRONGTYPE Operation against a key holding the wrong kind of value");
    mover.expect("'a'");
    popper.expect("['second' 'a']");
    writer.check("DBSIZE", "1");
}

#[test]
fn racing_timeouts_neither_lose_nor_repeat_an_element() {
    const ELEMENTS: usize = 2000;
    let (server, mut writer) = start();
    let consume = |mut client: Client| {
        let replies = std::iter::repeat_with(move || client.run("BLPOP a b 0.001"));
        let elements = replies.filter(|reply| !reply.is_nil()).map(|reply: Reply| reply.items()[1].text());
        elements.take_while(|element| element != "end").collect::<Vec<_>>()
    };
    let consumers =
        [(); 4].map(|()| server.connect()).map(|client| std::thread::spawn(move || consume(client)));
    for element in 0..ELEMENTS {
        writer.send(&format!("RPUSH {} {element}", ["a", "b"][element % 2]));
        server.advance(1);
        writer.read().int();
    }
    writer.run("RPUSH b end end end end").int();
    let taken = consumers.map(|consumer| consumer.join().unwrap()).concat();
    assert_eq!((taken.len(), BTreeSet::from_iter(&taken).len()), (ELEMENTS, ELEMENTS));
}
