//! herdless's command table against Redis's, and against the catalog of templates.

use std::collections::BTreeSet;

use herdless_testkit::{Client, Process, Reply};

use super::catalog::{DATA, NOT_GENERATED, OTHERS};
use super::compare::sorted;

/// These walk all keys in herdless, which therefore counts them as dangerous.
const STRICTER: [&str; 2] = ["cluster|countkeysinslot", "cluster|getkeysinslot"];

fn command_names(client: &mut Client) -> BTreeSet<String> {
    client.run("COMMAND LIST").items().iter().map(Reply::text).collect()
}

#[needs("redis-server")]
#[test]
fn every_redis_command_is_generated_or_has_a_reason() {
    let redis = Process::redis("redis-server", &[]);
    let ours = command_names(&mut Process::herdless(&[]).connect());
    let theirs = command_names(&mut redis.connect());
    let mut generated = BTreeSet::new();
    for template in [DATA, OTHERS].concat().concat() {
        let words: Vec<_> = template.split(' ').take(2).map(str::to_lowercase).collect();
        generated
            .extend([words[0].clone(), words.join("|")].into_iter().filter(|name| theirs.contains(name)));
    }
    let excused: BTreeSet<_> = NOT_GENERATED.iter().flat_map(|(names, _)| names.split(' ')).collect();
    let is_covered = |name: &str| {
        let container = name.split('|').next().unwrap();
        // Help is each server's own prose.
        generated.contains(name)
            || excused.contains(name)
            || excused.contains(container)
            || name.ends_with("|help")
    };
    let uncovered: Vec<_> = ours.intersection(&theirs).filter(|name| !is_covered(name)).collect();
    assert!(uncovered.is_empty(), "add a template or a reason to catalog.rs for {uncovered:?}");
    let missing: Vec<_> = generated.difference(&ours).collect();
    assert!(missing.is_empty(), "herdless lacks {missing:?}");
}

#[needs("redis-server")]
#[test]
fn command_info_agrees() {
    let redis = Process::redis("redis-server", &[]);
    let herdless = Process::herdless(&[]);
    let mut clients = [herdless.connect(), redis.connect()];
    let [ours, theirs] = clients.each_mut().map(command_names);
    let mut differences = Vec::new();
    for name in ours.intersection(&theirs).filter(|name| !STRICTER.contains(&name.as_str())) {
        // The name, arity, flags, first key, last key, key step and ACL categories.
        let [ours, theirs] = clients.each_mut().map(|client| {
            let info = client.call(&["COMMAND", "INFO", name]);
            let fields = info.items()[0].items()[..7].iter().map(|field| sorted(field, 1));
            // This flag is about replicas.
            Reply::Array(fields.collect()).to_string().replace(" +no_async_loading", "")
        });
        if ours != theirs {
            differences.push(format!("herdless: {ours}\nRedis:    {theirs}\n"));
        }
    }
    assert!(differences.is_empty(), "COMMAND INFO differs:\n{}", differences.concat());
}

#[needs("redis-server")]
#[test]
fn keys_that_follow_a_word_are_described_alike() {
    let redis = Process::redis("redis-server", &[]);
    let herdless = Process::herdless(&[]);
    for name in ["georadius", "georadiusbymember", "sort", "sort_ro", "xread"] {
        let [ours, theirs] = [&herdless, &redis].map(|server| {
            let info = server.connect().call(&["COMMAND", "INFO", name]);
            let specs = info.items()[0].items()[8].items().iter();
            specs
                .map(|spec| ["flags", "begin_search", "find_keys"].map(|field| spec.field(field).clone()))
                .collect::<Vec<_>>()
        });
        assert_eq!(ours, theirs, "{name}");
    }
}
