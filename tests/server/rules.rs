//! Rules: their words and their order, `GRACE`, `BUDGET` and `PROTECT`.

mod batches;
mod early;
mod fence;
pub mod groups;
mod waiting;

use herdless_testkit::Client;

use super::leases::{grant, granted};
use crate::harness::{Simulated, transcript};

/// A server with one rule for all keys.
fn start(words: &str) -> (Simulated, Client) {
    let server = Simulated::start(&format!("--rule * {words}"));
    let client = server.connect();
    (server, client)
}

/// Numbers of the last rule in `XRULE LIST`.
fn counts<const N: usize>(c: &mut Client, names: [&str; N]) -> [i64; N] {
    let rules = c.run("XRULE LIST");
    names.map(|name| rules.items().last().unwrap().field(name).int())
}

fn lease_ms(c: &mut Client, key: &str) -> i64 {
    c.run(&format!("XINSPECT {key}")).field("lease-ms").int()
}

#[test]
fn the_words_come_in_any_order_and_case_and_bad_ones_change_nothing() {
    let (_server, mut c) = start("early mget Wait 30 FIRST recheck protect 20 fence budget 2 grace 10");
    transcript(
        &mut c,
        "XRULE SET * FENCE => -ERR FENCE needs PROTECT
         XRULE SET * WAIT 5 GRACE 1 => -ERR WAIT needs PROTECT
         XRULE SET * PROTECT 5 WAIT => -ERR WAIT must be a whole number, 1 or more
         XRULE SET * PROTECT 5 WAIT 600001 => -ERR a rule's WAIT is over max-lease-time (600000)
         XRULE SET * PROTECT 5 MGET mget => -ERR MGET is given twice
         XRULE SET * PROTECT 5 FENCE 1 => -ERR unknown option '1': a rule takes GRACE, BUDGET, PROTECT, WAIT, FENCE, RECHECK, MGET, EARLY, COMPRESS and FIRST
         XRULE SET * EARLY => -ERR EARLY needs PROTECT",
    );
    assert_eq!(
        c.run("CONFIG GET rule").items()[1].text(),
        "\"*\" grace 10 budget 2 protect 20 wait 30 fence recheck mget early first"
    );
    assert_eq!(counts(&mut c, ["wait", "fence", "recheck", "mget", "early", "first"]), [30, 1, 1, 1, 1, 1]);
}

#[test]
fn first_puts_a_rule_ahead_and_so_exempts_its_keys() {
    let (_server, mut c) = start("protect 1000 --rule a first --rule b grace 1");
    let order = |c: &mut Client| {
        c.run("XRULE LIST").items().iter().map(|rule| rule.field("pattern").text()).collect::<String>()
    };
    assert_eq!(order(&mut c), "a*b");
    transcript(
        &mut c,
        "XRULE SET b FIRST => +OK\n XRULE SET a GRACE 5 => +OK\n GET b => nil\n GET b => nil\n KEYS * => []",
    );
    assert_eq!(order(&mut c), "ba*");
}

#[test]
fn a_rule_that_lets_loads_through_shows_it() {
    let (server, mut c) = start("protect 100");
    c.check("GET k", "nil");
    let mut waiter = server.blocked_in("GET k");
    c.check("DEL k", "0");
    waiter.expect("nil");
    server.advance(100);
    c.check("GET k", "nil");
    server.advance(100);
    (0..30).for_each(|_| c.check("GET k", "nil"));
    server.advance(50);
    waiter.check("SET k v", "+OK");
    assert_eq!(counts(&mut c, ["duplicate-loads", "lapses", "load-ms"]), [32, 2, 250]);
}

#[test]
fn the_first_matching_rule_applies_and_is_replaced_in_place() {
    let server = Simulated::start("--rule page:* grace 60000 budget 32 protect 1000");
    let mut c = server.connect();
    transcript(
        &mut c,
        "XRULE SET * GRACE 5 => +OK
         SET page:1 v EX 1 => +OK
         XRULE SET page:* GRACE 70 => +OK
         MSET page:2 v other v => +OK
         EXPIRE page:2 1 => 1
         XSET page:3 v EX 1 GRACE 0 => 1
         SETEX other 1 v => +OK
         XRULE SET x BUDGET 0 => -ERR BUDGET must be a whole number, 1 or more
         XRULE SET x PROTECT 600001 => -ERR a rule's PROTECT is over max-lease-time (600000)
         XRULE DEL x => 0",
    );
    let graces = ["page:1", "page:2", "page:3", "other"]
        .map(|key| c.run(&format!("XINSPECT {key}")).field("grace-ms").int());
    assert_eq!(graces, [60000, 70, 0, 5]);
    let rules = c.run("XRULE LIST");
    let listed: Vec<_> =
        rules.items().iter().map(|rule| (rule.field("pattern").text(), rule.field("graced").int())).collect();
    assert_eq!(listed, [("page:*".into(), 2), ("*".into(), 1)]);
    c.check("XRULE DEL page:*", "1");
    assert_eq!(c.run("XINSPECT page:1").field("rule").text(), "*");
}

#[test]
fn a_freed_place_goes_to_the_oldest_waiter_whose_key_has_no_lease() {
    let server = Simulated::start("--rule * budget 1");
    let mut c = server.connect();
    let token = grant(&mut c, "LEASE a");
    let [mut on_b, mut on_a, mut on_c] =
        ["b", "a", "c"].map(|key| server.blocked_in(&format!("LEASE {key} WAIT 9000")));
    c.check(&format!("XRELEASE a {token}"), "1");
    c.check("XGET d", "[nil 'wait' 'miss' nil 100]");
    c.check(&format!("XSET b v TOKEN {}", granted(&mut on_b)), "1");
    granted(&mut on_a);
    assert_eq!(c.info("waiters"), "1");
    c.check("XRULE SET * BUDGET 2", "+OK");
    granted(&mut on_c);
}

#[test]
fn a_new_budget_counts_the_leases_that_are_already_open() {
    let server = Simulated::start("");
    let mut c = server.connect();
    grant(&mut c, "LEASE a");
    transcript(
        &mut c,
        "XRULE SET * BUDGET 1 => +OK\n LEASE b => [nil 'wait' 'miss' nil 100]\n XRULE DEL * => 1",
    );
    grant(&mut c, "LEASE b");
}

#[test]
fn protected_gets_wait_for_the_write_or_take_the_stale_value() {
    let server = Simulated::start("--rule k grace 100 protect 1000 budget 1");
    let mut c = server.connect();
    transcript(
        &mut c,
        "MGET k => [nil]\n MULTI => +OK\n GET k => +QUEUED\n GET j => +QUEUED\n EXEC => [nil nil]\n KEYS * => []\n GET k => nil",
    );
    let mut waiter = server.blocked_in("GET k");
    c.check("SET k v PX 10", "+OK");
    waiter.expect("'v'");
    server.advance(11);
    transcript(&mut c, "GET k => nil\n GET k => 'v'\n MGET k => [nil]");
}

#[test]
fn after_a_delete_the_first_waiter_loads_anew() {
    let server = Simulated::start("--rule k protect 1000");
    let mut c = server.connect();
    c.check("GET k", "nil");
    let [mut first, mut second] = [(); 2].map(|()| server.blocked_in("GET k"));
    transcript(&mut c, "MULTI => +OK\n SET k old => +QUEUED\n DEL k => +QUEUED\n EXEC => [+OK 1]");
    first.expect("nil");
    first.check("SET k new", "+OK");
    second.expect("'new'");
}

#[test]
fn without_wait_readers_outwait_one_dead_holder_within_max_lease_time() {
    for (flags, wait_ms) in [("", 200), ("--lease-time 100 --max-lease-time 150", 150)] {
        let (server, mut c) = start(&format!("protect 100 {flags}"));
        c.check("GET k", "nil");
        let [mut first, mut second] = [(); 2].map(|()| server.blocked_in("GET k"));
        server.advance(100);
        first.expect("nil");
        server.advance(wait_ms - 101);
        assert_eq!(c.run("XINSPECT k").field("waiters").int(), 1);
        server.advance(1);
        second.expect("nil");
    }
}

#[test]
fn a_cached_not_found_makes_no_get_wait() {
    let (_server, mut c) = start("protect 100");
    transcript(&mut c, "XSETNIL cached => 1\n GET cached => nil\n GET cached => nil");
}

#[test]
fn readers_that_wait_for_a_budget_get_nil_when_its_rule_goes() {
    let (server, mut c) = start("protect 1000 budget 1");
    c.check("GET a", "nil");
    let mut waiter = server.blocked_in("GET b");
    c.check("XRULE DEL *", "1");
    waiter.expect("nil");
}
