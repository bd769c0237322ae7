//! The number of databases, and `SWAPDB`.

use super::leases::grant;
use crate::harness::{Simulated, transcript};

#[test]
fn there_are_as_many_databases_as_asked_for() {
    for count in [2, 64, 4096] {
        let server = Simulated::start(&format!("--databases {count}"));
        let (mut c, last) = (server.connect(), count - 1);
        transcript(
            &mut c,
            &format!(
                "SELECT {count} => -ERR DB index is out of range
                 SET k v => +OK
                 MOVE k {count} => -ERR DB index is out of range
                 MOVE k {last} => 1
                 SELECT {last} => +OK
                 MSET a 1 b 2 c 3 d 4 e 5 f 6 g 7 => +OK
                 MGET g a k => ['7' '1' 'v']
                 CONFIG GET databases => ['databases' '{count}']"
            ),
        );
        assert!(c.info(&format!("db{last}")).starts_with("keys=8,"));
        transcript(&mut c, "FLUSHALL => +OK \n DBSIZE => 0");
    }
}

#[test]
fn a_swap_reaches_watchers_blocked_clients_leases_and_the_sweep() {
    let server = Simulated::start("");
    let [mut c, mut watcher, mut bystander] = [(); 3].map(|()| server.connect());
    transcript(&mut c, "SELECT 1 => +OK \n RPUSH list a => 1 \n SET brief v PX 50 => +OK \n SELECT 0 => +OK");
    let token = grant(&mut c, "XGET loaded");
    let mut blocked = server.blocked_in("BLPOP list 0");
    watcher.check("WATCH brief", "+OK");
    bystander.check("WATCH absent", "+OK");
    c.check("SWAPDB 0 1", "+OK");
    blocked.expect("['list' 'a']");
    transcript(&mut watcher, "MULTI => +OK \n EXEC => *nil");
    transcript(&mut bystander, "MULTI => +OK \n EXEC => []");
    transcript(&mut c, &format!("XSET loaded old TOKEN {token} => 0 \n DBSIZE => 1"));
    server.advance(1000);
    server.await_info("expired_keys", 1);
}

#[test]
fn a_dump_holds_the_databases_as_they_were_before_a_swap() {
    let dir = tempfile::tempdir().unwrap();
    let flags = format!("--databases 64 --dir {}", dir.path().display());
    let server = Simulated::start(&flags);
    let mut c = server.connect();
    let pairs: String = (0..20_000).map(|number| format!(" k{number} v")).collect();
    transcript(&mut c, &format!("MSET{pairs} => +OK \n SELECT 63 => +OK \n SET other v => +OK"));
    c.send_bytes(b"BGSAVE\r\nSWAPDB 0 63\r\nDEL k1\r\nDBSIZE\r\n");
    ["+Background saving started", "+OK", "1", "19999"].iter().for_each(|reply| c.expect(reply));
    server.await_info("rdb_saves", 1);
    let restarted = Simulated::start(&flags);
    transcript(&mut restarted.connect(), "DBSIZE => 20000 \n SELECT 63 => +OK \n KEYS * => ['other']");
}

#[test]
fn randomkey_finds_the_one_live_key_among_many_that_are_not() {
    let server = Simulated::start("");
    let mut c = server.connect();
    c.check("EVAL \"for i = 1, 30000 do redis.call('XSETNIL', i) end\" 0", "nil");
    transcript(
        &mut c,
        "RANDOMKEY => nil\n SET live v => +OK\n MULTI => +OK\n RANDOMKEY => +QUEUED\n EXEC => ['live']",
    );
    assert_eq!(crate::harness::pipeline(&mut c, &["RANDOMKEY"; 9].join("; ")), ["'live'"; 9].join("; "));
}
