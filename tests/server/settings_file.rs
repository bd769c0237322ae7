//! The configuration file.

use std::fs;

use herdless::settings::{from_flags, from_text};
use herdless_testkit::{Process, peer};

use super::binary::refusal;

fn error(text: &str) -> String {
    from_text(text.as_bytes()).unwrap_err().to_string()
}

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let clean = "maxmemory 1mb\nrule page:* grace 5\nrequirepass \"two words\"\n";
    let variants = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        "\n # a comment, it's fine\n\tMaxMemory  '1MB' \n\nRULE \"page:*\" GRACE 5\nrequirepass 'two words'"
            .into(),
    ];
    let read = |text: &str| format!("{:?}", from_text(text.as_bytes()).unwrap());
    variants.iter().for_each(|variant| assert_eq!(read(variant), read(clean)));
    assert!(error(&format!("# note\n{clean}").replace('\n', "\r")).contains("carriage return"));
    assert!(error("p\0o\0r\0t\0").contains("UTF-8"));
}

#[test]
fn an_error_names_its_line_and_no_password() {
    assert_eq!(error("port 1\n\nmaxmemroy 1mb"), "the text line 3: maxmemroy: unknown directive");
    assert_eq!(error("port 1 # why"), "the text line 1: port: wrong number of arguments: it takes port");
    for text in ["requirepass=hunter2", "requirepass \"hunter2", "requirepass hunter2 x", "user a <hunter2"] {
        assert!(error(text).contains("line 1") && !error(text).contains("hunter2"), "{text}");
    }
}

#[test]
fn what_would_weaken_security_or_durability_is_refused() {
    for line in ["appendonly yes", "tls-ciphers HIGH"] {
        assert!(error(line).starts_with(&format!("the text line 1: {}: ", line.split(' ').next().unwrap())));
    }
    assert!(from_text(b"appendonly no\ncluster-enabled NO").is_ok());
    assert!(refusal(&["--appendonly", "yes"]).contains("no append-only file"));
}

#[test]
fn flags_override_the_file_and_what_is_ignored_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let (main, part) = (dir.path().join("redis.conf"), dir.path().join("part.conf"));
    fs::write(&part, "timeout 7\nsave 900 1\nhz 10").unwrap();
    fs::write(&main, format!("maxclients 5\ninclude {}\nsave 60 100", part.display())).unwrap();
    let server = Process::herdless(&[main.to_str().unwrap(), "--maxclients", "6", "--activedefrag", "yes"]);
    server.connect().check(
        "CONFIG GET maxclients timeout save",
        "['maxclients' '6' 'timeout' '7' 'save' '900 1 60 100']",
    );
    assert!(server.log().contains("directives=\"activedefrag hz\""), "{}", server.log());
    fs::write(&part, format!("include {}", main.display())).unwrap();
    assert!(
        from_flags(["herdless", main.to_str().unwrap()])
            .unwrap_err()
            .to_string()
            .contains("nested too deeply")
    );
}

#[needs("redis-server", "valkey-server")]
#[test]
fn every_directive_of_redis_and_valkey_is_known() {
    for program in ["redis-server", "valkey-server"] {
        let server = Process::redis(program, &[]);
        for pair in server.connect().run("CONFIG GET *").items().chunks(2) {
            let line = format!("{} {:?}", pair[0].text(), pair[1].text());
            assert!(from_text(line.as_bytes()).is_ok(), "{}", error(&line));
        }
    }
    // Packages of Redis put the stock file beside the program, or in /etc.
    let beside =
        peer("redis-server").canonicalize().unwrap().ancestors().nth(2).unwrap().join("etc/redis.conf");
    match fs::read(beside).or_else(|_| fs::read("/etc/redis/redis.conf")) {
        Ok(stock) => assert!(!from_text(&stock).unwrap().ignored.is_empty()),
        Err(error) => assert!(std::env::var_os("CI").is_none(), "no stock redis.conf: {error}"),
    }
}
