//! `aclfile` and `ACL LOG`.

use herdless_testkit::{Process, Reply};
use tempfile::TempDir;

use super::binary::refusal;
use super::operators::write;
use crate::harness::transcript;

#[test]
fn users_come_from_the_file_whole_or_not_at_all() {
    let dir = TempDir::new().unwrap();
    let file =
        write(&dir, "users.acl", "user app on >it's ~app:* +get -debug\r\n\r\nuser gone on nopass +ping\r\n");
    let server = Process::herdless(&["--aclfile", &file, "--requirepass", "pw"]);
    let [mut admin, mut app, mut gone] = [(); 3].map(|()| server.connect());
    transcript(&mut admin, "PING => -NOAUTH Authentication required. \n AUTH pw => +OK");
    transcript(&mut app, "AUTH app \"it's\" => +OK \n GET app:1 => nil");
    gone.check("AUTH gone x", "+OK");

    write(&dir, "users.acl", "user new on\nuser app +nonsense");
    assert!(admin.run("ACL LOAD").to_string().contains("users.acl line 2"));
    admin.check("ACL USERS", "['app' 'default' 'gone']");

    write(&dir, "users.acl", "user app on nopass ~other +get");
    admin.check("ACL LOAD", "+OK");
    gone.expect_closed();
    app.check("GET app:1", "-NOPERM No permissions to access a key");

    transcript(&mut admin, "ACL SETUSER late on >x +get => +OK \n ACL SAVE => +OK");
    let restarted = Process::herdless(&["--aclfile", &file]);
    let mut again = restarted.connect();
    again.check("AUTH pw", "+OK");
    assert_eq!(again.run("ACL LIST"), admin.run("ACL LIST"));
    assert!(refusal(&["--aclfile", &file, "--user", "a"]).contains("exclude each other"));
}

#[needs("redis-server")]
#[test]
fn the_log_of_denials_is_that_of_redis() {
    let redis = Process::redis("redis-server", &[]);
    let [ours, theirs] = [Process::herdless(&[]), redis].map(|server| {
        let [mut admin, mut app] = [(); 2].map(|()| server.connect());
        admin.check("ACL SETUSER app on >pw ~own &own +@all -strlen", "+OK");
        let commands = [
            "AUTH app wrong",
            "HELLO 2 AUTH nobody wrong",
            "AUTH app pw",
            "STRLEN own",
            "MGET own other",
            "STRLEN own",
            "PUBLISH news x",
            "EVAL \"return redis.acl_check_cmd('get', 'asked')\" 0",
            "EVAL \"return type(redis.pcall('get', 'scripted'))\" 0",
            "MULTI",
            "GET queued",
            "DISCARD",
        ];
        let replies = commands.map(|command| app.run(command));
        let stable = |entry: &Reply| [&entry.items()[..11], &entry.items()[14..17]].concat();
        let log: Vec<_> = admin.run("ACL LOG").items().iter().map(stable).collect();
        let counts =
            ["auth", "cmd", "key", "channel"].map(|kind| admin.info(&format!("acl_access_denied_{kind}")));
        transcript(&mut admin, "ACL LOG RESET => +OK \n ACL LOG => []");
        (replies, log, counts)
    });
    assert_eq!(ours, theirs);
}
