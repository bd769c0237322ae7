//! `XADVISE`. What the watcher makes of its events is tested in its own crate.

use herdless_testkit::{Client, Reply};

use crate::harness::{Simulated, transcript};

const RULE: &str = "'page:* PROTECT 1000 WAIT 2000'";

/// Three connections each run `read`, and after 200 ms `write`. Between them, another runs `meanwhile`.
fn herd(server: &Simulated, read: &str, meanwhile: &str, write: &str) {
    let run = |client: &mut Client, commands: &str| {
        commands
            .split("; ")
            .for_each(|command| assert!(!matches!(client.run(command), Reply::Error(_)), "{command}"));
    };
    let mut clients = [(); 3].map(|()| server.connect());
    clients.iter_mut().for_each(|client| run(client, read));
    run(&mut server.connect(), meanwhile);
    server.advance(200);
    clients.iter_mut().for_each(|client| run(client, write));
}

/// Fields of the first shape.
fn top(server: &Simulated, fields: &str) -> String {
    let reply = server.connect().run("XADVISE 1 WHY");
    fields.split(' ').map(|field| reply.items()[0].field(field).to_string()).collect::<Vec<_>>().join(" ")
}

fn start_over(server: &Simulated) {
    transcript(&mut server.connect(), "FLUSHALL => +OK \n XADVISE reset => +OK \n XADVISE => []");
}

#[test]
fn a_herd_is_listed_first_with_its_rule() {
    let server = Simulated::start("--auto-protect no");
    server.connect().check("MGET user:1 user:2 user:3 user:4", "[nil nil nil nil]");
    herd(&server, "GET page:1", "PING", "SET page:1 v EX 60; GET page:1");
    let page = "'pattern' 'page:*' 'misses' 3 'loads' 3 'unfilled' 0 'duplicate-loads' 2 'peak-loads' 3 \
                'load-ms' 200 'raced-deletes' 0 'loads-saved' 0 'peak-herd' 3";
    let user = "'pattern' 'user:*' 'misses' 4 'loads' 0 'unfilled' 4 'duplicate-loads' 0 'peak-loads' 0 \
                'load-ms' 0 'raced-deletes' 0 'loads-saved' 0 'peak-herd' 0";
    let (mut client, off) =
        (server.connect(), "'protected' 0 'cause' 'auto-protect is off' 'auto-protect' 'yes'");
    client.check("XADVISE", &format!("[[{page} 'rule' {RULE} {off}] [{user} 'rule' nil {off}]]"));
    client.check("XADVISE 1 why", &format!("[[{page} 'rule' {RULE} {off} 'why' nil]]"));
    client.check("XADVISE 0", "[]");
}

#[test]
fn every_way_to_write_a_string_ends_a_load() {
    let server = Simulated::start("--auto-protect no");
    for write in [
        "SET page:1 v NX PX 9000; GET page:1",
        "SET page:1 v GET",
        "SETNX page:1 v",
        "SETEX page:1 9 v",
        "PSETEX page:1 9000 v",
        "GETSET page:1 v",
        "MULTI; MSET other v page:1 v; EXPIRE page:1 9; EXEC",
        "MSETNX page:1 v",
        "MSETEX 1 page:1 v EX 9",
        "MSETEX 1 page:1 v NX EX 9",
        "EVAL \"return redis.call('SET', KEYS[1], 'v')\" 1 page:1",
    ] {
        herd(&server, "GET page:1", "PING", write);
        assert_eq!(top(&server, "misses loads duplicate-loads rule"), format!("3 3 2 {RULE}"), "{write}");
        start_over(&server);
    }
}

#[test]
fn a_delete_of_the_absent_key_is_a_race() {
    let server = Simulated::start("--auto-protect no");
    for delete in [
        "DEL other page:1",
        "UNLINK page:1",
        "GETDEL page:1",
        "DELEX page:1",
        "SET page:1 v XX",
        "MSETEX 1 page:1 v XX",
    ] {
        herd(&server, "MGET page:1", delete, "SET page:1 v");
        assert_eq!(
            top(&server, "raced-deletes rule"),
            "3 'page:* PROTECT 1000 WAIT 2000 FENCE MGET'",
            "{delete}"
        );
        start_over(&server);
    }
    herd(&server, "GET page:1", "SELECT 1; DEL page:1", "SET page:1 v");
    assert_eq!(top(&server, "raced-deletes"), "0");
}

#[test]
fn what_no_rule_helps_gets_none() {
    let server = Simulated::start("--auto-protect no");
    for (read, write, reason) in [
        ("MULTI; GET k:1; PING; EXEC", "SET k:1 v", "no rule protects"),
        ("GETEX k:1 EX 9", "SET k:1 v", "no rule protects"),
        ("GET k:1", "SET k:1 1; INCR k:1", "counters"),
        ("GET k:1", "INCRBYFLOAT k:1 1", "counters"),
        ("GET k:1", "SET k:1 me NX PX 9000; DEL k:1", "locks"),
        ("GET k:1", "SET k:1 v; SET k:1 w", "sessions"),
        ("GET k:1", "PING", "never filled"),
    ] {
        herd(&server, read, "PING", write);
        let said = top(&server, "rule why");
        assert!(said.starts_with("nil ") && said.contains(reason), "{write}: {said}");
        start_over(&server);
    }
}

#[test]
fn advice_fits_the_rules_that_exist_and_the_longest_lease() {
    let server = Simulated::start("--auto-protect no --lease-time 500 --max-lease-time 1500");
    herd(&server, "GET page:1", "PING", "SET page:1 v");
    let mut client = server.connect();
    for (existing, advised) in [
        ("user:* PROTECT 100", "'page:* PROTECT 1000 WAIT 1500'"),
        ("page:* BUDGET 5", "'page:* PROTECT 1000 WAIT 1500'"),
        ("p* GRACE 5", "'page:* PROTECT 1000 WAIT 1500 FIRST'"),
        ("p* PROTECT 100", "'page:* PROTECT 1000 WAIT 1500 FIRST'"),
        ("page:* PROTECT 100 FENCE", "'page:* PROTECT 1000 WAIT 1500 FENCE'"),
        ("page:* PROTECT 100 GRACE 5", "nil"),
        ("p* FIRST", "nil"),
        ("p* COMPRESS", "'page:* PROTECT 1000 WAIT 1500 COMPRESS FIRST'"),
    ] {
        client.check(&format!("XRULE SET {existing}"), "+OK");
        assert_eq!(top(&server, "rule"), advised, "{existing}");
        client.check(&format!("XRULE DEL {}", existing.split(' ').next().unwrap()), "1");
    }
    client.check(&format!("XRULE SET {}", top(&server, "rule").trim_matches('\'')), "+OK");
    assert_eq!(top(&server, "rule why"), "nil 'a rule covers it already'");
}

#[test]
fn it_can_be_turned_off_and_is_for_admins() {
    transcript(
        &mut Simulated::start("--auto-protect no").connect(),
        "GET a => nil
         CONFIG SET advice no => +OK
         GET b => nil
         XADVISE => -ERR advice is turned off; CONFIG SET advice yes turns it on
         CONFIG SET advice yes => +OK
         XADVISE => []
         XADVISE -1 => -ERR count must be a whole number, 0 or more
         XADVISE RESET WHY => -ERR count must be a whole number, 0 or more
         XADVISE 1 2 => -ERR syntax error",
    );
    let about = Simulated::start("").connect().run("COMMAND INFO xadvise").to_string();
    assert!(about.contains("+@admin"), "{about}");
}
