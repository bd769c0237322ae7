//! `EVAL` and `SCRIPT` as commands: their arguments, the cache, and how scripts fit with the rest.

use herdless_testkit::{Client, Process};

use super::{assert_fails, eval};
use crate::harness::{Simulated, transcript};

/// Runs a check on herdless, and on Redis to show that it is right.
fn on_both(check: fn(&mut Client)) {
    check(&mut Simulated::start("").connect());
    let redis = Process::redis("redis-server", &[]);
    check(&mut redis.connect());
}

#[test]
fn a_missing_command_is_named() {
    let server = Simulated::start("");
    for (words, name) in
        [("'FCALL', 'f', 0", "FCALL"), ("'object', 'no', 'k'", "object no"), ("'a\\r\\n+b'", "a  +b")]
    {
        let error = format!("ERR Unknown Redis command called from script: '{name}' script: ");
        assert_fails(&mut server.connect(), &format!("return redis.call({words})"), &error);
    }
}

#[needs("redis-server")]
#[test]
fn scripts_are_cached_by_digest() {
    on_both(|client| {
        transcript(
            client,
            "EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0 => -NOSCRIPT No matching script. Please use EVAL.
            SCRIPT LOAD 'return 1' => 'e0e1f9fabfc9d4800c877a703b823ac0578ff8db'
            EVALSHA E0E1F9FABFC9D4800C877A703B823AC0578FF8DB 0 => 1
            SCRIPT EXISTS e0e1f9fabfc9d4800c877a703b823ac0578ff8db other => [1 0]
            SCRIPT FLUSH now => -ERR SCRIPT FLUSH only support SYNC|ASYNC option
            SCRIPT FLUSH async => +OK
            EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0 => -NOSCRIPT No matching script. Please use EVAL.
            EVAL 'return 1' 0 => 1
            EVALSHA_RO e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0 => 1
            EVALSHA short x => -NOSCRIPT No matching script. Please use EVAL.
            EVAL 'return 1' x => -ERR value is not an integer or out of range
            EVAL 'return 1' -1 => -ERR Number of keys can't be negative
            EVAL 'return 1' 2 a => -ERR Number of keys can't be greater than number of args
            SCRIPT KILL => -NOTBUSY No scripts in execution right now.",
        );
        assert_fails(client, "\nreturn +", "ERR Error compiling script (new function): user_script:2: ");
    });
}

#[needs("redis-server")]
#[test]
fn only_evaluated_scripts_are_evicted_and_the_least_used_first() {
    on_both(|client| {
        let digests = ["loaded", "used", "unused"]
            .map(|name| client.call(&["SCRIPT", "LOAD", &format!("return '{name}'")]).text());
        client.check("SCRIPT FLUSH", "+OK");
        client.prepare("SCRIPT LOAD \"return 'loaded'\"");
        eval(client, "return 'used'");
        eval(client, "return 'unused'");
        for number in 0..510 {
            assert_eq!(eval(client, &format!("return {number}")), number.to_string());
            client.check(&format!("EVALSHA {} 0", digests[1]), "'used'");
        }
        client.check(&format!("SCRIPT EXISTS {}", digests.join(" ")), "[1 1 0]");
    });
}

#[needs("redis-server")]
#[test]
fn a_first_line_declares_flags() {
    on_both(|client| {
        assert_eq!(eval(client, "#!lua flags=no-cluster,allow-stale,allow-cross-slot-keys\r\nreturn 1"), "1");
        assert_eq!(eval(client, "#!lua flags=\nreturn 1"), "1");
        assert_fails(client, "#!lua\nerror('x')", "user_script:2: x");
        assert_fails(client, "#!lua", "ERR Invalid script shebang");
        assert_fails(client, "#!js\n", "ERR Unexpected engine in script shebang: #!js");
        assert_fails(client, "#!lua a=b\n", "ERR Unknown lua shebang option: a=b");
        assert_fails(client, "#!lua flags=odd\n", "ERR Unexpected flag in script shebang: odd");
        assert_fails(
            client,
            "#!lua flags=no-writes\nredis.call('del', 'k')",
            "not allowed from read-only scripts",
        );
        transcript(
            client,
            "EVAL_RO \"return redis.pcall('del', 'k')\" 0 => -ERR Write commands are not allowed from read-only scripts.
            EVAL_RO \"return redis.pcall('publish', 'c', 'm')\" 0 => -ERR Write commands are not allowed from read-only scripts.",
        );
        let refusal = client.call(&["EVAL_RO", "#!lua\nreturn 1", "0"]).to_string();
        assert_eq!(refusal, "-ERR Can not execute a script with write flag using *_ro command.");
    });
}

#[needs("redis-server")]
#[test]
fn full_memory_refuses_a_script_only_before_its_first_write() {
    on_both(|client| {
        assert_eq!(client.call(&["SET", "large", &"x".repeat(1 << 20)]).text(), "OK");
        client.check("CONFIG SET maxmemory-policy noeviction maxmemory 1", "+OK");
        assert_eq!(eval(client, "return redis.call('strlen', 'large')"), "1048576");
        assert_fails(client, "redis.call('set', 'k', 1)", "OOM command not allowed");
        assert_eq!(eval(client, "redis.call('del', 'k') return redis.call('set', 'k', 1)"), "+OK");
        assert_fails(client, "#!lua\nreturn 1", "OOM ");
        assert_eq!(eval(client, "#!lua flags=no-writes\nreturn 1"), "1");
        assert_eq!(eval(client, "#!lua flags=allow-oom\nreturn redis.call('set', 'k', 1)"), "+OK");
    });
}

#[needs("redis-server")]
#[test]
fn a_script_selects_a_database_for_itself_alone() {
    on_both(|client| {
        transcript(
            client,
            "MULTI => +OK
            SET k zero => +QUEUED
            EVAL \"redis.call('select', 1) return redis.call('set', 'k', 'one')\" 0 => +QUEUED
            GET k => +QUEUED
            EXEC => [+OK +OK 'zero']
            SELECT 1 => +OK
            EVAL \"return redis.call('get', 'k')\" 0 => 'one'",
        );
    });
}

#[needs("redis-server")]
#[test]
fn an_error_is_counted_once_and_against_both_commands() {
    on_both(|client| {
        client.check("SET k v", "+OK");
        assert_fails(client, "redis.call('lpush', 'k', 1)", "WRONGTYPE");
        assert_fails(client, "return redis.error_reply('MINE thing')", "MINE");
        assert_eq!(client.info("total_error_replies"), "2");
        assert!(client.info("cmdstat_lpush").contains("failed_calls=1"));
        assert!(client.info("cmdstat_eval").contains("failed_calls=2"));
    });
}

#[test]
fn monitors_see_the_script_and_then_its_commands() {
    let server = Simulated::start("");
    let mut monitor = server.connect();
    monitor.check("MONITOR", "+OK");
    eval(&mut server.connect(), "redis.call('get', 'k')");
    assert!(monitor.read().text().contains("\"EVAL\""));
    assert!(monitor.read().text().ends_with("[0 lua] \"get\" \"k\""));
}

#[test]
fn a_blocked_client_is_served_only_after_the_script() {
    let server = Simulated::start("");
    let mut blocked = server.blocked_in("BLPOP list 0");
    assert_eq!(
        eval(&mut server.connect(), "redis.call('rpush', 'list', 1) return redis.call('llen', 'list')"),
        "1"
    );
    blocked.expect("['list' '1']");
}

#[test]
fn scripts_are_atomic_across_threads_on_undeclared_keys() {
    let server = Simulated::start("");
    let script = "local seen = redis.call('get', 'n') or 0 return redis.call('set', 'n', seen + 1)";
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let mut client = server.connect();
                (0..300).for_each(|_| assert_eq!(eval(&mut client, script), "+OK"));
            });
            scope.spawn(|| {
                let mut client = server.connect();
                (0..300).for_each(|_| assert!(client.run("INCR n").int() > 0));
            });
        }
    });
    server.connect().check("GET n", "'1200'");
}

#[test]
fn nothing_lasts_from_one_script_to_the_next() {
    let server = Simulated::start("");
    let mut client = server.connect();
    eval(&mut client, "redis.setresp(3) cjson.encode_number_precision(2) KEYS.left = 1 math.randomseed(1)");
    let probe = "return {server.call('get', 'none') == false, cjson.encode(1234), KEYS.left == nil, \
        math.random() ~= (math.randomseed(1) or math.random())}";
    assert_eq!(eval(&mut client, probe), "[1 '1234' 1 1]");
    transcript(
        &mut client,
        "EVAL 'return {KEYS, ARGV}' 1 a b => [['a'] ['b']]
        EVAL 'return {KEYS, ARGV}' 1 c d => [['c'] ['d']]",
    );
}

#[needs("redis-server")]
#[test]
fn a_script_has_only_its_users_rights() {
    on_both(|client| {
        client.check("ACL SETUSER bob on >secret +@scripting +set ~x*", "+OK");
        client.check("AUTH bob secret", "+OK");
        let checks = "local may = redis.acl_check_cmd return {may('set', 'x', 1), may('set', 'y', 1), may('get', 'x')}";
        assert_eq!(eval(client, checks), "[1 nil nil]");
        assert_fails(
            client,
            "redis.call('set', 'y', 1)",
            "ERR ACL failure in script: No permissions to access a key",
        );
    });
}
