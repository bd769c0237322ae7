//! `COMPRESS`, as clients and operators see it.

use herdless_testkit::{Client, Reply, eventually, herdless_binary};

use crate::harness::{Simulated, transcript};

const KEYS: usize = 3000;

fn document(number: usize) -> String {
    let item = |index: usize| {
        format!("<li class=item-{index}><a href=/products/{}>more</a></li>", number * index % 997)
    };
    (0..20).map(item).collect()
}

fn write_all(c: &mut Client, prefix: &str) {
    (0..KEYS).for_each(|number| c.send(&format!("SET {prefix}:{number} '{}' EX 9000000", document(number))));
    (0..KEYS).for_each(|_| c.expect("+OK"));
}

fn of_first_rule(c: &mut Client, field: &str) -> usize {
    c.run("XRULE LIST").items()[0].field(field).int() as usize
}

fn await_compressed(server: &Simulated, c: &mut Client) {
    eventually("all values are compressed", || {
        server.advance(1000);
        of_first_rule(c, "compressed-values") == KEYS
    });
}

#[test]
fn no_command_can_tell() {
    let [(plain, mut expected), (server, mut c)] = ["--rule page:*", "--rule page:* compress"].map(|flags| {
        let server = Simulated::start(flags);
        let mut c = server.connect();
        write_all(&mut c, "page");
        (server, c)
    });
    await_compressed(&server, &mut c);
    plain.advance((expected.run("PTTL page:0").int() - c.run("PTTL page:0").int()) as u64);
    let commands = "GET #; MGET # page:0 # none; STRLEN #; GETRANGE # 5 500; GETDEL #; GETEX # PERSIST; GETSET # v; \
        SET # v GET; APPEND # more; SETRANGE # 3 abc; SETRANGE # 5000 abc; SETBIT # 7 1; GETBIT # 9; BITCOUNT #; BITPOS # 1; \
        BITFIELD # INCRBY u8 16 1; BITOP XOR # # page:0; LCS # page:0 LEN; INCR #; INCRBYFLOAT # 1; PFCOUNT #; LPUSH # v; \
        DIGEST #; DELEX # IFNE v; SET # v IFNE v; DUMP #; TYPE #; OBJECT ENCODING #; OBJECT IDLETIME #; PERSIST #; \
        EXPIRE # 5; RENAME page:1 #; COPY page:2 # REPLACE; MOVE # 1; XGET #; XSTALE # GRACE 5000; XINSPECT #; \
        SORT list BY nosort GET page:*; EVAL 'return redis.call(\"get\",KEYS[1])' 1 #";
    for (number, command) in (100..).zip(["RPUSH list 5 6"].into_iter().chain(commands.split("; "))) {
        for command in [command, "GET #", "PTTL #", "LEASE # STALE"] {
            let command = command.replace('#', &format!("page:{number}"));
            // A lease's token differs, and only a miss has one.
            let [reply, wanted] = [&mut c, &mut expected].map(|c| c.run(&command).to_string());
            assert!(
                reply == wanted || wanted.contains("refresh") && reply.contains("refresh"),
                "{command}: {reply}"
            );
            assert!(!reply.contains("unknown") && !reply.contains("syntax"), "{command}: {reply}");
        }
    }
}

#[test]
fn the_rule_shows_what_it_saves_and_nobody_is_told() {
    let server = Simulated::start("--notify-keyspace-events KEA");
    let (mut c, mut listener) = (server.connect(), server.connect());
    write_all(&mut c, "page");
    let used = |c: &mut Client| c.info("used_memory").parse::<usize>().unwrap();
    let (before, changes) = (used(&mut c), c.info("rdb_changes_since_last_save"));
    listener.prepare("PSUBSCRIBE *");
    transcript(&mut c, "XRULE SET page:* compress => +OK\n WATCH page:1 => +OK");
    await_compressed(&server, &mut c);
    let (after, saved) = (used(&mut c), of_first_rule(&mut c, "bytes-saved"));
    assert!(after < before / 2 && (before - after).abs_diff(saved) < saved / 4, "{before}, {after}, {saved}");
    assert_eq!((of_first_rule(&mut c, "compress"), c.info("rdb_changes_since_last_save")), (1, changes));
    transcript(&mut c, "MULTI => +OK\n EXEC => []\n FLUSHALL => +OK");
    listener.check("PING", "['pong' '']");
    eventually("the dictionary is freed", || {
        server.advance(1000);
        used(&mut c) == 0
    });
}

#[test]
fn advice_names_the_keys_that_would_shrink_and_keeps_their_rules() {
    let server = Simulated::start("--rule list* grace 5 first");
    let mut c = server.connect();
    c.check("XADVISE COMPRESS", "[]");
    ["page", "listing"].iter().for_each(|prefix| write_all(&mut c, prefix));
    for number in 0..KEYS {
        let noise: Vec<u8> = (0..1000).map(|_| rand::random()).collect();
        c.call(&[b"SET".to_vec(), format!("image:{number}").into(), noise]);
    }
    let advice = c.run("XADVISE compress");
    let rules = advice
        .items()
        .iter()
        .map(|row| format!("{} {}", row.field("pattern").text(), row.field("words").text()));
    let mut rules: Vec<_> = rules.collect();
    rules.sort();
    assert_eq!(rules, ["list* GRACE 5 COMPRESS", "page:* COMPRESS"]);
    let bytes: usize = (0..KEYS).map(|number| document(number).len()).sum();
    for row in advice.items() {
        let [found, saved] = ["bytes", "would-save"].map(|field| row.field(field).int() as usize);
        assert!(found.abs_diff(bytes) < bytes / 4 && (found / 2..found).contains(&saved), "{row}");
    }
    let output = std::process::Command::new(herdless_binary())
        .args(["advise", "-p", &server.port.to_string()])
        .output();
    let printed = String::from_utf8(output.unwrap().stdout).unwrap();
    let lines: Vec<_> = printed.lines().filter(|line| line.contains("XRULE SET")).collect();
    assert_eq!(lines.len(), 2, "{printed}");
    lines.iter().for_each(|line| c.check(line, "+OK"));
    c.check("XADVISE COMPRESS", "[]");
}

#[test]
fn replies_that_are_not_read_stay_compressed() {
    const VALUES: usize = 40;
    const LEN: usize = 4 << 20;
    let server = herdless_testkit::Process::herdless(&["--maxmemory", "64mb", "--rule", "* compress"]);
    let mut c = server.connect();
    for number in 0..VALUES {
        c.check(&format!("SETRANGE k{number} {} x", LEN - 1), &LEN.to_string());
        c.prepare(&format!("RPUSH numbers {number}"));
        if number % 10 == 9 {
            eventually("all are compressed", || of_first_rule(&mut c, "compressed-values") == number + 1);
        }
    }
    let peak_bytes = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap()
            * 1024
    };
    let each =
        |pattern: &str| (0..VALUES).map(|n| pattern.replace('#', &format!("k{n}"))).collect::<String>();
    let in_transaction = |command: &str| format!("MULTI\r\n{}EXEC", each(&format!("{command}\r\n")));
    let before = peak_bytes();
    for request in [
        format!("MGET{}", each(" #")),
        format!("BITOP OR result{}", each(" #")),
        "SORT numbers GET k*".into(),
        in_transaction("GET #"),
        in_transaction("XGET #"),
        in_transaction("GETRANGE # 1 -1"),
        in_transaction("DUMP #"),
        in_transaction("GETBIT # 0"),
    ] {
        let mut reader = server.connect();
        reader.send_bytes(format!("{request}\r\n").as_bytes());
        eventually("the reply has begun", || reader.has_input());
        c.check("PING", "+PONG");
        assert!(peak_bytes() < before + VALUES * LEN / 2, "{}", &request[..18]);
        if request.starts_with("MGET") {
            let is_whole = |value: &Reply| value.bytes().len() == LEN && value.bytes().ends_with(b"\0x");
            assert_eq!(reader.read().items().iter().filter(|value| is_whole(value)).count(), VALUES);
        }
    }
}
