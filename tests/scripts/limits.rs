//! Scripts that are too large or too deep get an error, and the server goes on.

use super::{assert_fails, eval};
use crate::harness::Simulated;

const SHARED: &str = "local t = {string.rep('x', 1000)} for i = 1, 60 do t = {t, t, t, t} end";

#[test]
fn memory_is_capped_inside_and_outside_the_heap() {
    let server = Simulated::start("--script-max-memory 4mb");
    let mut client = server.connect();
    let megabyte = "local s = string.rep('x', 2^20)";
    for script in [
        "return string.rep('x', 2^29)".to_owned(),
        "local t = {} for i = 1, 1e9 do t[i] = {} end".to_owned(),
        "local s = 'x' while true do s = s .. s end".to_owned(),
        format!("{SHARED} return t"),
        format!("{SHARED} return cjson.encode(t)"),
        format!("{megabyte} return cmsgpack.pack(s, s, s, s, s)"),
        format!("{megabyte} return struct.pack('sssss', s, s, s, s, s)"),
        format!("{megabyte} return redis.call('rpush', 'l', s, s, s, s, s)"),
        format!("{megabyte} redis.call('set', 'k', s) redis.call('mget', 'k', 'k', 'k', 'k', 'k')"),
        format!("{megabyte} return load(function() return s end)"),
    ] {
        assert_fails(&mut client, &script, "more memory than script-max-memory");
        assert_eq!(eval(&mut client, "return 1"), "1");
    }
}

#[test]
fn garbage_does_not_count_against_the_cap() {
    let server = Simulated::start("--script-max-memory 4mb");
    let mut client = server.connect();
    let script = "local kept = string.rep('k', 3 * 2^20) \
        for i = 1, 500 do local _ = string.rep('x', 50000 + i) end return #kept";
    assert_eq!(eval(&mut client, script), "3145728");
}

#[test]
fn depth_is_bounded() {
    let server = Simulated::start("");
    let mut client = server.connect();
    for (script, words) in [
        ("local t = {} t[1] = t return t", "reached lua stack limit"),
        ("local t = {} t.map = {[t] = t} return t", "reached lua stack limit"),
        ("cjson.encode_max_depth(1e9) local t = {} t.t = t cjson.encode(t)", "excessive nesting"),
        ("cjson.decode_max_depth(1e9) cjson.decode(string.rep('{\"a\":', 1e5))", "too many nested"),
        ("cmsgpack.unpack(string.rep('\\145', 1e5))", "nested over 1000 levels"),
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("local function f() error(select(2, pcall(f)), 0) end f()", "stack overflow"),
        ("local function f() ('x'):gsub('x', f) end f()", "stack overflow"),
        ("local function f() coroutine.wrap(f)() end f()", "stack overflow"),
        ("local function f() load(f) end f()", "stack overflow"),
        ("string.find(string.rep('a', 1e5), string.rep('a?', 1e5))", "too complex"),
        ("coroutine.yield()", "yield"),
    ] {
        assert_fails(&mut client, script, words);
    }
    assert_eq!(
        eval(&mut client, "local t = {} for i = 1, 998 do t = {t} end return #cjson.encode(t)"),
        "1998"
    );
}

#[test]
fn the_compiler_survives_deep_and_long_source() {
    let server = Simulated::start("");
    let mut client = server.connect();
    assert_fails(&mut client, &format!("return {}", "(".repeat(5000)), "Error compiling");
    assert_fails(&mut client, &" ".repeat(5 << 20), "the source is over 4 MB");
    // Chains inside brackets make a tree far deeper than the parser's own recursion.
    for levels in [8, 400] {
        for link in ["+x", ".x", "()"] {
            let chains = format!("{})", link.repeat(490)).repeat(levels);
            let reply = eval(&mut client, &format!("local x return {}x{chains}", "(".repeat(levels)));
            assert!(reply.starts_with("-ERR "), "{reply}");
        }
    }
}
