//! ACL selectors, first arguments, `ACL DRYRUN` and `ACL GENPASS`.

use herdless_testkit::{Process, Reply};

use crate::harness::{Simulated, transcript};

const NO_KEY: &str = "-NOPERM No permissions to access a key";

#[test]
fn a_file_with_selectors_starts_the_server_and_is_saved_as_it_was_meant() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("users.acl");
    let rules =
        "on nopass ~own:* +set +mget +select|3 +@json +ft.search (~shared:* +get +mget) (&news +publish)";
    std::fs::write(&file, format!("user app {rules}\n")).unwrap();
    for _ in ["as written", "as saved"] {
        let server = Simulated::start(&format!("--aclfile {}", file.display()));
        transcript(
            &mut server.connect(),
            &format!(
                "ACL SAVE => +OK
                 AUTH app any => +OK
                 SET own:1 v => +OK
                 GET shared:1 => nil
                 PUBLISH news v => 0
                 SELECT 3 => +OK
                 GET own:1 => {NO_KEY}
                 SET shared:1 v => {NO_KEY}
                 MGET own:1 shared:1 => {NO_KEY}
                 SELECT 0 => -NOPERM User app has no permissions to run the 'select' command"
            ),
        );
    }
}

#[test]
fn sort_follows_patterns_only_under_the_selector_that_may_read_all_keys() {
    transcript(
        &mut Simulated::start("").connect(),
        "ACL SETUSER split on nopass ~list +sort +acl (~* +get) => +OK
         AUTH split any => +OK
         SORT list GET secret:* => -ERR GET option of SORT denied due to insufficient ACL permissions.
         ACL SETUSER split (%R~* +sort) => +OK
         SORT list GET secret:* => []",
    );
}

#[test]
fn a_subscriber_stays_while_any_selector_has_its_channel() {
    let server = Simulated::start("");
    let (mut admin, mut listener) = (server.connect(), server.connect());
    admin.check("ACL SETUSER app on nopass &news +subscribe", "+OK");
    transcript(&mut listener, "AUTH app any => +OK\n SUBSCRIBE news => ['subscribe' 'news' 1]");
    transcript(&mut admin, "ACL SETUSER app resetchannels (&news +subscribe) => +OK\n PUBLISH news v => 1");
    listener.expect("['message' 'news' 'v']");
    admin.check("ACL SETUSER app clearselectors", "+OK");
    listener.expect_closed();
}

#[test]
fn acl_pubsub_default_shapes_users_wherever_it_stands() {
    let server = Process::herdless(&["--user", "old on nopass +@all", "--acl-pubsub-default", "allchannels"]);
    transcript(
        &mut server.connect(),
        "ACL DRYRUN old PUBLISH any v => +OK
         CONFIG SET acl-pubsub-default resetchannels => +OK
         ACL SETUSER new +@all => +OK
         ACL DRYRUN old PUBLISH any v => +OK
         ACL DRYRUN new PUBLISH any v => 'User new has no permissions to access the \\'any\\' channel'",
    );
}

#[test]
fn passwords_are_made_up_anew_and_none_shows_in_an_error() {
    let server = Simulated::start("--random-seed 1");
    let mut client = server.connect();
    let [first, second, short] = ["", "", "5"].map(|bits| client.run(&format!("ACL GENPASS {bits}")).text());
    assert!(first != second && first.bytes().all(|byte| byte.is_ascii_hexdigit()));
    assert_eq!([first.len(), short.len()], [64, 2]);
    for rules in ["(+get >hunter2)", "(>hunter2"] {
        let reply = client.run(&format!("ACL SETUSER app {rules}"));
        assert!(matches!(reply, Reply::Error(_)) && !reply.to_string().contains("hunter2"), "{reply}");
    }
}

#[needs("redis-server")]
#[test]
fn rules_are_read_and_judged_as_in_redis() {
    const RULES: &[&str] = &[
        "+get ~a* (~b* +get +mget) (%W~c +set)",
        "'(+@read %R~*)' '( +publish &x )' ()",
        "(+mget ~a) (+mget ~a ~b) (+get)",
        "(+@all ~*) clearselectors +ping",
        "+select|3 +SELECT|Four +get|a ~*",
        "+select|3 -select",
        "+select|3 +@connection -@fast",
        "+@all -select +select|3 -config +config|get",
        "+config|get +config|set -config",
        "(+select|3) (+subscribe &x*)",
        "(+get",
        "(on)",
        "(+get (+set))",
        "(+nothing)",
        "-select|3",
        "+select|",
        "+config|get|x",
        "+config|nothing",
        "+nothing|3",
    ];
    const REQUESTS: &str = "GET a,GET b,GET z,MGET a b,MGET a b c,SET c 1,SET c 1 GET,SELECT 3,SELECT four,SELECT 0,\
        PUBLISH x 1,PUBLISH y 1,SUBSCRIBE x1 y,CONFIG GET x,CONFIG SET x y,PING,AUTH x,GET,NOTHING,CONFIG NOTHING";
    let servers = [Process::herdless(&[]), Process::redis("redis-server", &[])];
    let mut clients = servers.each_ref().map(Process::connect);
    let mut compare = |command: &str| {
        let [ours, theirs] = clients.each_mut().map(|client| client.run(command).to_string());
        assert_eq!(
            ours,
            theirs.replace(" 'sanitize-payload'", "").replace(" sanitize-payload", ""),
            "{command}"
        );
    };
    for rules in RULES {
        ["ACL SETUSER u reset", &format!("ACL SETUSER u {rules}"), "ACL GETUSER u", "ACL LIST"]
            .into_iter()
            .for_each(&mut compare);
        REQUESTS.split(',').for_each(|request| compare(&format!("ACL DRYRUN u {request}")));
    }
    ["ACL DRYRUN nobody PING", "ACL GENPASS 0", "ACL GENPASS 4097", "ACL GENPASS x"]
        .into_iter()
        .for_each(compare);
}
