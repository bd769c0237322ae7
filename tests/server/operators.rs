//! Flags, files and habits that operators bring from Redis.

use std::fs;
use std::path::Path;

use herdless::settings::{from_flags, from_text};
use herdless_testkit::{Process, Reply};
use tempfile::TempDir;

use crate::harness::transcript;

pub fn write(dir: &TempDir, name: &str, text: &str) -> String {
    let path = dir.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path.to_str().unwrap().into()
}

#[test]
fn flags_are_read_as_redis_server_reads_them() {
    let dir = TempDir::new().unwrap();
    let file = write(
        &dir,
        "redis.conf",
        &format!("save 60 1\ninclude {0}/conf.d/*.conf\ninclude {0}/none/*", dir.path().display()),
    );
    for (name, text) in [
        ("conf.d/2.conf", "timeout 2"),
        ("conf.d/1.conf", "timeout 1\nlease-time 1"),
        ("conf.d/.hidden.conf", "nonsense"),
    ] {
        write(&dir, name, text);
    }
    let more = write(&dir, "more.conf", "maxclients 7\nslowlog-max-len 7");
    let flags = [
        "--save",
        "--requirepass 'a secret'",
        "--maxclients",
        "6",
        "--include",
        &more,
        "--Slowlog-Max-Len 8",
    ];
    let server =
        Process::herdless(&[&[&*file, "--bind 127.0.0.1 -::1", "--replicaof no one"], &flags[..]].concat());
    transcript(
        &mut server.connect(),
        "AUTH 'a secret' => +OK
         CONFIG GET save => ['save' '']
         CONFIG GET timeout lease-time => ['lease-time' '1' 'timeout' '2']
         CONFIG GET maxclients slowlog-max-len => ['maxclients' '7' 'slowlog-max-len' '8']",
    );
}

#[test]
fn the_flag_that_a_refusal_names_overrides_the_file() {
    let dir = TempDir::new().unwrap();
    let file = write(&dir, "redis.conf", "appendonly yes");
    assert!(from_flags(["herdless", &file]).unwrap_err().to_string().contains("--appendonly no"));
    assert!(from_flags(["herdless", &file, "--appendonly", "no"]).is_ok());
    assert!(from_flags(["herdless", "--appendonly", "no", "--appendonly", "yes"]).is_err());
}

#[test]
fn the_images_entry_point_takes_a_file() {
    let dockerfile = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("Dockerfile")).unwrap();
    let entry: Vec<String> = serde_json::from_str(dockerfile.split("ENTRYPOINT").nth(1).unwrap()).unwrap();
    let dir = TempDir::new().unwrap();
    for (text, address) in [("port 7", "0.0.0.0"), ("port 7\nbind 127.0.0.1", "127.0.0.1")] {
        let settings = from_flags([&entry[..], &[write(&dir, "redis.conf", text)]].concat()).unwrap();
        assert_eq!((settings.port, settings.bind[0].address.to_string()), (7, address.into()));
    }
}

#[test]
fn commands_can_be_renamed_or_taken_away() {
    let (dir, long) = (TempDir::new().unwrap(), "b840fc02d524045429941cc15f59e41cb7be6c52");
    let text = format!(
        "requirepass pw\nrename-command FLUSHALL \"\"\nrename-command CONFIG {long}\nrename-command DEBUG ''"
    );
    let server = Process::herdless(&[&write(&dir, "redis.conf", &text), "--rename-command", "KEYS", ""]);
    transcript(
        &mut server.connect(),
        &format!(
            "AUTH pw => +OK
             FLUSHALL => -ERR unknown command 'FLUSHALL'
             keys => -ERR unknown command 'keys'
             CONFIG => -ERR unknown command 'CONFIG'
             COMMAND INFO flushall => [nil]
             EVAL \"return type(redis.pcall('flushall').err)\" 0 => 'string'
             {} GET timeout => ['timeout' '0']
             ACL SETUSER default -config => +OK
             {long} GET timeout => -NOPERM User default has no permissions to run the 'config|get' command",
            long.to_uppercase()
        ),
    );
    for (line, reason) in
        [("rename-command flushal ''", "No such command"), ("rename-command get set", "already exists")]
    {
        assert!(from_text(line.as_bytes()).unwrap_err().to_string().contains(reason));
    }
}

#[needs("redis-server", "valkey-server")]
#[test]
fn a_file_may_name_any_command_of_redis_or_valkey() {
    for program in ["redis-server", "valkey-server"] {
        let server = Process::redis(program, &[]);
        let names = server.connect().run("COMMAND LIST");
        let rules: String = names.items().iter().map(|name| format!(" -{}", name.text())).collect();
        from_text(format!("user app{rules}").as_bytes()).unwrap();
    }
}

#[test]
fn what_the_file_would_ignore_config_set_ignores_too() {
    let server = Process::herdless(&["--hz", "20"]);
    transcript(
        &mut server.connect(),
        "CONFIG SET lfu-log-factor 5 => +OK
         CONFIG SET LFU-log-factor 6 timeout 9 => +OK
         CONFIG GET lfu-log-* hz => ['hz' '20' 'lfu-log-factor' '6']
         CONFIG SET replicaof 'a 1' => -ERR CONFIG SET failed (possibly related to argument 'replicaof') - can't set immutable config
         CONFIG SET nonsense 1 => -ERR Unknown option or number of arguments for CONFIG SET - 'nonsense'",
    );
    assert_eq!(server.log().matches("lfu-log-factor").count(), 1);
}

#[test]
fn a_rewritten_file_starts_the_same_server_and_keeps_its_other_lines() {
    let dir = TempDir::new().unwrap();
    let part = write(&dir, "part.conf", "timeout 7\nsave 900 1");
    let text =
        format!("# mine\r\nMaxMemory 1mb\r\ntimeout 1\r\nlease-time  5\r\nappendonly yes\r\ninclude {part}");
    let file = write(&dir, "redis.conf", &text);
    let start = |more: &[&str]| {
        Process::herdless(
            &[&[&*file, "--appendonly", "no", "--dir", dir.path().to_str().unwrap()], more].concat(),
        )
    };
    let describe = |server: &Process| {
        let mut c = server.connect();
        c.check("AUTH 'two \"words'", "+OK");
        let settings = c.run("CONFIG GET *");
        let pairs = settings.items().chunks(2).filter(|pair| pair[0].text() != "port");
        (
            pairs.map(|pair| pair.iter().map(Reply::text).collect::<Vec<_>>()).collect::<Vec<_>>(),
            c.run("ACL LIST"),
        )
    };
    let server = start(&["--maxclients", "50"]);
    let mut c = server.connect();
    transcript(
        &mut c,
        "CONFIG SET maxmemory 2mb timeout 8 save '60 5' hz 20 requirepass 'two \"words' => +OK
         CONFIG SET client-output-buffer-limit 'normal 1 2 3' => +OK
         ACL SETUSER app on >secret \"~it's:*\" +get -debug => +OK
         XRULE SET 'a b*' GRACE 5 => +OK
         XRULE SET c* PROTECT 5 FIRST => +OK
         XRULE SET d* FIRST => +OK
         CONFIG REWRITE => +OK",
    );
    let rewritten = fs::read_to_string(&file).unwrap();
    assert!(rewritten.starts_with("# mine\r\nmaxmemory 2097152\r\nlease-time  5\r\n"), "{rewritten}");
    assert!(!rewritten.contains("secret"));
    assert_eq!(describe(&start(&[])), describe(&server));
    c.check("CONFIG REWRITE", "+OK");
    assert_eq!(fs::read_to_string(&file).unwrap(), rewritten);
    Process::herdless(&[])
        .connect()
        .check("CONFIG REWRITE", "-ERR The server is running without a config file");
}
