//! Scripts that run away.

use herdless_testkit::{Client, encode, eventually};

use super::eval;
use crate::harness::Simulated;

/// Sends a script, and lets time pass until others get `BUSY`.
fn start_runaway(server: &Simulated, script: &str) -> Client {
    let (mut runaway, mut other) = (server.connect(), server.connect());
    runaway.send_bytes(&encode(&["EVAL", script, "0"]));
    std::thread::scope(|scope| {
        let refused = scope.spawn(|| {
            eventually("others get BUSY", || other.run("GET k").to_string().starts_with("-BUSY "));
        });
        eventually("the script is busy", || {
            server.advance(5000);
            refused.is_finished()
        });
    });
    runaway
}

#[test]
fn every_kind_of_runaway_can_be_killed() {
    let server = Simulated::start("");
    let mut killer = server.connect();
    for script in [
        "while true do end",
        "while true do redis.pcall('get', 'k') end",
        "local function spin() while true do end end while true do pcall(spin) end",
        "local function spin() while true do end end return xpcall(spin, spin)",
        "return pcall(function() while true do end end)",
        "xpcall(function() while true do end end, function() redis.call('set', 'k', 1) end)",
        "table.sort({1, 2, 3}, function() while true do end end)",
        "string.gsub('a', 'a', function() while true do end end)",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "string.find(string.rep('a', 1000), string.rep('a*', 30) .. 'b')",
        "loadstring('while true do end')()",
        "local t = {} for i = 1, 60 do t = {t, t} end return t",
        "local t = {} for i = 1, 60 do t = {t, t} end cjson.encode(t)",
    ] {
        let mut runaway = start_runaway(&server, script);
        killer.check("SCRIPT KILL", "+OK");
        let reply = runaway.read().to_string();
        assert!(reply.starts_with("-ERR Script killed by user with SCRIPT KILL..."), "{script} gave {reply}");
        killer.check("GET k", "nil");
        assert_eq!(eval(&mut runaway, "return 1"), "1");
    }
}

#[test]
fn a_single_worker_answers_others_from_inside_the_script() {
    let server = Simulated::start("--threads 1");
    let mut runaway = start_runaway(&server, "while true do end");
    server.connect().check("SCRIPT KILL", "+OK");
    assert!(runaway.read().to_string().contains("Script killed"));
}

#[test]
fn a_script_that_has_written_runs_to_its_end_with_time_frozen() {
    let server = Simulated::start("");
    let mut killer = server.connect();
    let script = "redis.call('set', 'k', 'v', 'px', 10) \
        while not redis.call('info', 'errorstats'):find('UNKILLABLE') do end \
        return redis.call('pttl', 'k')";
    let mut runaway = start_runaway(&server, script);
    assert!(killer.run("SCRIPT KILL").to_string().starts_with("-UNKILLABLE "));
    runaway.expect("10");
    killer.check("GET k", "nil");
}
